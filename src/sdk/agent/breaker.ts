import type { LanguageModel } from "./language-model.ts";
import type { BreakerLimits } from "./options.ts";
import { stopwatch } from "./time.ts";

export type BreakerState = "primary" | "fallback" | "recovering";

/** A place in the chain. One model may hold several, so places are told apart by identity. */
export interface Route {
  readonly model: LanguageModel;
  strikes: number;
}

/** Chooses between the primary model and the chain of fallbacks. docs/agent-loop.md has its table. */
export class Breaker {
  state: BreakerState = "primary";
  primary: Route;
  readonly chain: readonly Route[];
  readonly unavailable = new Set<LanguageModel>();
  readonly #limits: BreakerLimits;
  #successes = 0;
  #sinceOpened = () => 0;

  constructor(primary: LanguageModel, fallbacks: readonly LanguageModel[], limits: BreakerLimits) {
    this.primary = { model: primary, strikes: 0 };
    this.chain = fallbacks.map((model) => ({ model, strikes: 0 }));
    this.#limits = limits;
  }

  /** Where a new turn goes, or `undefined` while the breaker is open and the chain is used up. */
  route(): Route | undefined {
    if (this.state === "fallback" && this.#sinceOpened() >= this.#limits.cooldownMs) {
      this.state = "recovering";
      this.#successes = 0;
    }
    return this.state === "fallback" ? this.usableFallback() : this.primary;
  }

  usableFallback(): Route | undefined {
    return this.chain.find(
      ({ model, strikes }) => strikes < this.#limits.strikes && !this.unavailable.has(model),
    );
  }

  succeeded(route: Route): void {
    if (route !== this.primary) return;
    if (this.state === "primary" || ++this.#successes >= this.#limits.recoverAfter) this.reset();
  }

  /** Returns whether this failure tripped the breaker. */
  failed(route: Route, rateLimited: boolean): boolean {
    route.strikes += 1;
    // With nothing to fall back on, opening would only refuse calls that might succeed.
    if (route !== this.primary || this.chain.length === 0) return false;
    const trips = this.state === "primary" && route.strikes >= this.#limits.tripAfter;
    if (trips || (this.state === "recovering" && rateLimited)) {
      this.state = "fallback";
      this.#sinceOpened = stopwatch("cooldown");
    }
    return trips;
  }

  reset(): void {
    this.state = "primary";
    for (const route of [this.primary, ...this.chain]) route.strikes = 0;
  }
}
