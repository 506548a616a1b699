import fs from "node:fs";
import { attempt } from "../../base/attempt.ts";
import type { Scope } from "../../engine/run.ts";

/** A larger file goes through a pipe, so that the tape gets only about as much as the program reads. */
const MAX_BYTES = 1024 * 1024;

/**
 * What is left to read of a small file that is this process's input. The file's position stays as it is, since a
 * shell's loop or the parent may read on from there. Only Linux tells that position.
 */
export function restOfInputFile(): Buffer | undefined {
  return attempt(() => {
    const stats = fs.fstatSync(0);
    const position = Number(/^pos:\s*(\d+)/.exec(fs.readFileSync("/proc/self/fdinfo/0", "utf8"))?.[1]);
    if (!stats.isFile() || stats.size - position > MAX_BYTES) return undefined;
    const rest = Buffer.alloc(stats.size - position);
    return rest.subarray(0, fs.readSync(0, rest, { position }));
  });
}

/** Records `input` as if it had been piped to the program at its start. */
export function recordInput({ run, tool }: Scope, input: Buffer): void {
  run.recorder?.stdin(input, tool?.n);
  run.recorder?.stdin(null, tool?.n);
}
