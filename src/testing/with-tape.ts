import { existsSync } from "node:fs";
import { RetakeError } from "../base/errors.ts";
import { divergenceError } from "../engine/replay/divergence.ts";
import { withoutMachine } from "../interop/tape.ts";
import { type RecordOptions, type ReplayOptions, record, replay } from "../launch/in-process.ts";
import { whenClosed, withScratchStore } from "../services/snapshots/scratch-store.ts";
import { TAPE_EXTENSION } from "../storage/store.ts";
import { lines } from "../tape/bytes.ts";
import type { Tape } from "../tape/tape.ts";
import { callerOf, fileFor, HOW_TO_UPDATE, mustWrite, writeWhole } from "./files.ts";

export interface TapeOptions extends Omit<ReplayOptions, "dir"> {
  /** Records again, as `RETAKE_UPDATE=1` does for every test. Neither has any effect in CI. */
  update?: boolean | undefined;
}

/**
 * Records `work` the first time, and replays it from then on: offline, with no tool run, and throwing if it does
 * anything else. `name` is the tape's name in `__tapes__` beside the test file, or a path that ends in `.retake`.
 */
export async function withTape<Value>(
  name: string,
  work: () => Value | PromiseLike<Value>,
  options: TapeOptions = {},
): Promise<Value> {
  if (typeof work !== "function") {
    throw new RetakeError(
      "bad_usage",
      'withTape takes a name and a function, as in withTape("refund", () => …)',
    );
  }
  const path = fileFor(name, TAPE_EXTENSION, callerOf(withTape));
  if (mustWrite(path, existsSync(path), options.update)) return recordTo(path, work, { ...options, name });
  try {
    return (await replay(path, work, options)).value;
  } catch (error) {
    const divergence = error instanceof RetakeError && error.divergence;
    if (!divergence) throw error;
    const cause = divergence.reason === "uncaptured" ? `${divergence.hint}\n` : "";
    throw divergenceError({ ...divergence, hint: `${cause}The tape is ${path}. ${HOW_TO_UPDATE}` });
  }
}

/** Work that throws leaves the tape as it was: a missing key or a failed assertion is nothing to replay. */
function recordTo<Value>(path: string, work: () => Value | PromiseLike<Value>, options: RecordOptions) {
  return withScratchStore(async (store) => {
    const { runId, value } = await record({ ...options, dir: store.dir }, work);
    // Inside another run, such as `retake record -- vitest`, the steps are that run's.
    if (!store.has(runId)) return value;
    await whenClosed(store, runId);
    const tape = store.open(runId);
    try {
      writeWhole(path, committedText(tape));
    } finally {
      tape.close();
    }
    return value;
  });
}

/** Plain lines, without the name of the machine that made them. */
function committedText({ bytes }: Tape): string {
  const [header = "", ...events] = Array.from(lines(bytes), (line) => line.bytes.toString());
  return `${[withoutMachine(header), ...events].join("\n")}\n`;
}
