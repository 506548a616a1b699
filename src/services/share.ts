import { RetakeError } from "../base/errors.ts";
import { hasEnded, isExportedPart, isPulledPart } from "../storage/copies.ts";
import { tryReadHeader } from "../storage/find-run.ts";
import { FolderRunStore, stageIn } from "../storage/folder-run-store.ts";
import { withNeededRuns } from "../storage/linked-runs.ts";
import { pullRun } from "../storage/pull.ts";
import { pushRun, type Transfer } from "../storage/push.ts";
import { isErased } from "../storage/remote/client.ts";
import { RemoteRunStore } from "../storage/remote/remote-run-store.ts";
import type { RunStore } from "../storage/run-store.ts";
import type { Store } from "../storage/store.ts";
import { storedRunId } from "./stored-run-id.ts";

/**
 * Copying runs between a folder and a team server. A run is always copied with the runs that it started, and a
 * request with its server's start-up.
 */

/** How long a request is retried: long enough for the server or its database to restart. */
const RETRY_MS = 30_000;

export type TransferOutcome = { transfer: Transfer } | { error: RetakeError } | { skipped: RetakeError };

interface TransferOptions {
  /** Replaces a different tape of the same run. */
  force?: boolean | undefined;
}

/** The team server that `RETAKE_URL` and `RETAKE_KEY` name. */
export function teamServer(): RemoteRunStore {
  return new RemoteRunStore({
    url: process.env.RETAKE_URL,
    key: process.env.RETAKE_KEY,
    patienceMs: RETRY_MS,
  });
}

/** Sends whatever `to` lacks of `runs`, or of every run in the folder. */
export async function* pushRuns(
  folder: Store,
  to: RunStore,
  runs: readonly string[] | "all",
  { force }: TransferOptions = {},
): AsyncIterable<TransferOutcome> {
  const from = new FolderRunStore(folder);
  const push = async (id: string) => (await pushRun(from, to, id, { force })).transfer;
  const ids = runs === "all" ? folder.ids() : runs.map((run) => storedRunId(folder, run));
  const { own, startup } = withNeededRuns(folder, ids);

  async function pushStartup(id: string): Promise<Transfer> {
    if (folder.has(id) && !factsOf(folder, id).isCopy) return push(id);
    // Only the store that a start-up was recorded into may change the server's copy.
    const held = await to.stat(id);
    if (held) return { id, name: tryReadHeader(folder, id)?.name ?? null, bytes: held.size, moved: 0 };
    if (folder.has(id)) return push(id);
    throw missingStartup(id, "this store nor the server");
  }

  // Start-ups go first, so that no request is on the server without them. They are reported last.
  const startups: TransferOutcome[] = [];
  const sent = runs === "all" ? startup.filter((id) => folder.has(id)) : startup;
  for await (const outcome of transferEach(sent, pushStartup)) startups.push(outcome);
  for await (const outcome of transferEach(own, push)) {
    const isSkipped = runs === "all" && "error" in outcome && isErased(outcome.error);
    yield isSkipped ? { skipped: outcome.error } : outcome;
  }
  yield* startups;
}

/** Fetches `runs`, which are named as the server knows them. */
export async function* pullRuns(
  from: RemoteRunStore,
  folder: Store,
  runs: readonly string[],
  { force = false }: TransferOptions = {},
): AsyncIterable<TransferOutcome> {
  const ids = new Set<string>();
  for (const run of runs) for (const id of await from.find(run)) ids.add(id);
  yield* transferEach(ids, (id) => pullRun(from, folder, id, { force }));

  const startups: string[] = [];
  for (const id of new Set([...ids].flatMap((id) => tryReadHeader(folder, id)?.startup ?? []))) {
    if (await from.stat(id)) startups.push(...(await from.find(id)));
    else if (!folder.has(id)) yield { error: missingStartup(id, "the server nor this store") };
  }
  const others = startups.filter((id) => !ids.has(id));
  yield* transferEach(others, (id) => pullStartup(from, folder, id, force));
}

/** A first part of a start-up gives way to the server's tape, even if a credential has left that since. */
async function pullStartup(from: RunStore, folder: Store, id: string, force: boolean): Promise<Transfer> {
  try {
    return await pullRun(from, folder, id);
  } catch (error) {
    if (!(error instanceof RetakeError && error.code === "bad_input" && folder.has(id))) throw error;
    const { name, bytes, isPart, hasEnded } = factsOf(folder, id);
    const isLive = stageIn(folder, id) === "live";
    const isBehind = isPulledPart(folder, id) || (isPart && bytes < ((await from.stat(id))?.size ?? 0));
    if (isBehind || (force && !isLive)) return pullRun(from, folder, id, { force: true });
    if (isLive || isPart || hasEnded) return { id, name, bytes, moved: 0 };
    throw error;
  }
}

function factsOf(folder: Store, id: string) {
  const tape = folder.open(id);
  try {
    return {
      name: tape.header.name,
      bytes: tape.bytes.size,
      hasEnded: hasEnded(tape),
      isPart: isExportedPart(tape),
      isCopy: tape.header.process?.host === "" || isPulledPart(folder, id),
    };
  } finally {
    tape.close();
  }
}

function missingStartup(id: string, places: string): RetakeError {
  return new RetakeError(
    "unknown_run",
    `Neither ${places} has run ${id}, the start-up of the request's server`,
    {
      hint: `The request can be read, but not replayed. Where it was recorded, \`retake push ${id}\` sends that run.`,
    },
  );
}

/** A problem with one run is an outcome, and the others continue. A problem with the server or the key is thrown. */
async function* transferEach(
  ids: Iterable<string>,
  transfer: (id: string) => Promise<Transfer>,
): AsyncIterable<TransferOutcome> {
  for (const id of new Set(ids)) {
    try {
      yield { transfer: await transfer(id) };
    } catch (error) {
      if (!(error instanceof RetakeError) || error.code === "unavailable" || error.code === "bad_usage") {
        throw error;
      }
      yield { error };
    }
  }
}
