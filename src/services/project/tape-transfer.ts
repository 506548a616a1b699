import { RetakeError } from "../../base/errors.ts";
import { isRunId } from "../../base/ids.ts";
import { withLinkedRuns } from "../../storage/catalog/pages.ts";
import { assertNotNeeded } from "../../storage/catalog/startups.ts";
import type { RunFilter } from "../../storage/catalog/types.ts";
import type { Prefix } from "../../storage/prefix.ts";
import type { Replacement, RunStore, TapeStage, TapeStat } from "../../storage/run-store.ts";
import { bufferSource } from "../../tape/bytes.ts";
import type { TapeHeader } from "../../tape/events.ts";
import { isGzip } from "../../tape/members.ts";
import { Tape } from "../../tape/tape.ts";

/** The server's side of a push or pull. */

const SUGGESTIONS = 5;

/**
 * The id of `run`, and then those of the runs that it started. `run` is an id, `last`, a name (its newest run) or a
 * unique prefix of an id. It is never a path, since it may come from another machine.
 */
export async function findWithLinkedRuns(store: RunStore, run: string): Promise<string[]> {
  return withLinkedRuns(store.catalog, [await findId(store, run)]);
}

export async function requireTape(store: RunStore, id: string): Promise<TapeStat> {
  const stat = await store.stat(id);
  if (stat) return stat;
  throw notInProject(id);
}

/** Removes this one run, unless a request needs it. */
export async function removeTape(store: RunStore, id: string): Promise<void> {
  await assertNotNeeded(store.catalog, [id]);
  await store.remove(id);
}

/**
 * `RunStore.append`, for an id and bytes from another machine. Only the header is validated: later damage is stored as
 * it is, and reported when the tape is read. It gives `"erased"` for a copy of a run that was removed with its user, and
 * for a fork or child of one.
 */
export async function receiveTapePiece(
  store: RunStore,
  id: string,
  after: Prefix,
  bytes: Buffer,
  stage: TapeStage,
): Promise<TapeStat | "erased" | undefined> {
  const header = checkPiece(id, after.size, bytes);
  for (const run of header ? [id, header.forkedFrom?.run, header.parent?.run] : []) {
    if (run && isRunId(run) && (await store.erased?.has(run)) && !(await store.state(run))) return "erased";
  }
  return store.append(id, after, bytes, stage);
}

/** `RunStore.replace`, with the same checks. */
export function receiveReplacementPiece(
  store: RunStore,
  id: string,
  whole: Replacement,
  offset: number,
  bytes: Buffer,
): Promise<number | undefined> {
  checkPiece(id, offset, bytes);
  return store.replace(id, whole, offset, bytes);
}

/** Returns the header of a first piece. */
function checkPiece(id: string, offset: number, bytes: Buffer): TapeHeader | undefined {
  if (!isRunId(id)) throw new RetakeError("bad_input", `${JSON.stringify(id)} is not a run id`);
  if (offset > 0) return undefined;
  if (isGzip(bytes) || !bytes.includes("\n")) {
    throw new RetakeError(
      "bad_input",
      "A tape must be sent as plain lines, with its whole header in the first piece",
    );
  }
  return new Tape(bufferSource(bytes), "The request's body").header;
}

async function findId(store: RunStore, run: string): Promise<string> {
  const ids = async (filter: RunFilter, limit: number) =>
    (await store.catalog.runs({ ...filter, limit })).runs.map(({ id }) => id);
  if (await store.state(run)) return run;
  const [named] = await ids({ startedBy: null, name: run === "last" ? undefined : run }, 1);
  if (named) return named;

  const matches = isRunId(run) ? await ids({ idPrefix: run }, SUGGESTIONS) : [];
  if (matches.length > 1) {
    const hint = `Give more of it: ${matches.join(", ")}`;
    throw new RetakeError("unknown_run", `"${run}" is the start of several run ids`, { hint });
  }
  if (matches[0]) return matches[0];
  throw notInProject(run);
}

function notInProject(run: string): RetakeError {
  return new RetakeError("unknown_run", `There is no run "${run}" in this key's project`, {
    hint: "It may not have been pushed yet, or may belong to another project.",
  });
}
