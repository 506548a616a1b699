import { RetakeError } from "../base/errors.ts";
import { isRunId } from "../base/ids.ts";
import { Turns } from "../storage/catalog/turns.ts";
import type { Tape } from "../tape/tape.ts";
import type { Backend, RunState } from "./backend.ts";
import { OpenRun } from "./open-run.ts";
import { perBackend } from "./per-backend.ts";
import type { RunOnDisk } from "./run-on-disk.ts";

const MAX_OPEN = 24;
const CLOSE_AFTER_IDLE_MS = 120_000;

interface Slot {
  run: OpenRun | undefined;
  /** Requests for one run take turns, so that it is opened once. */
  turns: Turns;
  idle: NodeJS.Timeout;
}

export const runsOf = perBackend((backend) => new OpenRuns(backend));

/** The runs that were asked for lately. */
class OpenRuns {
  readonly #backend: Backend;
  readonly #slots = new Map<string, Slot>();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  async stateOf(id: string): Promise<RunState> {
    return (isRunId(id) && (await this.#backend.state(id))) || this.#unknown(id);
  }

  /** A tape of the caller's own, to close when done. */
  async openTape(id: string): Promise<Tape> {
    return (isRunId(id) && (await this.#backend.open(id))) || this.#unknown(id);
  }

  async onDisk(id: string): Promise<RunOnDisk> {
    const { tape, state, isLong } = await this.get(id);
    const path = (await this.#backend.pathOf(id)) ?? this.#unknown(id);
    return { path, label: tape.label, state, prices: this.#backend.prices, isLong };
  }

  /** The run as it is now, or as far as it has been read. */
  async get(id: string): Promise<OpenRun> {
    if (!this.#slots.has(id)) await this.stateOf(id);
    const slot = this.#use(id);
    const run = await slot.turns.take(() => this.#update(id, slot));
    await run.settled();
    return run;
  }

  async revisionOf(id: string): Promise<string> {
    return (await this.get(id)).revision;
  }

  closeAll(): void {
    for (const id of this.#slots.keys()) this.#close(id);
  }

  async #update(id: string, slot: Slot): Promise<OpenRun> {
    const state = await this.stateOf(id);
    if (slot.run?.isCurrent(state)) {
      slot.run.state = state;
      return slot.run;
    }
    const linkedRuns = await this.#backend.linkedRuns(id);
    const opening = await this.openTape(id);
    if (slot.run?.canGrow) {
      slot.run.grow(opening, state, linkedRuns);
    } else {
      slot.run?.close();
      slot.run = new OpenRun(this.#backend, id, opening, state, linkedRuns);
    }
    return slot.run;
  }

  #use(id: string): Slot {
    const slot = this.#slots.get(id) ?? {
      run: undefined,
      turns: new Turns(),
      idle: setTimeout(() => this.#close(id), CLOSE_AFTER_IDLE_MS).unref(),
    };
    slot.idle.refresh();
    this.#slots.delete(id);
    this.#slots.set(id, slot);
    for (const oldest of [...this.#slots.keys()].slice(0, -MAX_OPEN)) this.#close(oldest);
    return slot;
  }

  #close(id: string): void {
    const slot = this.#slots.get(id);
    this.#slots.delete(id);
    clearTimeout(slot?.idle);
    void slot?.turns.take(() => slot.run?.close());
  }

  #unknown(id: string): never {
    this.#close(id);
    throw new RetakeError("unknown_run", `There is no run "${id}"`, {
      hint: "It may have been removed, or belong to another store.",
    });
  }
}
