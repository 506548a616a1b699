import { setImmediate as yieldToRequests } from "node:timers/promises";
import { isDamage, scanSteps } from "../../analysis/scanner.ts";
import { stepHolds } from "../../analysis/search.ts";
import type { Project } from "./project.ts";

const SLICE_MS = 8;

/** The steps that contain `text`, in any letter case. A message belongs to the first model call that sent it. */
export async function findSteps(
  { runs }: Project,
  id: string,
  text: string,
  signal: AbortSignal,
): Promise<number[]> {
  const tape = await runs.openTape(id);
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
  } finally {
    tape.close();
  }
  return found;
}
