import { RetakeError } from "../base/errors.ts";
import { findRun } from "../storage/find-run.ts";
import type { Store } from "../storage/store.ts";

/** The id of `run`, for a command that cannot work on a tape outside the store. */
export function storedRunId(folder: Store, run: string): string {
  const { id } = findRun(folder, run);
  if (id !== undefined) return id;
  throw new RetakeError("bad_usage", `${run} is not in the store`, {
    hint: "Add it with `retake import FILE`.",
  });
}
