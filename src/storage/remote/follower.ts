import { type Stats, statSync } from "node:fs";
import pLimit from "p-limit";
import { tryReadHeader } from "../find-run.ts";
import { FolderRunStore } from "../folder-run-store.ts";
import { readJournal } from "../journal.ts";
import { pushRun } from "../push.ts";
import { HEARTBEAT_MS, type RunStore, type TapeStat } from "../run-store.ts";
import type { Store } from "../store.ts";
import { isUnavailable } from "../unavailable.ts";

const PUSHES_AT_ONCE = 4;
/** A run whose tape has not appeared by then was never started, or has been removed. */
const FORGET_AFTER_MS = 24 * 3600_000;

interface Followed {
  remote?: TapeStat | undefined;
  /** The file's size and modification time at the last push. */
  stamp?: string;
  /** The file that was pushed. Scrubbing or finishing a tape replaces it, and may change what was pushed. */
  identity?: string;
  pushedAt: number;
}

/** Keeps another store up to date with some of a folder's runs, and with the runs that they start. */
export class Follower {
  readonly #from: FolderRunStore;
  readonly #to: RunStore;
  readonly #runs = new Map<string, Followed>();
  #journalEnd: number;

  /** `journalFrom` is the journal's size before the first run that will be followed began. */
  constructor(folder: Store, to: RunStore, journalFrom: number) {
    this.#from = new FolderRunStore(folder);
    this.#to = to;
    this.#journalEnd = journalFrom;
  }

  follow(id: string): void {
    if (!this.#runs.has(id)) this.#runs.set(id, { pushedAt: Date.now() });
  }

  /** Pushes what is new, unless the server is down, and throws the first failure. A run that it refuses is dropped. */
  async push(onPiece: () => void): Promise<void> {
    this.#followLinked();
    const limit = pLimit(PUSHES_AT_ONCE);
    const failures: unknown[] = [];
    await limit.map([...this.#runs], async ([id, run]) => {
      if (failures.some(isUnavailable)) return;
      await this.#pushOne(id, run, onPiece).catch((error) => failures.push(error));
    });
    if (failures.length > 0) throw failures[0];
  }

  async #pushOne(id: string, run: Followed, onPiece: () => void): Promise<void> {
    const file = statSync(this.#from.folder.tapePath(id), { throwIfNoEntry: false });
    const idleMs = Date.now() - run.pushedAt;
    if (!file?.size) {
      if (run.remote || idleMs > FORGET_AFTER_MS) this.#runs.delete(id);
      return;
    }
    const stamp = `${file.size}:${file.mtimeMs}`;
    if (stamp === run.stamp && (idleMs < HEARTBEAT_MS || run.remote?.stage !== "live")) return;
    try {
      // A credential may have been removed from the part that was already pushed.
      const last = identityOf(file) === run.identity ? run.remote : undefined;
      const resume = { last, force: run.remote !== undefined };
      const { stat: remote } = await pushRun(this.#from, this.#to, id, { ...resume, onPiece });
      Object.assign(run, { remote, stamp, identity: identityOf(file), pushedAt: Date.now() });
      if (remote.stage !== "sealed") return;
      const now = statSync(this.#from.folder.tapePath(id), { throwIfNoEntry: false });
      if (now && identityOf(now) !== identityOf(file)) return await this.#pushOne(id, run, onPiece);
      // The run may have started another run during this push.
      this.#followLinked();
      this.#runs.delete(id);
    } catch (error) {
      if (!isUnavailable(error)) this.#runs.delete(id);
      throw error;
    }
  }

  #followLinked(): void {
    const { entries, end } = readJournal(this.#from.folder.journalPath, this.#journalEnd);
    this.#journalEnd = end;
    for (const entry of entries) {
      const header = entry.op === "add" && entry.linked && tryReadHeader(this.#from.folder, entry.id);
      // A launcher's child may have become the run since it was added.
      const parent = header && (header.parent ?? header.launchedBy);
      if (parent && this.#runs.has(parent.run)) this.follow(entry.id);
    }
  }
}

/** A file system gives the number of a replaced file to the next new one. */
function identityOf({ ino, birthtimeMs }: Stats): string {
  return `${ino}:${birthtimeMs}`;
}
