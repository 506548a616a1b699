import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import type { ViewOptions } from "../../analysis/options.ts";
import { RetakeError } from "../../base/errors.ts";
import type { RunState, RunStore } from "../../storage/run-store.ts";
import type { Tape } from "../../tape/tape.ts";
import { OpenRun } from "./open-run.ts";
import type { RunOnDisk } from "./run-on-disk.ts";

const MAX_OPEN = 24;
const CLOSE_AFTER_IDLE_MS = 120_000;

interface Slot {
  run: OpenRun | undefined;
  /** Requests for one run update it one at a time, so that it is opened once. */
  lock: LimitFunction;
}

/** The recently used runs, kept open between requests. Each method throws `unknown_run` where there is no such run. */
export class OpenRuns {
  readonly #store: RunStore;
  readonly #prices: ViewOptions["prices"];
  readonly #slots = new LRUCache<string, Slot>({
    max: MAX_OPEN,
    ttl: CLOSE_AFTER_IDLE_MS,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: (slot) => void slot.lock(() => slot.run?.close()),
  });

  constructor(store: RunStore, prices: ViewOptions["prices"]) {
    this.#store = store;
    this.#prices = prices;
  }

  async stateOf(id: string): Promise<RunState> {
    return (await this.#store.state(id)) ?? this.#unknown(id);
  }

  /** Opens the tape separately, for a caller that reads all of it. The caller closes it. */
  async openTape(id: string): Promise<Tape> {
    return (await this.#store.open(id)) ?? this.#unknown(id);
  }

  async onDisk(id: string): Promise<RunOnDisk> {
    const { tape, state, isLong } = await this.get(id);
    const path = (await this.#store.localPath(id)) ?? this.#unknown(id);
    return { path, label: tape.label, state, prices: this.#prices, isLong };
  }

  /** The run as it is now. The outline of a long tape may cover only a part of it so far. */
  async get(id: string): Promise<OpenRun> {
    // Checked first, so that requests for unknown ids cannot evict real runs.
    if (!this.#slots.has(id)) await this.stateOf(id);
    const slot = this.#slots.get(id) ?? { run: undefined, lock: pLimit(1) };
    this.#slots.set(id, slot);
    const run = await slot.lock(() => this.#update(id, slot));
    await run.waitForScan();
    return run;
  }

  closeAll(): void {
    this.#slots.clear();
  }

  async #update(id: string, slot: Slot): Promise<OpenRun> {
    const state = await this.stateOf(id);
    if (slot.run?.isCurrent(state)) {
      slot.run.state = state;
      return slot.run;
    }
    const snapshot = { state, linkedRuns: await this.#store.linkedRuns(id), tape: await this.openTape(id) };
    if (slot.run?.canGrowTo(snapshot)) {
      slot.run.grow(snapshot);
    } else {
      slot.run?.close();
      slot.run = new OpenRun(snapshot, { prices: this.#prices, cacheDir: this.#store.cacheDir?.(id) });
    }
    return slot.run;
  }

  #unknown(id: string): never {
    this.#slots.delete(id);
    throw new RetakeError("unknown_run", `There is no run "${id}"`, {
      hint: "It may have been removed, or belong to another store.",
    });
  }
}
