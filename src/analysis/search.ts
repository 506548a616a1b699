import type { Tape } from "../tape/tape.ts";
import type { ScannedStep } from "./scanner.ts";
import { kindOf } from "./step-kinds.ts";
import { readMessages } from "./traffic.ts";
import { asText, messageText } from "./values.ts";

/** Whether a step holds `wanted`, which is in lower case. A prompt counts only at the first call that sent it. */
export function stepHolds(tape: Tape, { view, call }: ScannedStep, wanted: string): boolean {
  const holds = (value: unknown) => asText(value).toLowerCase().includes(wanted);
  const added = call?.changes.edits.flatMap((edit) => edit.added) ?? [];
  const prompts = added.filter(({ role }) => role !== "assistant").map(messageText);
  const { input, output } = kindOf(view).searched(view);
  if ([...prompts, ...input, ...output, view.error].some(holds)) return true;
  if (!("traffic" in view || "written" in view)) return false;
  if (view.written?.some(({ text }) => holds(text))) return true;
  for (const { text, value } of readMessages(tape, view.n)) {
    if (holds(text ?? value)) return true;
  }
  return false;
}
