// Loads an agent of ./agents and its SDK as the environment says: by `import` or `require`, under any alias.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const aliases = JSON.parse(process.env.ALIASES ?? "{}");

export function load(name) {
  const installedAs = aliases[name] ?? name;
  return process.env.LOAD_BY === "require" ? require(installedAs) : import(installedAs);
}

export function loadAgent() {
  return import(`./agents/${process.env.AGENT}.js`);
}
