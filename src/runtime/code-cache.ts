import { accessSync, constants, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { Script } from "node:vm";

/**
 * Loads a CommonJS bundle and gives its exports to `start`. What V8 has compiled by then is kept beside the
 * bundle, so it is trusted no further than the bundle and goes when that is replaced.
 * Node's own compile cache would also take in the program's modules, and Node 20 has none.
 */
export function startBundle<Exports>(path: string, start: (exports: Exports) => void): void {
  // V8 compares only the length of the source, which an edit may keep.
  const cachePath = `${path}.${process.version}-${process.arch}-${statSync(path).mtimeMs}.cache`;
  const source = `(function (module, require, __filename) {${readFileSync(path, "utf8")}\n})`;
  const cachedData = readIfPresent(cachePath);
  const script = new Script(source, { filename: path, cachedData });
  const module = { exports: {} as Exports };
  script.runInThisContext()(module, createRequire(path), path);
  start(module.exports);
  // One that V8 rejects, as it does under other flags, stays for the processes that it fits.
  if (!cachedData) save(script, cachePath);
}

function readIfPresent(path: string): Buffer | undefined {
  try {
    return readFileSync(path);
  } catch {
    return undefined;
  }
}

function save(script: Script, path: string): void {
  const temporary = `${path}.${process.pid}.tmp`;
  try {
    accessSync(dirname(path), constants.W_OK);
    // V8 does not check the data, so a file that a power cut left half written would crash every program.
    writeFileSync(temporary, script.createCachedData(), { flag: "wx", flush: true });
    renameSync(temporary, path);
  } catch {
    // A read-only installation only starts a little later.
  }
}
