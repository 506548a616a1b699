import {
  closeSync,
  existsSync,
  fsyncSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  rmSync,
  statSync,
} from "node:fs";
import { join } from "node:path";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { RetakeError } from "../base/errors.ts";
import { isRunId } from "../base/ids.ts";
import { fileSource } from "../tape/bytes.ts";
import type { TapeHeader } from "../tape/events.ts";
import { isGzip } from "../tape/members.ts";
import { sealTape } from "../tape/seal.ts";
import { Tape } from "../tape/tape.ts";
import { OWNER_ONLY, writeAll } from "../tape/writer.ts";
import { deferredCatalog } from "./catalog/deferred.ts";
import { inBatches } from "./catalog/sql/database.ts";
import type { Catalog } from "./catalog/types.ts";
import { isPulledPart } from "./copies.ts";
import { readHeader } from "./find-run.ts";
import { eraseNames } from "./journal.ts";
import { removeAbandonedFiles } from "./leftovers.ts";
import { linkedRuns } from "./linked-runs.ts";
import { isWriterAlive } from "./liveness.ts";
import {
  EMPTY_PREFIX,
  extend,
  isSamePrefix,
  PIECE_BYTES,
  type Prefix,
  prefixOf,
  prefixOfFile,
} from "./prefix.ts";
import {
  type ErasedRuns,
  mismatchedReplacement,
  type Replacement,
  type RunState,
  type RunStore,
  type TapeStage,
  type TapeStat,
} from "./run-store.ts";
import { type SidecarUpdate, updatedSidecar } from "./sidecars.ts";
import type { Store } from "./store.ts";
import { removeAbandonedFolders } from "./temporary-folders.ts";

export interface FolderCatalog extends Catalog {
  /** Resolves once the index holds no text of any run that was removed. */
  eraseRemoved(): Promise<void>;
  close(): Promise<void>;
}

/** The catalog is updated after this many removals, so that another reader never has much to catch up on. */
const REMOVALS_PER_UPDATE = 500;

/** The runs in a store's folder. No write to a tape awaits anything, so two never interleave. */
export class FolderRunStore implements RunStore {
  readonly folder: Store;
  readonly catalog: Catalog;
  readonly erased: ErasedRuns = {
    add: async (ids) => {
      for (const id of ids) writeFileAtomically(this.folder.erasedMarkPath(id), "", { isPrivate: true });
    },
    has: async (id) => existsSync(this.folder.erasedMarkPath(id)),
  };
  #catalog: Promise<FolderCatalog> | undefined;
  /** The tapes that are being appended to, so that each append need not checksum them from the start. */
  readonly #arriving = new Map<string, Prefix>();

  /** Without a `catalog`, the folder's own is loaded at the first query. `close` closes either. */
  constructor(folder: Store, catalog?: FolderCatalog) {
    this.folder = folder;
    this.#catalog = catalog && Promise.resolve(catalog);
    this.catalog = deferredCatalog(() => this.#loadCatalog());
  }

  async state(id: string): Promise<RunState | undefined> {
    const file = isRunId(id) && statSync(this.folder.tapePath(id), { throwIfNoEntry: false });
    if (!file) return undefined;
    return {
      version: `${file.size}:${file.mtimeMs}`,
      stage: stageIn(this.folder, id),
      sidecar: this.folder.sidecar(id),
    };
  }

  async open(id: string): Promise<Tape | undefined> {
    return this.folder.has(id) ? this.folder.open(id) : undefined;
  }

  async localPath(id: string): Promise<string | undefined> {
    return this.folder.has(id) ? this.folder.tapePath(id) : undefined;
  }

  async linkedRuns(id: string): Promise<() => TapeHeader[]> {
    return () => linkedRuns(this.folder, id);
  }

  cacheDir(id: string): string {
    return this.folder.cacheDir(id);
  }

  async stat(id: string): Promise<TapeStat | undefined> {
    return this.#stat(id);
  }

  async read(id: string, offset: number): Promise<Buffer> {
    const tape = await this.open(id);
    try {
      return tape?.bytes.read(offset, PIECE_BYTES) ?? Buffer.alloc(0);
    } finally {
      tape?.close();
    }
  }

  async append(id: string, after: Prefix, bytes: Buffer, stage: TapeStage): Promise<TapeStat | undefined> {
    const { folder } = this;
    const held = this.#stat(id);
    if (held?.stage === "sealed" || !isSamePrefix(held ?? EMPTY_PREFIX, after)) return undefined;
    // A run recorded here has a command that replay would execute, so its tape must not take others' bytes.
    if (existsSync(folder.provenancePath(id))) {
      throw new RetakeError("refused", `Run ${id} was recorded into this store, so a copy cannot add to it`);
    }

    folder.create();
    const path = folder.tapePath(id);
    appendDurably(path, after.size, bytes);
    if (stage === "sealed") sealTape(path);
    if (held) folder.noteChanged(id);
    else folder.noteAdded({ ...readHeader(path), id });

    const grown = extend(after, bytes);
    if (stage === "live") this.#arriving.set(id, grown);
    else this.#arriving.delete(id);
    return { id, ...grown, stage, sidecar: folder.sidecar(id) };
  }

  async replace(id: string, whole: Replacement, offset: number, bytes: Buffer): Promise<number | undefined> {
    const { folder } = this;
    if (!folder.has(id)) return undefined;
    const path = join(folder.cacheDir(id), `replacement-${whole.size}-${whole.checksum}.part`);
    let received = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    if (offset === received) {
      mkdirSync(folder.cacheDir(id), { recursive: true, mode: 0o700 });
      appendDurably(path, received, bytes);
      received += bytes.length;
    }
    if (received < whole.size) return received;

    try {
      if (this.#stat(id)?.checksum !== whole.of) return undefined;
      if (!isSamePrefix(prefixOfFile(path), whole)) throw mismatchedReplacement(id);
      folder.install(path, { ...readHeader(path), id }, { isSealed: whole.stage === "sealed" });
    } finally {
      rmSync(path, { force: true });
    }
    rmSync(folder.spanLogPath(id), { force: true });
    this.#arriving.delete(id);
    return received;
  }

  async updateSidecar(
    id: string,
    update: SidecarUpdate,
    { merge }: { merge?: boolean | undefined } = {},
  ): Promise<void> {
    const { folder } = this;
    if (folder.has(id)) folder.updateSidecar(id, (held) => updatedSidecar(held, update, merge));
  }

  async remove(id: string): Promise<void> {
    if (isRunId(id)) await this.removeAll([id]);
  }

  /** Removes runs in this order, with every copy of their text, and finishes any removal that was interrupted. */
  async removeAll(ids: readonly string[]): Promise<void> {
    const { folder } = this;
    const catalog = await this.#loadCatalog();
    // These go first: once its tape is gone, a run cannot be named to try again.
    removeAbandonedFolders();
    removeAbandonedFiles(folder, new Set(ids));
    if (ids.length > 0) eraseNames(folder.journalPath, new Set(ids));

    for (const batch of inBatches(ids, REMOVALS_PER_UPDATE)) {
      for (const id of batch) {
        this.#arriving.delete(id);
        folder.remove(id);
      }
      await catalog.revision();
    }
    await catalog.eraseRemoved();
  }

  async close(): Promise<void> {
    await (await this.#catalog)?.close();
  }

  #loadCatalog(): Promise<FolderCatalog> {
    this.#catalog ??= import("./catalog/local.ts").then(({ LocalCatalog }) => new LocalCatalog(this.folder));
    return this.#catalog;
  }

  #stat(id: string): TapeStat | undefined {
    const { folder } = this;
    if (!folder.has(id)) return undefined;
    const stage = stageIn(folder, id);
    const known = stage === "sealed" ? undefined : this.#arriving.get(id);
    const tape = folder.open(id);
    try {
      return { id, ...prefixOf(tape.bytes, tape.bytes.size, known), stage, sidecar: folder.sidecar(id) };
    } finally {
      tape.close();
    }
  }
}

/** The stage of a store's run. A pulled copy is never live, since nothing adds to it here. */
export function stageIn(store: Store, id: string): TapeStage {
  const stage = stageOf(store.tapePath(id));
  return stage === "live" && isPulledPart(store, id) ? "stopped" : stage;
}

/** The stage of the tape in a file. */
export function stageOf(path: string): TapeStage {
  const file = fileSource(path);
  try {
    if (isGzip(file.read(0, 2))) return "sealed";
    return isWriterAlive(new Tape(file, path).header) ? "live" : "stopped";
  } finally {
    file.close();
  }
}

/** If the write fails, the file is cut back to `size`. */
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
