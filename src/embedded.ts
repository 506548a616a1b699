// What a bundler gets in place of the library. scripts/build.js fills in the library's compressed text, with its worker
// threads and its dependencies. So the bundler meets no native module and no computed `require`, a minifier renames none
// of its classes, and its stack frames are told from the application's.
import { attempt } from "./base/attempt.ts";
import { shared } from "./base/shared.ts";
import { noteBundle } from "./node/patching/bundle-seen.ts";

declare const LIBRARY: { hash: string; gzipped: string };

/** `_compile` and `_nodeModulePaths` are missing from Node's types. */
interface ModuleInternals {
  new (
    path: string,
  ): { exports: unknown; filename: string; paths: string[]; _compile(source: string, path: string): void };
  _nodeModulePaths(folder: string): string[];
}

/** Each route of an application may have its own copy of this file, and they share one library. */
export const library = shared(`library ${LIBRARY.hash}`, compileLibrary);

function compileLibrary(): unknown {
  // A bundle in ES module form has no `require`, and one in CommonJS form has no `import.meta`.
  const modules = globalThis.process?.getBuiltinModule?.("node:module");
  if (!modules)
    throw new Error("Retake needs Node.js 20.19 or later. It cannot run in a browser or an edge runtime.");
  const { join, dirname, resolve } = process.getBuiltinModule("node:path");
  const { gunzipSync } = process.getBuiltinModule("node:zlib");
  noteBundle();

  // Where Retake is also installed, the library finds its native dependencies from there.
  const app = resolve(process.argv[1] ?? "app");
  const manifest = attempt(() => modules.createRequire(app).resolve("retake/package.json"));
  const folder = join(manifest ? dirname(manifest) : join(dirname(app), "node_modules/retake"), "dist");
  const Module = modules as unknown as ModuleInternals;
  const module = new Module(join(folder, "embedded-library.cjs"));
  module.filename = join(folder, "embedded-library.cjs");
  module.paths = Module._nodeModulePaths(folder);
  module._compile(gunzipSync(Buffer.from(LIBRARY.gzipped, "base64")).toString(), module.filename);
  return module.exports;
}
