import { setImmediate as yieldToRequests } from "node:timers/promises";
import { isDamage, type ScannedStep, scanSteps } from "../analysis/scanner.ts";
import { asText, messageText } from "../analysis/values.ts";
import type { Tape } from "../tape/tape.ts";

const SLICE_MS = 8;

/** The steps that hold `text`, in any letter case. A message counts at the first call that saw it. */
export async function findSteps(tape: Tape, text: string, signal: AbortSignal): Promise<number[]> {
  const wanted = text.toLowerCase();
  const found: number[] = [];
  let pauseAt = performance.now() + SLICE_MS;
  try {
    for (const step of scanSteps(tape, { lazyBlobs: true })) {
      if (textsOf(step).some((held) => held.toLowerCase().includes(wanted))) found.push(step.view.n);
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

function textsOf({ view, call }: ScannedStep): string[] {
  const added = call?.changes.edits.flatMap((edit) => edit.added) ?? [];
  const prompts = added.filter(({ role }) => role !== "assistant").map(messageText);
  if (view.kind === "model")
    return [...prompts, ...[view.text, view.reasoning, view.toolCalls, view.error].map(asText)];
  return (
    view.kind === "http" ? [view.url, view.error] : [view.args, view.result, view.yielded, view.error]
  ).map(asText);
}
