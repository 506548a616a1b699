import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { newRunId } from "../base/ids.ts";
import { sleepSync } from "../base/sleep.ts";

/** An older claim is that of a process which was killed. */
const ABANDONED_AFTER_MS = 10_000;
const MAX_PAUSE_MS = 20;

class Locked extends Error {}

/** Whether `withLock` gave up because it was told not to wait. */
export function isLocked(error: unknown): boolean {
  return error instanceof Locked;
}

/**
 * Runs brief, synchronous `work` while no other process or thread does so for `folder`. Each puts a claim there, and
 * withdraws it on finding another. A claim's name is never used again, so removing an abandoned one is safe.
 */
export function withLock<Result>(folder: string, work: () => Result, { waits = true } = {}): Result {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (;;) {
    const claim = join(folder, newRunId());
    writeFileSync(claim, "");
    try {
      if (isOnlyClaim(folder, claim)) return work();
    } finally {
      rmSync(claim, { force: true });
    }
    if (!waits) throw new Locked();
    sleepSync(Math.random() * MAX_PAUSE_MS);
  }
}

function isOnlyClaim(folder: string, own: string): boolean {
  const madeAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const claims = readdirSync(folder).map((name) => join(folder, name));
  for (const claim of claims)
    if (Math.abs(madeAt(own) - madeAt(claim)) > ABANDONED_AFTER_MS) rmSync(claim, { force: true });
  return claims.length === 1 && claims[0] === own;
}
