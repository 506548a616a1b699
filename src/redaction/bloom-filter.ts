/** A set of fixed size, whose items are pairs of 32-bit numbers. `has` may be wrongly true, but never wrongly false. */
export class BloomFilter {
  readonly #words: Int32Array;
  readonly #mask: number;

  /** `bits` is a power of two. */
  constructor(bits: number) {
    this.#words = new Int32Array(bits / 32);
    this.#mask = bits - 1;
  }

  /** More `probes` make a wrong answer about this item less likely, and fill the filter sooner. */
  add(first: number, second: number, probes: number): void {
    for (let probe = 0; probe < probes; probe++) {
      const bit = this.#bitOf(first, second, probe);
      this.#words[bit >>> 5] = (this.#words[bit >>> 5] ?? 0) | (1 << bit);
    }
  }

  has(first: number, second: number, probes: number): boolean {
    for (let probe = 0; probe < probes; probe++) {
      const bit = this.#bitOf(first, second, probe);
      if (((this.#words[bit >>> 5] ?? 0) & (1 << bit)) === 0) return false;
    }
    return true;
  }

  #bitOf(first: number, second: number, probe: number): number {
    return mixed(mixed(first + Math.imul(probe, 0x9e3779b1)) ^ second) & this.#mask;
  }
}

/** Each bit of the result depends on many bits of `value`. */
export function mixed(value: number): number {
  const half = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const whole = Math.imul(half ^ (half >>> 13), 0xc2b2ae35);
  return whole ^ (whole >>> 16);
}
