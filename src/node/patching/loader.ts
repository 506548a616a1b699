// Runs in Node's loader thread, on versions without `module.registerHooks`. Built as a file of its own.
import type { InitializeHook, LoadHook } from "node:module";
import { rewrite, type Target } from "./rewrite.ts";
import { announcement } from "./rewrite-bundle.ts";

let targets: Target[] = [];

export const initialize: InitializeHook<Target[]> = (data) => {
  targets = data;
};

export const load: LoadHook = async (url, context, nextLoad) => {
  const loaded = await nextLoad(url, context);
  let ending = "";
  const source = rewrite(targets, url, loaded.source, (found) => {
    // The receiver is in another thread. An import runs before the module's own code, wherever it stands.
    const call = announcement(found);
    const asImport = `import "data:text/javascript,${encodeURIComponent(call)}"`;
    ending = `\n;${loaded.format === "module" ? asImport : call};`;
  });
  return source === undefined ? loaded : { ...loaded, source: source + ending };
};
