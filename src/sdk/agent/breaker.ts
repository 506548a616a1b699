import type { LanguageModel } from "./language-model.ts";
import type { BreakerLimits } from "./limits.ts";
import { stopwatch } from "./time.ts";

export type BreakerState = "primary" | "fallback" | "recovering";

/** The primary model or one fallback. A model may be listed twice, so candidates are compared by identity. */
export interface Candidate {
  readonly model: LanguageModel;
  strikes: number;
}

/** Chooses between the primary model and the chain of fallbacks. docs/agent-loop.md has its table. */
export class Breaker {
  state: BreakerState = "primary";
  primary: Candidate;
  readonly chain: readonly Candidate[];
  readonly unavailable = new Set<LanguageModel>();
  readonly #limits: BreakerLimits;
  #successes = 0;
  #sinceOpened = () => 0;

  constructor(primary: LanguageModel, fallbacks: readonly LanguageModel[], limits: BreakerLimits) {
    this.primary = { model: primary, strikes: 0 };
    this.chain = fallbacks.map((model) => ({ model, strikes: 0 }));
    this.#limits = limits;
  }

  /** The candidate for a new turn, or `undefined` if the breaker is open and no fallback is usable. */
  route(): Candidate | undefined {
    if (this.state === "fallback" && this.#sinceOpened() >= this.#limits.cooldownMs) {
      this.state = "recovering";
      this.#successes = 0;
    }
    return this.state === "fallback" ? this.usableFallback() : this.primary;
  }

  usableFallback(): Candidate | undefined {
    return this.chain.find(
      ({ model, strikes }) => strikes < this.#limits.strikes && !this.unavailable.has(model),
    );
  }

  succeeded(candidate: Candidate): void {
    if (candidate !== this.primary) return;
    if (this.state === "primary" || ++this.#successes >= this.#limits.recoverAfter) this.reset();
  }

  /** Returns whether this failure tripped the breaker. */
  failed(candidate: Candidate, rateLimited: boolean): boolean {
    candidate.strikes += 1;
    // With nothing to fall back on, opening would only refuse calls that might succeed.
    if (candidate !== this.primary || this.chain.length === 0) return false;
    const trips = this.state === "primary" && candidate.strikes >= this.#limits.tripAfter;
    if (trips || (this.state === "recovering" && rateLimited)) {
      this.state = "fallback";
      this.#sinceOpened = stopwatch("cooldown");
    }
    return trips;
  }

  reset(): void {
    this.state = "primary";
    for (const candidate of [this.primary, ...this.chain]) candidate.strikes = 0;
  }
}
