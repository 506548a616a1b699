/** A token bucket for each valid access key, which holds one second's worth of requests. */
export class RateLimit {
  readonly #perSecond: number;
  readonly #buckets = new Map<string, { tokens: number; at: number }>();

  constructor(perSecond: number) {
    this.#perSecond = perSecond;
  }

  /** Counts a request and returns 0, or returns how many whole seconds to wait. */
  take(key: string): number {
    const now = performance.now() / 1000;
    const capacity = Math.max(1, this.#perSecond);
    const { tokens: left = capacity, at = now } = this.#buckets.get(key) ?? {};
    const tokens = Math.min(capacity, left + (now - at) * this.#perSecond);
    if (tokens < 1) return Math.ceil((1 - tokens) / this.#perSecond);
    this.#buckets.set(key, { tokens: tokens - 1, at: now });
    return 0;
  }
}
