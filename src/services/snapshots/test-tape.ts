import { existsSync } from "node:fs";
import { writeFileAtomically } from "../../base/atomic-write.ts";
import { divergenceError } from "../../base/divergence.ts";
import { RetakeError } from "../../base/errors.ts";
import { tapeFile } from "../../interop/tape.ts";
import { readToEnd } from "../../launch/function/after-return.ts";
import { type RecordOptions, type ReplayOptions, record, replay } from "../../launch/function/library.ts";
import { HOW_TO_UPDATE, mustWrite } from "./files.ts";
import { whenClosed, withScratchStore } from "./scratch-store.ts";

export interface TapeOptions extends Omit<ReplayOptions, "dir"> {
  /** Records again, as `RETAKE_UPDATE=1` does for every test. Neither has any effect in CI. */
  update?: boolean | undefined;
}

/** Replays `work` against the tape at `path`, or records it there if the tape is missing or is to be updated. */
export async function replayOrRecord<Value>(
  { name, path }: { name: string; path: string },
  work: () => Value | PromiseLike<Value>,
  options: TapeOptions,
): Promise<Value> {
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

/** If `work` throws, the tape is left as it was: a run that failed on a missing key is not worth replaying. */
function recordTo<Value>(path: string, work: () => Value | PromiseLike<Value>, options: RecordOptions) {
  return withScratchStore(async (store) => {
    const result = await record({ ...options, dir: store.dir }, work);
    const { runId } = result;
    // Inside another run, such as `retake record -- vitest`, the steps were recorded in that run.
    if (!store.has(runId)) return result.value;
    await readToEnd(result);
    await whenClosed(store, runId);
    const tape = store.open(runId);
    try {
      let text = "";
      for await (const line of tapeFile(tape, undefined)) text += line;
      writeFileAtomically(path, text);
    } finally {
      tape.close();
    }
    return result.value;
  });
}
