import type { ConvergenceLimits, LoopLimits } from "./limits.ts";

export interface Repetition {
  /** `tool(key)`. */
  pattern: string;
  repetitions: number;
}

interface Executed {
  tool: string;
  key: string;
  resultHash: string;
}

/** Detects repeated calls to a tool with the same key and the same result. */
export class LoopDetector {
  readonly #limits: LoopLimits;
  readonly #signalled = new Set<string>();
  #recent: Executed[] = [];

  constructor(limits: LoopLimits) {
    this.#limits = limits;
  }

  record(executed: Executed): void {
    const pattern = patternOf(executed);
    const earlier = this.#recent.filter((entry) => patternOf(entry) === pattern);
    const isNew = earlier.every((entry) => entry.resultHash !== executed.resultHash);
    // A new result is progress, as when a poll finally succeeds.
    if (isNew && this.#signalled.delete(pattern)) {
      this.#recent = this.#recent.filter((entry) => !earlier.includes(entry));
    }
    this.#recent.push(executed);
    if (this.#recent.length > this.#limits.window) this.#recent.shift();
  }

  /** The worst repetition among past attempts, if it is bad enough to report or to stop for. */
  check(): Repetition | undefined {
    const worst = this.#worst();
    if (!worst || (worst.repetitions < this.#limits.warnAt && !this.mustStop(worst))) return undefined;
    this.#signalled.add(worst.pattern);
    return worst;
  }

  mustStop(worst = this.#worst()): boolean {
    return worst !== undefined && this.#limits.stopAt > 0 && worst.repetitions >= this.#limits.stopAt;
  }

  reset(): void {
    this.#recent = [];
    this.#signalled.clear();
  }

  #worst(): Repetition | undefined {
    const groups = new Map<string, Executed & { count: number }>();
    for (const entry of this.#recent) {
      const triple = `${entry.resultHash} ${patternOf(entry)}`;
      groups.set(triple, { ...entry, count: (groups.get(triple)?.count ?? 0) + 1 });
    }
    const [worst] = [...groups.values()].sort(
      (a, b) => b.count - a.count || compare(a.tool, b.tool) || compare(a.key, b.key),
    );
    return worst && { pattern: patternOf(worst), repetitions: worst.count };
  }
}

function patternOf({ tool, key }: Executed): string {
  return `${tool}(${key})`;
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

/** Detects consecutive runs whose final replies have nearly the same words. */
export class ConvergenceDetector {
  readonly #limits: ConvergenceLimits;
  #previous = new Set<string>();
  #inARow = 0;

  constructor(limits: ConvergenceLimits) {
    this.#limits = limits;
  }

  /** Takes a final reply, and returns whether the replies have converged. */
  record(text: string): boolean {
    if (text === "") return false;
    const words = new Set(text.toLowerCase().match(/[\p{L}\p{N}]+/gu));
    const common = [...words].filter((word) => this.#previous.has(word)).length;
    const similarity = common / (words.size + this.#previous.size - common);
    this.#inARow = similarity >= this.#limits.similarity ? this.#inARow + 1 : 1;
    this.#previous = words;
    return this.#inARow >= this.#limits.replies;
  }

  reset(): void {
    this.#previous = new Set();
    this.#inARow = 0;
  }
}
