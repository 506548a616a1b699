import { setTimeout as sleep, setImmediate as yieldToRequests } from "node:timers/promises";
import packageJson from "../../../package.json" with { type: "json" };
import type { ViewOptions } from "../../analysis/options.ts";
import {
  lookUpStep,
  OUTLINE_VERSION,
  type PagedOutline,
  PagedOutlineBuilder,
  revisionOf,
} from "../../analysis/paged-outline.ts";
import { RetakeError } from "../../base/errors.ts";
import type { RunState } from "../../storage/run-store.ts";
import { Tape } from "../../tape/tape.ts";
import { GrowingSource } from "./growing-source.ts";
import { loadOutline, saveOutline } from "./outline-cache.ts";

/** A shorter tape is scanned so quickly that it needs no cache and no partial answer. */
const LONG_FROM_BYTES = 1_000_000;
const SLICE_MS = 8;
/** After this long, a request gets the outline of the part that has been scanned. */
const FIRST_ANSWER_MS = 200;
/** The largest share of a scan's time that is spent on rebuilding partial outlines. */
const PUBLISHING_SHARE = 0.1;
const MIN_MS_BETWEEN_PUBLISHING = 400;

/** A run as the store had it at one moment. The `OpenRun` that takes it closes its tape. */
interface Snapshot {
  tape: Tape;
  state: RunState;
  linkedRuns: ViewOptions["linkedRuns"];
}

interface OpenRunOptions {
  prices: ViewOptions["prices"];
  cacheDir: string | undefined;
}

/**
 * One run, held open across requests. Its outline comes from the cache, or from a scan that runs in slices
 * between requests and, for a live run, resumes where it stopped.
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

  constructor({ tape, state, linkedRuns }: Snapshot, { prices, cacheDir }: OpenRunOptions) {
    this.state = state;
    this.options = {
      prices,
      sidecar: state.sidecar,
      linkedRuns,
      isWriterAlive: () => this.#isLive,
      lazyBlobs: true,
    };
    this.#cacheDir = cacheDir;
    this.#source = state.stage === "live" ? new GrowingSource() : undefined;
    this.#source?.advance(tape, true);
    this.tape = this.#source ? new Tape(this.#source, tape.label) : tape;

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

  /** Changes whenever any view of the run may have changed. */
  get revision(): string {
    return revisionOf(JSON.stringify([this.state, this.#published]));
  }

  isCurrent(state: RunState): boolean {
    return !this.isClosed && this.#identity(state) === this.#identity(this.state);
  }

  canGrowTo({ tape }: Snapshot): boolean {
    const isGrowing = !this.isClosed && this.#isLive && this.#builder !== undefined;
    return isGrowing && this.#source?.isContinuedBy(tape) === true;
  }

  grow({ tape, state, linkedRuns }: Snapshot): void {
    this.#source?.advance(tape, state.stage === "live");
    this.state = state;
    this.options.sidecar = state.sidecar;
    this.options.linkedRuns = linkedRuns;
    this.#startScan();
  }

  /** Waits for the scan, or about 200 ms on a long tape. */
  async waitForScan(): Promise<void> {
    if (!this.#scan) return;
    if (!this.isLong || this.progress === 1) await this.#scan;
    else if (this.#published === 0) await Promise.race([this.#scan, sleep(FIRST_ANSWER_MS + SLICE_MS)]);
  }

  /** Waits until the scan has passed the step's end, because reading ahead synchronously would block other requests. */
  async step(n: number) {
    while (this.#scan && (lookUpStep(this.outline, n)?.row.status ?? "open") === "open") {
      await Promise.race([this.#scan, sleep(FIRST_ANSWER_MS)]);
    }
    if (this.isClosed)
      throw new RetakeError("unavailable", "The run changed while it was being read", { hint: "Try again." });
    return lookUpStep(this.outline, n);
  }

  close(): void {
    this.isClosed = true;
    this.tape.close();
  }

  get isLong(): boolean {
    return this.tape.bytes.size >= LONG_FROM_BYTES;
  }

  get #isLive(): boolean {
    return this.state.stage === "live";
  }

  /** Covers everything that the outline is computed from. */
  #identity({ version, stage, sidecar }: RunState): string {
    return JSON.stringify([
      packageJson.version,
      OUTLINE_VERSION,
      version,
      stage,
      sidecar.tags,
      sidecar.removedTags,
      sidecar.scores,
      sidecar.outcomes,
      this.options.prices,
    ]);
  }

  /** A scan that is already running also reads what is appended meanwhile. */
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
          before + Math.max(MIN_MS_BETWEEN_PUBLISHING, (performance.now() - before) / PUBLISHING_SHARE);
      }
      await yieldToRequests();
      if (this.isClosed) return;
    }

    this.#publish(builder, 1);
    if (this.#isLive) return;
    this.#builder = undefined;
    if (this.#cacheDir && this.isLong && !builder.damage) {
      saveOutline(this.#cacheDir, this.#identity(this.state), this.outline);
    }
  }

  /** Returns whether there is more to read. An error ends the scan, and is shown with the steps before it. */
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
    this.outline = builder.paged();
    const { head } = this.outline;
    // The last step keeps changing during the scan, so a page opens at the first one.
    if (progress < 1 && head.summary.failedSteps === 0) head.opensAt = Math.min(1, head.lastStep);
    this.progress = progress;
    this.#published++;
  }
}
