import { RetakeError } from "../base/errors.ts";
import { FolderRunStore } from "../storage/folder-run-store.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import { pullRun } from "../storage/pull.ts";
import { pushRun, type Transfer } from "../storage/push.ts";
import { RemoteRunStore } from "../storage/remote/remote-run-store.ts";
import type { RunStore } from "../storage/run-store.ts";
import type { Store } from "../storage/store.ts";
import { storedRunId } from "./stored-run-id.ts";

/** Copying runs between a folder and a team server. A run is always copied with the runs that it started. */

/** How long a request is retried: long enough for the server or its database to restart. */
const RETRY_MS = 30_000;

export type TransferOutcome = { transfer: Transfer } | { error: RetakeError };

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
export function pushRuns(
  folder: Store,
  to: RunStore,
  runs: readonly string[] | "all",
  { force }: TransferOptions = {},
): AsyncIterable<TransferOutcome> {
  const from = new FolderRunStore(folder);
  const withLinked = (id: string) => [id, ...linkedRuns(folder, id).map((header) => header.id)];
  const ids = runs === "all" ? folder.ids() : runs.flatMap((run) => withLinked(storedRunId(folder, run)));
  return transferEach(ids, async (id) => (await pushRun(from, to, id, { force })).transfer);
}

/** Fetches `runs`, which are named as the server knows them. */
export async function* pullRuns(
  from: RemoteRunStore,
  folder: Store,
  runs: readonly string[],
  { force = false }: TransferOptions = {},
): AsyncIterable<TransferOutcome> {
  const ids: string[] = [];
  for (const run of runs) ids.push(...(await from.find(run)));
  yield* transferEach(ids, (id) => pullRun(from, folder, id, { force }));
}

/** A problem with one run is an outcome, and the others continue. A problem with the server or the key is thrown. */
async function* transferEach(
  ids: string[],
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
