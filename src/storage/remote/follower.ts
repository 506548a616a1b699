import { type Stats, statSync } from "node:fs";
import pLimit from "p-limit";
import { attempt } from "../../base/attempt.ts";
import { RetakeError } from "../../base/errors.ts";
import type { TapeHeader } from "../../tape/events.ts";
import { isPulledPart } from "../copies.ts";
import { tryReadHeader } from "../find-run.ts";
import { FolderRunStore } from "../folder-run-store.ts";
import { journalSize, readJournal } from "../journal.ts";
import { linkedRuns } from "../linked-runs.ts";
import { hostName } from "../liveness.ts";
import { pushRun } from "../push.ts";
import { HEARTBEAT_MS, type RunStore, type TapeStat } from "../run-store.ts";
import type { Store } from "../store.ts";
import { isUnavailable } from "../unavailable.ts";
import { isErased, ServerError } from "./client.ts";
import { RunQueue } from "./run-queue.ts";

const PUSHES_AT_ONCE = 16;
/** How many runs a round takes on, and how many ids of others wait in memory. */
const RUNS_PER_ROUND = 200;
const QUEUED_IN_MEMORY = 1000;
/** The most runs that are remembered while they have no tape, or one that nothing writes to. */
const MAX_DORMANT = 10_000;
const MAX_STARTUPS = 1000;
/** A run is given up after the server has failed on it in this many rounds in which it took others. */
const MAX_STRIKES = 3;
/** How many shipped runs a temporary store keeps, for a program that goes on to read one. */
const KEPT_IF_TEMPORARY = 20;

interface Followed {
  /** The runs that must be on the server before this one. */
  startup: string[];
  /** False for a start-up run that a request names, and that may have been recorded elsewhere. */
  isOwn: boolean;
  remote?: TapeStat | undefined;
  /** The file's size and modification time at the last push. */
  stamp?: string | undefined;
  /** The file that was pushed. Scrubbing or finishing a tape replaces it, and may change what was pushed. */
  identity?: string;
  pushedAt: number;
  strikes: number;
}

export interface Round {
  /** Why the server took less than it was offered. What it lacks is offered again. */
  outage?: unknown;
  /** Why a run was given up. */
  loss?: unknown;
  hasSent: boolean;
  /** More runs were waiting than one round takes. */
  isBehind: boolean;
}

interface Attempts {
  round: Round;
  failed: [id: string, error: unknown][];
  onPiece(): void;
}

/**
 * Keeps another store up to date with some of a folder's runs, the runs that they start, and the start-up runs that
 * they name. A round's work depends on how many runs are open, and not on how many there have been.
 */
export class Follower {
  readonly #folder: Store;
  readonly #from: FolderRunStore;
  readonly #to: RunStore;
  readonly #runs = new Map<string, Followed>();
  readonly #queue: RunQueue;
  /** The journal says when one of these has a tape to push. Oldest first. */
  readonly #dormant = new Set<string>();
  readonly #startups = new Map<string, { family: string[]; checkedAt: number }>();
  /** The start-up runs that requests have named since they were last checked. */
  readonly #named = new Set<string>();
  /** The latest shipped runs of a temporary store. */
  readonly #shipped: string[] | undefined;
  #journalEnd: number;
  #loss: unknown;

  /** `journalFrom` is the journal's size before the first run that will be followed started another. */
  constructor(folder: Store, to: RunStore, journalFrom: number, { isTemporary = false } = {}) {
    this.#folder = folder;
    this.#from = new FolderRunStore(folder);
    this.#to = to;
    this.#queue = new RunQueue(folder, QUEUED_IN_MEMORY);
    this.#journalEnd = journalFrom;
    this.#shipped = isTemporary ? [] : undefined;
  }

  follow(id: string): void {
    const run = this.#runs.get(id);
    if (run) run.isOwn = true;
    else if (!this.#folder.has(id)) this.#setAside(id);
    else {
      this.#dormant.delete(id);
      try {
        this.#queue.add(id);
      } catch (error) {
        this.#loss = error;
      }
    }
  }

  /** Pushes what is new of the open runs, and the next runs in the queue. */
  async push(onPiece: () => void): Promise<Round> {
    this.#readJournal();
    this.#takeFromQueue();
    const round: Round = { hasSent: false, isBehind: this.#queue.size > 0, loss: this.#loss };
    this.#loss = undefined;

    const attempts: Attempts = { round, failed: [], onPiece };
    const isRequest = ([, run]: [string, Followed]) => run.startup.length > 0;
    await this.#pushEach(
      [...this.#runs].filter((entry) => !isRequest(entry)),
      attempts,
    );
    const isUnsent = (id: string) => this.#runs.has(id) && !this.#runs.get(id)?.remote;
    const requests = [...this.#runs].filter(isRequest);
    const isHeldUp = ([, run]: [string, Followed]) =>
      attempts.failed.length > 0 && run.startup.some(isUnsent);
    await this.#pushEach(
      requests.filter((entry) => !isHeldUp(entry)),
      attempts,
    );

    for (const [id, error] of attempts.failed) this.#noteFailure(id, error, round);
    return round;
  }

  /** Stops once the server has failed on as many runs as are pushed at once. */
  async #pushEach(runs: [string, Followed][], { round, failed, onPiece }: Attempts): Promise<void> {
    await pLimit(PUSHES_AT_ONCE).map(runs, async ([id, run]) => {
      if (failed.length >= PUSHES_AT_ONCE || failed.some(([, error]) => isUnavailable(error))) return;
      try {
        if (await this.#pushOne(id, run, onPiece)) round.hasSent = true;
      } catch (error) {
        if (mayPass(error)) failed.push([id, error]);
        else {
          this.#runs.delete(id);
          // A run may be removed at any time, as one that was not sampled is.
          if (this.#folder.has(id) && run.isOwn && !isErased(error)) round.loss ??= error;
        }
      }
    });
  }

  #noteFailure(id: string, error: unknown, round: Round): void {
    const run = this.#runs.get(id);
    if (!run) return;
    // It goes to the back, so that runs on which the server always fails cannot hold up the others.
    this.#runs.delete(id);
    if (round.hasSent && !isUnavailable(error) && ++run.strikes >= MAX_STRIKES) round.loss ??= error;
    else {
      this.#runs.set(id, run);
      round.outage ??= error;
    }
  }

  /** Returns whether there was anything to push. */
  async #pushOne(id: string, run: Followed, onPiece: () => void): Promise<boolean> {
    const file = this.#fileOf(id);
    if (!file?.size) {
      this.#setAside(id);
      return false;
    }
    const stamp = `${file.size}:${file.mtimeMs}`;
    if (stamp === run.stamp && Date.now() - run.pushedAt < HEARTBEAT_MS) return false;

    // A credential may have been removed from the part that was already pushed.
    const known = identityOf(file) === run.identity ? run.remote : undefined;
    const isNew = run.isOwn && run.stamp === undefined && !this.#startups.has(id);
    const options = { last: isNew ? null : known, force: run.isOwn || run.remote !== undefined, onPiece };
    // If this push fails, the next one asks the server what it holds.
    run.stamp = "";
    const { stat: remote } = await pushRun(this.#from, this.#to, id, options);
    Object.assign(run, { remote, stamp, identity: identityOf(file), pushedAt: Date.now(), strikes: 0 });
    if (remote.stage === "live") return true;

    // The run may have started another run during this push.
    this.#readJournal();
    const now = this.#fileOf(id);
    if (now && (identityOf(now) !== identityOf(file) || now.size !== file.size))
      return (await this.#pushOne(id, run, onPiece)) || true;
    // A controller finishes the tape of a process that has stopped.
    if (remote.stage === "stopped" && run.isOwn) this.#setAside(id);
    else this.#finish(id, run);
    return true;
  }

  #finish(id: string, { startup }: Followed): void {
    this.#runs.delete(id);
    // If this process is killed, its controller sends the requests that lack this note.
    if (startup.length > 0) attempt(() => this.#folder.noteShipped(id));
    if (!this.#shipped || this.#startups.has(id)) return;
    this.#shipped.push(id);
    for (const old of this.#shipped.splice(0, this.#shipped.length - KEPT_IF_TEMPORARY))
      if (!this.#startups.has(old)) this.#folder.remove(old);
  }

  #setAside(id: string): void {
    this.#runs.delete(id);
    this.#dormant.add(id);
    dropOldest(this.#dormant, MAX_DORMANT);
  }

  #takeFromQueue(): void {
    // A run that has ended stays here until the server has all of it.
    const unsent = [...this.#runs.values()].filter((run) => !run.remote).length;
    for (let room = RUNS_PER_ROUND - unsent; room > 0; room--) {
      const id = this.#queue.take();
      if (id === undefined) break;
      for (const named of this.#start(id, true).startup) this.#named.add(named);
    }
    for (const id of this.#named) this.#followStartup(id);
  }

  #start(id: string, isOwn: boolean): Followed {
    const startup = tryReadHeader(this.#folder, id)?.startup ?? [];
    const run = this.#runs.get(id) ?? { startup, isOwn, pushedAt: 0, strikes: 0 };
    run.isOwn ||= isOwn;
    this.#runs.set(id, run);
    return run;
  }

  /** One that has ended is checked now and then, since the server removes it with the last request that it holds. */
  #followStartup(id: string): void {
    const known = this.#startups.get(id);
    if (known && Date.now() - known.checkedAt < HEARTBEAT_MS) return;
    this.#named.delete(id);
    if (!this.#folder.has(id)) return;
    const family = known?.family ?? [id, ...linkedRuns(this.#folder, id).map((header) => header.id)];
    this.#startups.set(id, { family, checkedAt: Date.now() });
    dropOldest(this.#startups, MAX_STARTUPS);
    for (const member of family) {
      if (this.#folder.has(member) && !isPulledPart(this.#folder, member)) this.#start(member, false);
    }
  }

  #readJournal(): void {
    const { journalPath } = this.#folder;
    // The journal is shorter where the store was wiped.
    const from = journalSize(journalPath) < this.#journalEnd ? 0 : this.#journalEnd;
    const { entries, end } = readJournal(journalPath, from);
    this.#journalEnd = end;
    for (const entry of entries) {
      const { id } = entry;
      const run = this.#runs.get(id);
      if (entry.op === "change" && entry.shipped) continue;
      if (entry.op === "remove") this.#dormant.delete(id);
      // The sidecar may have changed.
      else if (run) run.pushedAt = 0;
      else if (this.#dormant.has(id) || (entry.op === "add" && entry.linked && this.#isStartedByOwn(id)))
        this.follow(id);
    }
  }

  /** A run that still waits in the queue is known by its process, which is this one. */
  #isStartedByOwn(id: string): boolean {
    const seen = new Set<string>();
    for (let header = tryReadHeader(this.#folder, id); header && !seen.has(header.id); ) {
      seen.add(header.id);
      // A launcher's child may have become the run since it was added.
      const parent = (header.parent ?? header.launchedBy)?.run;
      if (parent === undefined) return isOfThisProcess(header);
      if (this.#runs.has(parent) || this.#dormant.has(parent) || this.#queue.holds(parent)) return true;
      header = tryReadHeader(this.#folder, parent);
    }
    return false;
  }

  #fileOf(id: string): Stats | undefined {
    return statSync(this.#folder.tapePath(id), { throwIfNoEntry: false });
  }
}

/** Whether the fault is the server's or the key's, and not this run's. */
function mayPass(error: unknown): boolean {
  if (error instanceof ServerError && error.status === 413) return false;
  if (error instanceof ServerError && error.status >= 500) return true;
  return error instanceof RetakeError && (error.code === "unavailable" || error.code === "bad_usage");
}

function isOfThisProcess({ process: writer }: TapeHeader): boolean {
  return writer?.pid === process.pid && writer.host === hostName();
}

function dropOldest(items: Set<string> | Map<string, unknown>, limit: number): void {
  for (const id of items.keys()) {
    if (items.size <= limit) return;
    items.delete(id);
  }
}

/** A file system gives the number of a replaced file to the next new one. */
function identityOf({ ino, birthtimeMs }: Stats): string {
  return `${ino}:${birthtimeMs}`;
}
