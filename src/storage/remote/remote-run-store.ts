import { rmSync } from "node:fs";
import pLimit from "p-limit";
import type { RunSummary, Score } from "../../analysis/types.ts";
import { RetakeError } from "../../base/errors.ts";
import { isRunId } from "../../base/ids.ts";
import { isRecord } from "../../base/json.ts";
import { bufferSource } from "../../tape/bytes.ts";
import type { TapeHeader } from "../../tape/events.ts";
import { Tape } from "../../tape/tape.ts";
import type { Catalog } from "../catalog/types.ts";
import type { Prefix } from "../prefix.ts";
import { pullRun } from "../pull.ts";
import {
  type Replacement,
  type RunState,
  type RunStore,
  TAPE_STAGES,
  type TapeStage,
  type TapeStat,
} from "../run-store.ts";
import type { SidecarUpdate } from "../sidecars.ts";
import { Store } from "../store.ts";
import { createTemporaryFolder } from "../temporary-folders.ts";
import { ApiClient, type ClientOptions, fieldsIn, type Reply } from "./client.ts";
import { remoteCatalog } from "./remote-catalog.ts";

type Labels = Pick<RunSummary, "id" | "tags" | "scores">;

/** The runs of an access key's project on a team server. */
export class RemoteRunStore implements RunStore {
  /** The server's address without any user name or password, so that it can be shown. */
  readonly url: string;
  readonly catalog: Catalog;
  readonly #api: ApiClient;
  readonly #oneDownloadAtATime = pLimit(1);
  /** A temporary folder for the tapes that were opened, since the tape reader needs a local file. */
  #downloads: Store | undefined;

  constructor(options: ClientOptions) {
    this.#api = new ApiClient(options);
    this.url = this.#api.url;
    this.catalog = remoteCatalog(this.#api);
  }

  /** The id of `run` (an id, a unique prefix, a name or `last`), and then those of the runs that it started. */
  async find(run: string): Promise<string[]> {
    const { ids } = fieldsIn(await this.#api.send("GET", `/tapes?${new URLSearchParams({ run })}`));
    const isId = (id: unknown): id is string => typeof id === "string" && isRunId(id);
    if (Array.isArray(ids) && ids.every(isId)) return ids;
    throw this.#api.notRetake();
  }

  async state(id: string): Promise<RunState | undefined> {
    const stat = await this.stat(id);
    return stat && { version: `${stat.size}:${stat.checksum}`, stage: stat.stage, sidecar: stat.sidecar };
  }

  async open(id: string): Promise<Tape | undefined> {
    return (await this.#download(id))?.open(id);
  }

  async localPath(id: string): Promise<string | undefined> {
    return (await this.#download(id))?.tapePath(id);
  }

  async linkedRuns(id: string): Promise<() => TapeHeader[]> {
    const headers: TapeHeader[] = [];
    const [, ...linked] = (await this.stat(id)) ? await this.find(id) : [];
    for (const run of linked) {
      const start = await this.read(run, 0);
      if (start.length > 0) headers.push(new Tape(bufferSource(start), `run ${run}`).header);
    }
    headers.sort((a, b) => a.createdAt.localeCompare(b.createdAt));
    return () => headers;
  }

  async stat(id: string): Promise<TapeStat | undefined> {
    if (!isRunId(id)) return undefined;
    const reply = await this.#api.send("GET", tapePath(id), { expected: 404 });
    return reply.status === 404 ? undefined : this.#statIn(reply, id);
  }

  async read(id: string, offset: number): Promise<Buffer> {
    const reply = await this.#api.send("GET", `${tapePath(id)}/bytes?offset=${offset}`, { expected: 404 });
    return reply.status === 404 ? Buffer.alloc(0) : reply.body;
  }

  async append(id: string, after: Prefix, bytes: Buffer, stage: TapeStage): Promise<TapeStat | undefined> {
    const path = `${tapePath(id)}/bytes?offset=${after.size}&checksum=${after.checksum}&stage=${stage}`;
    const reply = await this.#api.send("POST", path, { body: bytes, expected: 412 });
    return reply.status === 412 ? undefined : this.#statIn(reply, id);
  }

  async replace(id: string, whole: Replacement, offset: number, bytes: Buffer): Promise<number | undefined> {
    const { size, checksum, stage, of } = whole;
    const query = `offset=${offset}&size=${size}&checksum=${checksum}&stage=${stage}&of=${of}`;
    const path = `${tapePath(id)}/replacement?${query}`;
    const reply = await this.#api.send("POST", path, { body: bytes, expected: 412 });
    if (reply.status === 412) return undefined;
    const { received } = fieldsIn(reply);
    if (typeof received !== "number") throw this.#api.notRetake();
    return received;
  }

  async updateSidecar(
    id: string,
    update: SidecarUpdate,
    { merge }: { merge?: boolean | undefined } = {},
  ): Promise<void> {
    const fields = typeof update === "function" ? update((await this.stat(id))?.sidecar ?? {}) : update;
    const path = `${tapePath(id)}/sidecar${merge ? "?merge=true" : ""}`;
    await this.#api.send("POST", path, { body: Buffer.from(JSON.stringify(fields)) });
  }

  /** The server makes this change itself, so that none made at the same time is lost. */
  score(id: string, score: Score): Promise<Labels | undefined> {
    return this.#label(id, "scores", score);
  }

  tag(id: string, change: { add?: string[]; remove?: string[] }): Promise<Labels | undefined> {
    return this.#label(id, "tags", change);
  }

  /** Removes a user's runs, with their forks and linked runs, and returns their ids. */
  async removeUser(
    user: readonly string[],
    options: { force?: boolean | undefined; dryRun?: boolean | undefined },
  ): Promise<string[]> {
    const body = Buffer.from(JSON.stringify({ user, force: options.force, dryRun: options.dryRun }));
    const { removed } = fieldsIn(await this.#api.send("POST", "/removals", { body }));
    if (Array.isArray(removed)) return removed.filter((id) => typeof id === "string").filter(isRunId);
    throw this.#api.notRetake();
  }

  async remove(id: string): Promise<void> {
    await this.#api.send("DELETE", tapePath(id), { expected: 404 });
  }

  close(): Promise<void> {
    return this.#oneDownloadAtATime(() => {
      if (this.#downloads) rmSync(this.#downloads.dir, { recursive: true, force: true });
    });
  }

  async #label(id: string, route: string, change: object): Promise<Labels | undefined> {
    const body = Buffer.from(JSON.stringify(change));
    const reply = await this.#api.send("POST", `/runs/${encodeURIComponent(id)}/${route}`, {
      body,
      expected: 404,
    });
    if (reply.status === 404) return undefined;
    const labels = fieldsIn(reply);
    if (!Array.isArray(labels.tags) || !Array.isArray(labels.scores)) throw this.#api.notRetake();
    return labels as unknown as Labels;
  }

  /** Fetches the part of the tape that the temporary folder lacks, and returns that folder. */
  #download(id: string): Promise<Store | undefined> {
    return this.#oneDownloadAtATime(async () => {
      const stat = await this.stat(id);
      if (!stat) return undefined;
      this.#downloads ??= new Store({ dir: createTemporaryFolder() });
      try {
        await pullRun(this, this.#downloads, id);
      } catch (error) {
        // The server's tape was replaced since the last download.
        if (!(error instanceof RetakeError && error.code === "bad_input")) throw error;
        await pullRun(this, this.#downloads, id, { force: true });
      }
      return this.#downloads;
    });
  }

  #statIn(reply: Reply, id: string): TapeStat {
    const stat = fieldsIn(reply);
    const isValid =
      stat.id === id &&
      Number.isSafeInteger(stat.size) &&
      TAPE_STAGES.includes(stat.stage as TapeStage) &&
      isRecord(stat.sidecar);
    if (!isValid) throw this.#api.notRetake();
    return stat as unknown as TapeStat;
  }
}

function tapePath(id: string): string {
  return `/tapes/${encodeURIComponent(id)}`;
}
