import { statSync } from "node:fs";
import { RetakeError } from "../../base/errors.ts";
import { tryReadHeader } from "../find-run.ts";
import { readJournal } from "../journal.ts";
import type { Store } from "../store.ts";
import { type Archive, HEARTBEAT_MS, type RemoteTape } from "./protocol.ts";
import { pushTape } from "./push.ts";

const PUSHES_AT_ONCE = 4;
/** A run whose tape has not appeared by then was never started, or has been removed. */
const FORGET_AFTER_MS = 24 * 3600_000;

interface Followed {
  remote?: RemoteTape | undefined;
  /** The tape's size and time at the last push, and when that was. */
  stamp?: string;
  pushedAt: number;
}

/** Keeps a server up to date with some of a store's runs, and with those that they start. */
export class Follower {
  readonly #store: Store;
  readonly #archive: Archive;
  readonly #runs = new Map<string, Followed>();
  #journalEnd: number;

  /** `journalFrom` is the journal's size before the first run that will be followed began. */
  constructor(store: Store, archive: Archive, journalFrom: number) {
    this.#store = store;
    this.#archive = archive;
    this.#journalEnd = journalFrom;
  }

  follow(id: string): void {
    if (!this.#runs.has(id)) this.#runs.set(id, { pushedAt: Date.now() });
  }

  /** Sends what is new. Throws at the first failure. A run that failed for good is then no longer followed. */
  async push(onPiece: () => void): Promise<void> {
    this.#followLinked();
    const waiting = [...this.#runs];
    const work = async () => {
      for (let next = waiting.shift(); next; next = waiting.shift()) await this.#pushOne(...next, onPiece);
    };
    const results = await Promise.allSettled(Array.from({ length: PUSHES_AT_ONCE }, work));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  async #pushOne(id: string, run: Followed, onPiece: () => void): Promise<void> {
    const stat = statSync(this.#store.tapePath(id), { throwIfNoEntry: false });
    const idleMs = Date.now() - run.pushedAt;
    if (!stat?.size) {
      if (run.remote || idleMs > FORGET_AFTER_MS) this.#runs.delete(id);
      return;
    }
    const stamp = `${stat.size}:${stat.mtimeMs}`;
    if (stamp === run.stamp && (idleMs < HEARTBEAT_MS || run.remote?.stage !== "live")) return;
    try {
      const { remote } = await pushTape(this.#store, id, this.#archive, { last: run.remote, onPiece });
      Object.assign(run, { remote, stamp, pushedAt: Date.now() });
      if (remote.stage !== "sealed") return;
      // It may have started another while its own tape was on the way.
      this.#followLinked();
      this.#runs.delete(id);
    } catch (error) {
      if (!(error instanceof RetakeError && error.code === "unavailable")) this.#runs.delete(id);
      throw error;
    }
  }

  #followLinked(): void {
    const { entries, end } = readJournal(this.#store.journalPath, this.#journalEnd);
    this.#journalEnd = end;
    for (const entry of entries) {
      const parent =
        entry.op === "add" && entry.linked ? tryReadHeader(this.#store, entry.id)?.parent : undefined;
      if (parent && this.#runs.has(parent.run)) this.follow(entry.id);
    }
  }
}
