import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { applyPatch, type Bindings, type Patch, patchedModule } from "./patch.ts";
import { hasShape, targetsAt } from "./rewrite.ts";

type Exports = Record<string, unknown>;

const require = createRequire(import.meta.url);

/**
 * Patches modules that were loaded before Retake, as far as their exports allow: the methods of an exported
 * class can be wrapped, and so can a CommonJS export, but not a function inside an ES module. Resolves to the packages
 * of the required patches that failed.
 */
export async function patchLoadedModules(patches: Patch[]): Promise<string[]> {
  const unpatched = new Set<string>();
  for (const url of new Set(loadedScripts())) {
    const candidates = targetsAt(patches, url);
    if (candidates.length === 0) continue;
    try {
      const path = fileURLToPath(url);
      const source = readFileSync(path, "utf8");
      const fitting = candidates.filter((patch) => hasShape(patch, source));
      if (fitting.length === 0) continue;
      const loaded = require.cache[path]?.exports ?? (await import(url));
      const exported: Exports = typeof loaded === "function" ? { default: loaded } : loaded;
      for (const patch of fitting) {
        const bindings = { ...bindingsOf(exported, patch.names), module: { get: () => require.cache[path] } };
        const isApplied = applyPatch(patch, patchedModule(bindings));
        if (!isApplied && patch.isRequired)
          unpatched.add(patch.packages.find((name) => url.includes(name)) ?? url);
      }
    } catch {
      // The module stays unpatched, and replay refuses the tools that are uncaptured as a result.
    }
  }
  return [...unpatched];
}

/** Node keeps no public list of ES modules. An in-process inspector session names them, and opens no port. */
function loadedScripts(): string[] {
  const urls: string[] = [];
  try {
    const { Session }: typeof import("node:inspector") = require("node:inspector");
    const session = new Session();
    session.connect();
    session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url));
    session.post("Debugger.enable");
    session.disconnect();
  } catch {
    // Node was built without an inspector, or the permission model forbids its use.
  }
  return urls.filter((url) => url.startsWith("file:"));
}

function bindingsOf(exported: Exports, names: string[]): Bindings {
  const bindings: Bindings = {};
  for (const name of names) {
    // A bundled chunk exports a class under a short name.
    const isNamed = (key: string) => typeof exported[key] === "function" && exported[key].name === name;
    const key = name in exported ? name : Object.keys(exported).find(isNamed);
    if (key === undefined) continue;
    bindings[name] = {
      get: () => exported[key],
      set(value) {
        exported[key] = value;
      },
    };
  }
  return bindings;
}
