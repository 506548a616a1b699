import { RetakeError } from "../base/errors.ts";
import { bytes } from "../base/format.ts";
import { findRun } from "../storage/find-run.ts";
import { FolderRunStore } from "../storage/folder-run-store.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import { pullRun } from "../storage/pull.ts";
import { pushRun, type Transfer } from "../storage/push.ts";
import { RemoteRunStore } from "../storage/remote/remote-run-store.ts";
import { Store } from "../storage/store.ts";
import { printJsonArray } from "./print/json.ts";
import { Screen } from "./print/screen.ts";
import { print, say, sayError } from "./terminal.ts";

/** Long enough to ride out a restart of the server or its database. */
const PATIENCE_MS = 30_000;

interface ShareOptions {
  all?: boolean;
  force?: boolean;
  json?: boolean;
}

export async function push(runs: string[], options: ShareOptions): Promise<void> {
  const store = new Store();
  const client = connect();
  const ids = options.all ? store.ids() : runs.flatMap((run) => familyOf(store, run));
  const pushOne = async (id: string) =>
    (await pushRun(new FolderRunStore(store), client, id, { force: options.force })).transfer;
  const [first] = await transferEach(ids, pushOne, options);
  if (first && !options.all) say(`see it at ${client.url}/runs/${first.id}`);
}

export async function pull(runs: string[], options: ShareOptions): Promise<void> {
  const store = new Store();
  const client = connect();
  const ids: string[] = [];
  for (const run of runs) ids.push(...(await client.find(run)));
  const [first] = await transferEach(ids, (id) => pullRun(client, store, id, options), options);
  if (first)
    say(
      `look at it with \`retake show ${first.id}\`, or replay it with \`retake replay ${first.id} -- CMD…\`.`,
    );
}

function connect(): RemoteRunStore {
  return new RemoteRunStore({
    url: process.env.RETAKE_URL,
    key: process.env.RETAKE_KEY,
    patienceMs: PATIENCE_MS,
  });
}

function familyOf(store: Store, run: string): string[] {
  const { id, path } = findRun(store, run);
  if (id !== undefined) return [id, ...linkedRuns(store, id).map((header) => header.id)];
  throw new RetakeError("bad_usage", `${path} is not in the store`, {
    hint: "Bring it in with `retake import`.",
  });
}

/** A fault in one run does not stop the others. A fault of the server or the key does. */
async function transferEach(
  ids: string[],
  transfer: (id: string) => Promise<Transfer>,
  { json }: ShareOptions,
) {
  const screen = new Screen();
  const done: Transfer[] = [];
  for (const id of new Set(ids)) {
    try {
      const one = await transfer(id);
      done.push(one);
      const amount = one.moved > 0 ? bytes(one.moved) : "up to date";
      if (!json) await print(screen.line([id, [`  ${amount.padEnd(10)}  `, "dim"], one.name ?? ""]));
    } catch (error) {
      if (!(error instanceof RetakeError) || error.code === "unavailable" || error.code === "bad_usage")
        throw error;
      sayError(error.message, error.hint);
      process.exitCode = error.exitCode;
    }
  }
  if (json) await printJsonArray(done);
  return done;
}
