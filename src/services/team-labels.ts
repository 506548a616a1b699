import { RetakeError } from "../base/errors.ts";
import { findRun } from "../storage/find-run.ts";
import type { FolderRunStore } from "../storage/folder-run-store.ts";
import type { RemoteRunStore } from "../storage/remote/remote-run-store.ts";
import type { Labels } from "./labels.ts";
import { teamServer } from "./share.ts";

/** Tagging and scoring a run that may be in a folder, on the team server, or both. */

export interface LabelChange {
  here(store: FolderRunStore, id: string): Promise<Labels>;
  /** `undefined` where the server lacks the run. */
  onServer(server: RemoteRunStore, id: string): Promise<Labels | undefined>;
}

export function teamServerIfSet(): RemoteRunStore | undefined {
  return process.env.RETAKE_URL ? teamServer() : undefined;
}

/** `run` is looked for in the folder first. Once that has the change, a failure of the server is only a warning. */
export async function labelEveryCopy(
  store: FolderRunStore,
  server: RemoteRunStore | undefined,
  run: string,
  change: LabelChange,
  warn: (message: string) => void,
): Promise<Labels> {
  let found: ReturnType<typeof findRun>;
  try {
    found = findRun(store.folder, run);
  } catch (error) {
    if (!server || !(error instanceof RetakeError && error.code === "unknown_run")) throw error;
    const [id] = await server.find(run);
    const labels = id === undefined ? undefined : await change.onServer(server, id);
    if (!labels) throw error;
    return labels;
  }

  const { id, path } = found;
  if (id === undefined) {
    throw new RetakeError("bad_usage", `${path} is not in the store at ${store.folder.dir}`, {
      hint: "Only the store's runs take tags and scores. Add it with `retake import`.",
    });
  }
  const labels = await change.here(store, id);
  try {
    if (server) await change.onServer(server, id);
  } catch (error) {
    if (!(error instanceof RetakeError)) throw error;
    warn(`${error.message}. The change is saved here, and \`retake push ${id}\` sends it.`);
  }
  return labels;
}
