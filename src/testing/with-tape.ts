import { RetakeError } from "../base/errors.ts";
import { fileFor } from "../services/snapshots/files.ts";
import { replayOrRecord, type TapeOptions } from "../services/snapshots/test-tape.ts";
import { TAPE_EXTENSION } from "../storage/store.ts";
import { callerOf } from "./caller.ts";

/**
 * Records `work` the first time, and replays it from then on, offline and with no tool run. `name` is the tape's
 * name in `__tapes__` beside the test file, or a path that ends in `.retake`.
 *
 * @example
 * test("refunds a late order", async () => {
 *   const reply = await withTape("late order", () => handle("A1"));
 *   expect(reply).toBe("Refunded A1");
 * });
 *
 * @throws {RetakeError} With the code `diverged` if `work` does not follow the tape, and `refused` if an uncaptured
 * tool would run or the tape is missing in CI.
 * @throws Whatever `work` throws. While recording, that leaves the tape as it was.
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
  return replayOrRecord({ name, path: fileFor(name, TAPE_EXTENSION, callerOf(withTape)) }, work, options);
}
