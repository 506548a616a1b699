import { MAX_CONVERSATIONS } from "../redaction/body-encoder.ts";

const MAX_CHARACTERS = 64_000_000;
const RETIRED_KEPT = 8;

/**
 * A cache with one item for the latest step of each recent conversation, in bounded memory. A step that a later one
 * has continued is retired. Only a few retired steps are kept, for retries and parallel calls, so they never evict
 * a conversation that is still in progress.
 */
export class Recent<Item> {
  readonly #current = new Map<number, { item: Item; characters: number }>();
  readonly #retired = new Map<number, Item>();
  #characters = 0;

  get(n: number): Item | undefined {
    return this.#current.get(n)?.item ?? this.#retired.get(n);
  }

  /** Newest first, without the retired. */
  current(): Item[] {
    return Array.from(this.#current.values(), ({ item }) => item).reverse();
  }

  add(n: number, item: Item, characters: number): void {
    this.#take(n);
    this.#current.set(n, { item, characters });
    this.#characters += characters;
    for (const oldest of this.#current.keys()) {
      const fits = this.#current.size <= MAX_CONVERSATIONS && this.#characters <= MAX_CHARACTERS;
      if (fits || oldest === n) break;
      this.#take(oldest);
    }
  }

  retire(n: number): void {
    const item = this.#take(n);
    if (item !== undefined) this.#retired.set(n, item);
    for (const oldest of this.#retired.keys()) {
      if (this.#retired.size <= RETIRED_KEPT) break;
      this.#retired.delete(oldest);
    }
  }

  #take(n: number): Item | undefined {
    const entry = this.#current.get(n);
    this.#current.delete(n);
    this.#characters -= entry?.characters ?? 0;
    return entry?.item;
  }
}
