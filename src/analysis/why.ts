import { derivedDecisions } from "./decisions.ts";
import { type OpenedRun, withBlobs } from "./options.ts";
import type { DerivedDecision, Note, Outline } from "./types.ts";

/** One entry of `retake why`: a model's choice of tool, or a note that is not part of such a choice. */
export type Reason = ({ type: "decision" } & DerivedDecision) | Note;

/** A run's decisions, verdicts and notices in order. With `step`, only those that concern that step. */
export function* reasonsOf({ tape, options }: OpenedRun, outline: Outline, step?: number): Generator<Reason> {
  const notes = outline.notes.filter(
    ({ type }) => type === "decision" || type === "verdict" || type === "notice",
  );
  const shownVerdicts = new Set<string>();
  let next = 0;

  function* notesBefore(n: number): Generator<Reason> {
    for (let note = notes[next]; note && note.afterStep < n; note = notes[++next]) {
      if (note.type === "verdict" && shownVerdicts.has(keyOf(note))) continue;
      if (step === undefined || concerns(note, step)) yield withBlobs(tape, note, options);
    }
  }

  for (const decision of derivedDecisions(tape, options)) {
    for (const verdict of decision.verdicts) shownVerdicts.add(keyOf(verdict));
    yield* notesBefore(decision.step);
    if (step === undefined || step === decision.step || step === decision.toolStep) {
      yield { type: "decision", ...decision };
    }
  }
  yield* notesBefore(Number.POSITIVE_INFINITY);
}

/** A note concerns the step that it was made in, and the steps just before and after it. */
function concerns(note: Note, step: number): boolean {
  if (note.type === "verdict" && note.step !== null) return note.step === step;
  return note.within === step || note.afterStep === step || note.afterStep + 1 === step;
}

function keyOf({ hook, call, atMs }: { hook: string; call: { id: string }; atMs: number }): string {
  return `${atMs} ${call.id} ${hook}`;
}
