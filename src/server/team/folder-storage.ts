import { closeSync, existsSync, fsyncSync, ftruncateSync, openSync } from "node:fs";
import type { JsonObject } from "../../base/json.ts";
import { planPrune } from "../../storage/catalog/tidy.ts";
import { readHeader } from "../../storage/find-run.ts";
import {
  type Archive,
  EMPTY_PREFIX,
  extend,
  isSamePrefix,
  PIECE_BYTES,
  type Prefix,
  prefixOf,
  type RemoteTape,
  type Stage,
} from "../../storage/remote/protocol.ts";
import { openTapeFile } from "../../storage/remote/tape-file.ts";
import type { Store } from "../../storage/store.ts";
import { sealTape } from "../../tape/seal.ts";
import { OWNER_ONLY, writeAll } from "../../tape/writer.ts";
import { catalogOnThread } from "../catalog-thread.ts";
import { HttpError } from "../http-error.ts";
import { createLocalBackend } from "../local-backend.ts";
import type { Storage } from "./storage.ts";

/** The local store as a server's storage. It holds one project, and nothing in it is ever executed. */
export function folderStorage(store: Store): Storage {
  const backend = createLocalBackend(store, { canExecute: false, catalog: catalogOnThread(store) });
  const project = { backend, archive: new FolderArchive(store) };
  return {
    project: () => project,
    backlog: async () => 0,
    close: () => backend.close(),
    async expire(time) {
      const expired = await planPrune(store, backend.catalog, { before: time });
      for (const { id } of expired) store.remove(id);
      return expired.length;
    },
  };
}

/** Each method does all its work before it first waits, so no two of them overlap. */
class FolderArchive implements Archive {
  readonly #store: Store;
  /** Of the tapes that are arriving, so that each append need not read them from the start. */
  readonly #arriving = new Map<string, Prefix>();

  constructor(store: Store) {
    this.#store = store;
  }

  async state(id: string): Promise<RemoteTape | undefined> {
    return this.#state(id);
  }

  async append(id: string, after: Prefix, bytes: Buffer, stage: Stage): Promise<RemoteTape | undefined> {
    const store = this.#store;
    const held = this.#state(id);
    if (held?.stage === "sealed" || !isSamePrefix(held ?? EMPTY_PREFIX, after)) return undefined;
    if (existsSync(store.provenancePath(id))) {
      throw new HttpError(
        409,
        "refused",
        `Run ${id} was recorded into the server's own store, and is not added to`,
      );
    }

    store.create();
    appendDurably(store.tapePath(id), after.size, bytes);
    if (stage === "sealed") sealTape(store.tapePath(id));
    if (held) store.noteChanged(id);
    else store.noteAdded({ ...readHeader(store.tapePath(id)), id });

    const grown = extend(after, bytes);
    if (stage === "live") this.#arriving.set(id, grown);
    else this.#arriving.delete(id);
    return { id, ...grown, stage, sidecar: store.sidecar(id) };
  }

  async read(id: string, offset: number): Promise<Buffer> {
    const tape = this.#store.open(id);
    try {
      return tape.bytes.read(offset, PIECE_BYTES);
    } finally {
      tape.close();
    }
  }

  async updateSidecar(id: string, fields: JsonObject): Promise<void> {
    this.#store.updateSidecar(id, fields);
  }

  async remove(id: string): Promise<void> {
    this.#arriving.delete(id);
    this.#store.remove(id);
  }

  #state(id: string): RemoteTape | undefined {
    if (!this.#store.has(id)) return undefined;
    const { tape, stage } = openTapeFile(this.#store, id);
    try {
      const known = stage === "sealed" ? undefined : this.#arriving.get(id);
      return { id, ...prefixOf(tape.bytes, tape.bytes.size, known), stage, sidecar: this.#store.sidecar(id) };
    } finally {
      tape.close();
    }
  }
}

function appendDurably(path: string, size: number, bytes: Buffer): void {
  const fd = openSync(path, "a", OWNER_ONLY);
  try {
    writeAll(fd, bytes);
    fsyncSync(fd);
  } catch (error) {
    ftruncateSync(fd, size);
    throw error;
  } finally {
    closeSync(fd);
  }
}
