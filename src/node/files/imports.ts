import Module from "node:module";
import { callSafely } from "../../base/warn.ts";
import { host } from "../../sdk/host.ts";
import { type Folders, kindOf } from "./view/lookup.ts";

/**
 * Before Node 22.15, `import` may look for a file without the file binding, and miss one that only a view holds.
 * Module hooks find it. They need a thread, and so are registered only once the view holds such a module.
 */

export interface LoaderData {
  dir: string;
  folders: Folders;
}

export function isInvisibleToImport(path: string): boolean {
  if ("registerHooks" in Module || !/\.[cm]?js$/.test(path)) return false;
  try {
    return kindOf(path) === "missing";
  } catch {
    return true;
  }
}

export function registerViewLoader(data: LoaderData): void {
  // A controller only prepares the view, and imports nothing from it.
  if (!host.activeRun) return;
  callSafely("on this version of Node, `import` will not find the modules that a replay writes", () =>
    Module.register(new URL("./view-loader.js", import.meta.url), { data }),
  );
}
