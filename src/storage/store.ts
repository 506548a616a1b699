import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { RetakeError } from "../base/errors.ts";
import { isRunId, newRunId } from "../base/ids.ts";
import { isRecord, type JsonObject, tryParseJson } from "../base/json.ts";
import type { TapeHeader } from "../tape/events.ts";
import { sealTape } from "../tape/seal.ts";
import { Tape } from "../tape/tape.ts";
import { OWNER_ONLY } from "../tape/writer.ts";
import { KeptFiles } from "./files/kept-files.ts";
import { appendToJournal, type JournalEntry } from "./journal.ts";
import { withLock } from "./lock.ts";
import type { SidecarUpdate } from "./sidecars.ts";

export const TAPE_EXTENSION = ".retake";
const STORE_FOLDER = ".retake";
const PRIVATE_FOLDER = { recursive: true, mode: 0o700 };

/** The option of every function that uses the store. */
export interface StoreOption {
  /** The store's folder. By default `$RETAKE_DIR`, else the nearest `.retake` upward, else `./.retake`. */
  dir?: string | undefined;
}

/**
 * The layout of a store's folder, with synchronous access for the recorder. Nothing is created until something is
 * written. Code that should work wherever runs are kept takes a `RunStore`.
 */
export class Store {
  readonly dir: string;
  readonly journalPath: string;
  /** Holds the file contents that runs share. See `KeptFiles`. */
  readonly commonFilesDir: string;

  constructor({ dir }: StoreOption = {}) {
    this.dir = resolve(dir || process.env.RETAKE_DIR || findUpward(STORE_FOLDER) || STORE_FOLDER);
    this.journalPath = join(this.dir, "journal");
    this.commonFilesDir = join(this.dir, "files", "common");
  }

  /** Makes the folders, private to their owner and ignored by git. */
  create(): void {
    const isNew = mkdirSync(this.dir, PRIVATE_FOLDER) !== undefined || readdirSync(this.dir).length === 0;
    if (isNew) writeFileSync(join(this.dir, ".gitignore"), "*\n", { mode: OWNER_ONLY });
    mkdirSync(join(this.dir, "runs"), PRIVATE_FOLDER);
  }

  tapePath(id: string): string {
    return this.#pathIn("runs", id, TAPE_EXTENSION);
  }

  /** A folder for data that can be rebuilt from one run's tape. It is deleted when the run is removed or replaced. */
  cacheDir(id: string): string {
    return this.#pathIn("cache", id, "");
  }

  /** The file that says how a run was started on this machine. See `provenance.ts`. */
  provenancePath(id: string): string {
    return this.#pathIn("local", id, ".json");
  }

  /** An empty file which shows that an unsealed tape is a copy, and that its writer records into another store. */
  pulledMarkPath(id: string): string {
    return join(this.cacheDir(id), "pulled");
  }

  /** An empty file which shows that the run was removed with its user. */
  erasedMarkPath(id: string): string {
    return this.#pathIn("erased", id, "");
  }

  /** The span log of a run that was built from a trace. See `span-logs.ts`. */
  spanLogPath(id: string): string {
    return this.#pathIn("spans", id, "");
  }

  /** The contents of the run's changed files that are not on its tape. */
  keptFiles(id: string): KeptFiles {
    return new KeptFiles(this.#pathIn("files", id, ".changed"), this.commonFilesDir);
  }

  /** The folder as the run found it, where that was kept. */
  keptFolder(id: string): KeptFiles {
    return new KeptFiles(this.#pathIn("files", id, ".folder"), this.commonFilesDir);
  }

  has(id: string): boolean {
    return isRunId(id) && existsSync(this.tapePath(id));
  }

  /** Lists the whole folder. Prefer the journal or the catalog. */
  ids(): string[] {
    const folder = join(this.dir, "runs");
    if (!existsSync(folder)) return [];
    return readdirSync(folder)
      .filter((name) => name.endsWith(TAPE_EXTENSION))
      .map((name) => name.slice(0, -TAPE_EXTENSION.length))
      .filter(isRunId);
  }

  open(id: string): Tape {
    return Tape.open(this.tapePath(id), { indexPath: join(this.cacheDir(id), "offsets.json") });
  }

  /** A fresh path inside the store, for a tape that `adopt` will take once it is whole. */
  scratchPath(): string {
    this.create();
    return join(this.dir, "runs", `${newRunId()}.tmp`);
  }

  /** Moves a whole plain tape into the store, in place of any run with its id. */
  adopt(plainPath: string, header: TapeHeader): void {
    sealTape(plainPath, { to: this.tapePath(header.id) });
    this.noteReplaced(header);
  }

  /** Like `adopt`, for a copy from another store. Unless `isSealed`, the tape stays plain so that it can grow. */
  install(plainPath: string, header: TapeHeader, { isSealed }: { isSealed: boolean }): void {
    // The command of a run recorded here under this id must never be run for a tape from elsewhere.
    rmSync(this.provenancePath(header.id), { force: true });
    if (isSealed) {
      this.adopt(plainPath, header);
      return;
    }
    renameSync(plainPath, this.tapePath(header.id));
    this.noteReplaced(header);
  }

  /** The tape goes last, so that an interrupted removal can be repeated. */
  remove(id: string): void {
    const paths = [
      this.#sidecarPath(id),
      this.provenancePath(id),
      this.spanLogPath(id),
      this.cacheDir(id),
      this.tapePath(id),
    ];
    this.keptFiles(id).removeAll();
    this.keptFolder(id).removeAll();
    for (const path of paths) rmSync(path, { recursive: true, force: true });
    this.#note({ op: "remove", id });
  }

  /** Deletes the catalog, which is rebuilt when next needed. That leaves none of a scrubbed run's old text in it. */
  dropIndex({ ifChangedSince = 0 } = {}): void {
    const names = existsSync(this.dir)
      ? readdirSync(this.dir).filter((name) => name.startsWith("catalog-"))
      : [];
    const paths = names.map((name) => join(this.dir, name));
    if (!paths.some((path) => (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) >= ifChangedSince))
      return;
    for (const path of paths) rmSync(path, { recursive: true, force: true });
  }

  noteAdded({ id, name, parent, startup }: TapeHeader): void {
    this.#note({ op: "add", id, name, ...(parent && { linked: true }), startup });
  }

  noteReplaced(header: TapeHeader): void {
    rmSync(this.cacheDir(header.id), { recursive: true, force: true });
    this.noteAdded(header);
  }

  noteChanged(id: string): void {
    this.#note({ op: "change", id });
  }

  noteShipped(id: string): void {
    this.#note({ op: "change", id, shipped: true });
  }

  /** Data added after a run ended, such as `tags` and `blame`. It is kept apart because a sealed tape never changes. */
  sidecar(id: string): JsonObject {
    return readJsonObject(this.#sidecarPath(id)) ?? {};
  }

  /** No other process changes the sidecar between its being read and written. */
  updateSidecar(id: string, update: SidecarUpdate, { waits = true } = {}): void {
    const write = () => {
      const held = this.sidecar(id);
      const fields = typeof update === "function" ? update(held) : update;
      writeJsonAtomically(this.#sidecarPath(id), { ...held, ...fields });
    };
    withLock(join(this.dir, "lock"), write, { waits });
    this.noteChanged(id);
  }

  removeSidecar(id: string): void {
    rmSync(this.#sidecarPath(id), { force: true });
  }

  #sidecarPath(id: string): string {
    return this.#pathIn("sidecars", id, ".json");
  }

  #pathIn(folder: string, id: string, extension: string): string {
    if (!isRunId(id)) throw new RetakeError("bad_input", `${JSON.stringify(id)} is not a run id`);
    return join(this.dir, folder, id + extension);
  }

  #note(entry: JournalEntry): void {
    appendToJournal(this.journalPath, entry);
  }
}

export function findUpward(name: string, from = process.cwd()): string | undefined {
  const path = join(from, name);
  if (existsSync(path)) return path;
  return dirname(from) === from ? undefined : findUpward(name, dirname(from));
}

/** `undefined` where the file is missing or holds anything else. */
export function readJsonObject(path: string): JsonObject | undefined {
  // The decoder drops a byte-order mark, which some editors add to a file that is kept in git.
  const value = existsSync(path) ? tryParseJson(new TextDecoder().decode(readFileSync(path))) : undefined;
  return isRecord(value) ? value : undefined;
}

export function writeJsonAtomically(path: string, value: unknown): void {
  writeFileAtomically(path, JSON.stringify(value), { isPrivate: true });
}
