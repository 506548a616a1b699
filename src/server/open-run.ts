import { setTimeout as sleep, setImmediate as yieldToRequests } from "node:timers/promises";
import packageJson from "../../package.json" with { type: "json" };
import type { ViewOptions } from "../analysis/options.ts";
import {
  lookUpStep,
  OUTLINE_VERSION,
  type PagedOutline,
  PagedOutlineBuilder,
  revisionOf,
} from "../analysis/paged-outline.ts";
import { RetakeError } from "../base/errors.ts";
import { Tape } from "../tape/tape.ts";
import type { Backend, RunState } from "./backend.ts";
import { GrowingSource } from "./growing-source.ts";
import { loadOutline, saveOutline } from "./outline-cache.ts";

/** A shorter tape is scanned too quickly to be worth a cache, or an answer before the scan is over. */
const LONG_FROM_BYTES = 1_000_000;
const SLICE_MS = 8;
/** A scan that takes longer shows what it has so far. */
const FIRST_ANSWER_MS = 200;
/** Building the outline anew takes at most this share of a scan. */
const PUBLISHING_SHARE = 0.1;
const LEAST_MS_BETWEEN_PUBLISHING = 400;

/**
 * One run, held open across requests. Its outline comes from the cache, or from a scan that runs in slices
 * between requests and, for a live run, goes on from where it stopped.
 */
export class OpenRun {
  readonly tape: Tape;
  readonly options: ViewOptions;
  state: RunState;
  outline: PagedOutline;
  /** The share of the tape that the outline covers. */
  progress = 0;
  isClosed = false;

  readonly #cacheDir: string | undefined;
  readonly #source: GrowingSource | undefined;
  #builder: PagedOutlineBuilder | undefined;
  #offset = 0;
  #scan: Promise<void> | undefined;
  #published = 0;

  constructor(
    backend: Backend,
    id: string,
    opening: Tape,
    state: RunState,
    linkedRuns: ViewOptions["linkedRuns"],
  ) {
    this.state = state;
    this.options = { prices: backend.prices, sidecar: state.sidecar, linkedRuns, lazyBlobs: true };
    this.#cacheDir = backend.cacheDir?.(id);
    this.#source = state.isLive ? new GrowingSource() : undefined;
    this.#source?.advance(opening, true);
    this.tape = this.#source ? new Tape(this.#source, opening.label) : opening;

    const cached = this.#cacheDir && loadOutline(this.#cacheDir, this.#identity(state), () => this.close());
    if (cached) {
      this.outline = cached;
      this.progress = 1;
    } else {
      this.#builder = new PagedOutlineBuilder(this.tape, this.options);
      this.outline = this.#builder.paged();
      this.#startScan();
    }
  }

  /** Differs whenever anything that a page shows of the run may. */
  get revision(): string {
    return revisionOf(JSON.stringify([this.state, this.#published]));
  }

  isCurrent(state: RunState): boolean {
    return !this.isClosed && this.#identity(state) === this.#identity(this.state);
  }

  get canGrow(): boolean {
    return !this.isClosed && this.state.isLive && this.#builder !== undefined;
  }

  grow(opening: Tape, state: RunState, linkedRuns: ViewOptions["linkedRuns"]): void {
    this.#source?.advance(opening, state.isLive);
    this.state = state;
    this.options.sidecar = state.sidecar;
    this.options.linkedRuns = linkedRuns;
    this.#startScan();
  }

  /** Resolves when the scan is over, or has had its moment. */
  async settled(): Promise<void> {
    if (!this.#scan) return;
    if (!this.isLong || this.progress === 1) await this.#scan;
    else if (this.#published === 0) await Promise.race([this.#scan, sleep(FIRST_ANSWER_MS + SLICE_MS)]);
  }

  /** Waits for the scan to pass the step's end, since reading ahead of it would hold up every other request. */
  async step(n: number) {
    while (this.#scan && (lookUpStep(this.outline, n)?.row.status ?? "open") === "open") {
      await Promise.race([this.#scan, sleep(FIRST_ANSWER_MS)]);
    }
    if (this.isClosed)
      throw new RetakeError("unavailable", "The run has just changed", { hint: "Try again." });
    return lookUpStep(this.outline, n);
  }

  close(): void {
    this.isClosed = true;
    this.tape.close();
  }

  get isLong(): boolean {
    return this.tape.bytes.size >= LONG_FROM_BYTES;
  }

  #identity({ version, isLive, sidecar }: RunState): string {
    return JSON.stringify([
      packageJson.version,
      OUTLINE_VERSION,
      version,
      isLive,
      sidecar.tags,
      sidecar.outcomes,
      this.options.prices,
    ]);
  }

  /** A scan under way reads on into whatever the tape gains meanwhile. */
  #startScan(): void {
    const builder = this.#builder;
    if (!builder || this.#scan) return;
    this.#scan = this.#readToEnd(builder).finally(() => {
      this.#scan = undefined;
    });
  }

  async #readToEnd(builder: PagedOutlineBuilder): Promise<void> {
    let publishAt = performance.now() + FIRST_ANSWER_MS;
    while (this.#readSlice(builder)) {
      if (this.isLong && performance.now() >= publishAt) {
        const before = performance.now();
        this.#publish(builder, this.#offset / this.tape.bytes.size);
        publishAt =
          before + Math.max(LEAST_MS_BETWEEN_PUBLISHING, (performance.now() - before) / PUBLISHING_SHARE);
      }
      await yieldToRequests();
      if (this.isClosed) return;
    }

    this.#publish(builder, 1);
    if (this.state.isLive) return;
    this.#builder = undefined;
    if (this.#cacheDir && this.isLong && !builder.damage) {
      saveOutline(this.#cacheDir, this.#identity(this.state), this.outline);
    }
  }

  /** Whether there is more to read. Whatever stops the scan is shown with the steps that came before it. */
  #readSlice(builder: PagedOutlineBuilder): boolean {
    const until = performance.now() + SLICE_MS;
    try {
      for (const { event, end } of builder.damage ? [] : this.tape.entries(this.#offset)) {
        builder.push(event);
        this.#offset = end;
        if (performance.now() >= until) return true;
      }
    } catch (error) {
      builder.damage = error as Error;
    }
    return false;
  }

  #publish(builder: PagedOutlineBuilder, progress: number): void {
    this.outline = builder.paged(this.state.isLive ? "running" : "interrupted");
    const { head } = this.outline;
    // The last step read so far is no place to open at: it moves.
    if (progress < 1 && head.summary.failedSteps === 0) head.opensAt = Math.min(1, head.lastStep);
    this.progress = progress;
    this.#published++;
  }
}
