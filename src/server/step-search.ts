import { setImmediate as yieldToRequests } from "node:timers/promises";
import { isDamage, scanSteps } from "../analysis/scanner.ts";
import { stepHolds } from "../analysis/search.ts";
import type { Tape } from "../tape/tape.ts";

const SLICE_MS = 8;

/** The steps that hold `text`, in any letter case. A message counts at the first call that saw it. */
export async function findSteps(tape: Tape, text: string, signal: AbortSignal): Promise<number[]> {
  const wanted = text.toLowerCase();
  const found: number[] = [];
  let pauseAt = performance.now() + SLICE_MS;
  try {
    for (const step of scanSteps(tape, { lazyBlobs: true })) {
      if (stepHolds(tape, step, wanted)) found.push(step.view.n);
      if (performance.now() < pauseAt) continue;
      await yieldToRequests();
      signal.throwIfAborted();
      pauseAt = performance.now() + SLICE_MS;
    }
  } catch (error) {
    if (!isDamage(error)) throw error;
  }
  return found;
}
