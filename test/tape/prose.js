const cache = new Map();

/** Text that differs for each seed, and that compresses about as real text does. */
export function prose(seed, length) {
  const key = `${seed} ${length}`;
  if (!cache.has(key)) {
    let state = seed * 7919 + 17;
    let text = "";
    while (text.length < length) {
      state = (state * 48271) % 2147483647;
      text += `${(state % 50000).toString(36)} `;
    }
    cache.set(key, text.slice(0, length));
  }
  return cache.get(key);
}
