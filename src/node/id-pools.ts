import { randomFillSync } from "node:crypto";
import { shared } from "../base/shared.ts";
import { unobserved } from "./scope.ts";

/**
 * nanoid reads the random bytes of 128 ids at once, and a tape holds that read. In a server, the later ids may be other
 * users' session tokens. So the pool gets new bytes before another request draws from it, as nanoid itself may do.
 */
export const idPools = shared("id-pools", () => ({
  recorded: new Set<Uint8Array>(),
  /** Set by a server that is being recorded. */
  onFill: undefined as (() => void) | undefined,
}));

/** A tape may now hold the bytes of `pool`. */
export function noteIdPool(pool: Uint8Array): void {
  if (!idPools.onFill) return;
  // Each copy of nanoid has one pool, and a program has few copies.
  const isNew = ![...idPools.recorded].some(
    ({ buffer, byteOffset }) => buffer === pool.buffer && byteOffset === pool.byteOffset,
  );
  if (isNew) idPools.recorded.add(pool);
  idPools.onFill();
}

export function refillIdPools(): void {
  for (const pool of idPools.recorded) unobserved(() => randomFillSync(pool));
  idPools.recorded.clear();
}
