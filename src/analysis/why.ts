import { derivedDecisions } from "./decisions.ts";
import { type OpenedRun, withBlobs } from "./options.ts";
import type { DerivedDecision, Note, Outline } from "./types.ts";

/** One entry in the story of a run: a choice of tool, or a note that no such choice already tells. */
export type Reason = ({ type: "decision" } & DerivedDecision) | Note;

/** The story of a run in order, or with `step` only the part that concerns that step. */
export function* reasonsOf({ tape, options }: OpenedRun, outline: Outline, step?: number): Generator<Reason> {
  const notes = outline.notes.filter(
    ({ type }) => type === "decision" || type === "verdict" || type === "notice",
  );
  const told = new Set<string>();
  let next = 0;

  function* notesBefore(n: number): Generator<Reason> {
    for (let note = notes[next]; note && note.afterStep < n; note = notes[++next]) {
      if (note.type === "verdict" && told.has(keyOf(note))) continue;
      if (step === undefined || concerns(note, step)) yield withBlobs(tape, note, options);
    }
  }

  for (const decision of derivedDecisions(tape, options)) {
    for (const verdict of decision.verdicts) told.add(keyOf(verdict));
    yield* notesBefore(decision.step);
    if (step === undefined || step === decision.step || step === decision.toolStep) {
      yield { type: "decision", ...decision };
    }
  }
  yield* notesBefore(Number.POSITIVE_INFINITY);
}

/** A note concerns the step that it was made in. Between steps, it follows one and leads to the next. */
function concerns(note: Note, step: number): boolean {
  if (note.type === "verdict" && note.step !== null) return note.step === step;
  return note.within === step || note.afterStep === step || note.afterStep + 1 === step;
}

function keyOf({ hook, call, atMs }: { hook: string; call: { id: string }; atMs: number }): string {
  return `${atMs} ${call.id} ${hook}`;
}
