export interface Footprint {
  safe: boolean;
  key?: string;
}

/**
 * Groups calls into waves that run one after another. An unsafe call runs alone, and no later call starts
 * before it. A safe call joins the earliest wave since the last unsafe call that does not hold its key.
 */
export function planWaves<Item>(items: readonly Item[], footprint: (item: Item) => Footprint): Item[][] {
  const waves: Item[][] = [];
  let joinable: { items: Item[]; keys: Set<string> }[] = [];
  for (const item of items) {
    const { safe, key } = footprint(item);
    if (!safe) {
      waves.push([item]);
      joinable = [];
      continue;
    }
    let wave = joinable.find(({ keys }) => key === undefined || !keys.has(key));
    if (!wave) {
      wave = { items: [], keys: new Set() };
      joinable.push(wave);
      waves.push(wave.items);
    }
    wave.items.push(item);
    if (key !== undefined) wave.keys.add(key);
  }
  return waves;
}

/** Runs the whole wave, `limit` at a time, and only then throws its first error in call order. */
export async function runWave<Item>(
  wave: readonly Item[],
  limit: number,
  run: (item: Item) => Promise<void>,
): Promise<void> {
  const waiting = wave.entries();
  const errors = new Map<number, unknown>();
  async function work(): Promise<void> {
    for (const [index, item] of waiting) await run(item).catch((error) => errors.set(index, error));
  }
  await Promise.all(wave.slice(0, limit).map(work));
  if (errors.size > 0) throw errors.get(Math.min(...errors.keys()));
}
