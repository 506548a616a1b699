import { accessSync, constants, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { Script } from "node:vm";

const CHECKSUM_BYTES = 4;

/**
 * Loads a CommonJS bundle and gives its exports to `start`. What V8 has compiled by then is kept beside the
 * bundle, so it is trusted no further than the bundle and goes when that is replaced.
 * Node's own compile cache would also take in the program's modules, and Node 20 has none.
 */
export function startBundle<Exports>(path: string, start: (exports: Exports) => void): void {
  const cachePath = `${path}.${process.version}-${process.arch}.cache`;
  const bundle = readFileSync(path);
  const cachedData = load(cachePath, bundle);
  const source = `(function (module, require, __filename) {${bundle.toString()}\n})`;
  const script = new Script(source, { filename: path, cachedData });
  const module = { exports: {} as Exports };
  script.runInThisContext()(module, createRequire(path), path);
  start(module.exports);
  // One that V8 rejects, as it does under other flags, stays for the processes that it fits.
  if (!cachedData) save(cachePath, bundle, script);
}

/** V8 checks neither: it would run the old code of an edited bundle, and crash on damaged data. */
function checksumOf(bundle: Buffer, data: Buffer): Buffer {
  const { crc32 } = process.getBuiltinModule("node:zlib");
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32LE(crc32(data, crc32(bundle)));
  return checksum;
}

function load(path: string, bundle: Buffer): Buffer | undefined {
  try {
    const file = readFileSync(path);
    const data = file.subarray(0, -CHECKSUM_BYTES);
    return checksumOf(bundle, data).equals(file.subarray(-CHECKSUM_BYTES)) ? data : undefined;
  } catch {
    return undefined;
  }
}

function save(path: string, bundle: Buffer, script: Script): void {
  const temporary = `${path}.${process.pid}.tmp`;
  try {
    accessSync(dirname(path), constants.W_OK);
    const data = script.createCachedData();
    writeFileSync(temporary, Buffer.concat([data, checksumOf(bundle, data)]), { flag: "wx" });
    renameSync(temporary, path);
  } catch {
    // A read-only installation only starts a little later.
  }
}
