import type { RunSummary } from "../analysis/types.ts";
import { isRecord, type Json, type JsonObject } from "../base/json.ts";
import { fieldsOf } from "../providers/fields.ts";
import type { Tape } from "../tape/tape.ts";
import { badEventField } from "../tape/validate.ts";
import type { RunBuilder, RunNote } from "./run-builder.ts";
import { withoutContents } from "./step-events.ts";
import { metaOf } from "./values.ts";

/**
 * Carries events that belong to no step, such as decisions and notices, through formats that have no field for
 * them.
 */

const TYPES = [
  "hook",
  "decision",
  "decision.outcome",
  "envelope",
  "accounted",
  "notice",
  "run.input",
  "run.output",
  "files",
] as const;

export interface CarriedAnnotation {
  /** Epoch milliseconds. */
  at: number;
  /** The latest step that had started. */
  afterStep: number;
  annotation: Json;
}

/** The tape's annotations, and the decision outcomes that were set after the run. */
export function annotationsOf(tape: Tape, sidecar: JsonObject = {}): CarriedAnnotation[] {
  const startedAt = Date.parse(tape.header.createdAt);
  const carried: CarriedAnnotation[] = [];
  const toolNames = new Map<number | undefined, string>();
  let afterStep = 0;
  let end = startedAt;
  function carry(annotation: object, at: number, after = afterStep): void {
    carried.push({ at, afterStep: after, annotation: JSON.parse(tape.expand(JSON.stringify(annotation))) });
  }

  for (const { t, ...event } of tape.events()) {
    end = Math.max(end, startedAt + t);
    if (event.type === "step.start") {
      afterStep = event.n;
      if (event.kind === "tool") toolNames.set(event.n, event.name);
    } else if (event.type === "hook" && toolNames.get(event.step) === event.call.name) {
      // A policy's verdict belongs inside the step that it guards, even if others have started since.
      carry(event, startedAt + t, event.step);
    } else if (event.type === "files") {
      // The changes of a step are exported with that step.
      if (event.step === undefined) carry(withoutContents(event), startedAt + t);
    } else if (TYPES.some((type) => type === event.type)) {
      carry(event, startedAt + t);
    }
  }
  for (const [id, outcome] of Object.entries(fieldsOf(sidecar.outcomes))) {
    carry({ type: "decision.outcome", id, outcome }, end);
  }
  return carried.sort((a, b) => a.afterStep - b.afterStep);
}

/** A run's labels as one annotation, if it has any besides tags. */
export function carriedLabels({
  session,
  user,
  metadata,
  scores,
}: RunSummary): Omit<CarriedAnnotation, "at">[] {
  const labels = metaOf({
    session,
    user,
    metadata: Object.keys(metadata).length > 0 ? metadata : null,
    scores: scores.length > 0 ? scores : null,
  });
  if (Object.keys(labels).length === 0) return [];
  return [{ afterStep: 0, annotation: { type: "labels", ...labels } }];
}

/** True if the annotation was made inside the latest step. It must then be restored before that step ends. */
export function isInsideLatestStep({
  afterStep,
  annotation,
}: {
  afterStep?: unknown;
  annotation?: unknown;
}): boolean {
  return afterStep !== undefined && fieldsOf(annotation).step === afterStep;
}

/**
 * Adds an exported annotation to the run, unless it is invalid. `renumbered` maps exported step numbers to new
 * ones.
 */
export function restoreAnnotation(
  run: RunBuilder,
  { at, annotation }: { at: number | undefined; annotation: unknown },
  renumbered: ReadonlyMap<unknown, number>,
): void {
  if (!isRecord(annotation)) return;
  const type = [...TYPES, "labels" as const].find((each) => each === annotation.type);
  if (type === undefined || badEventField(type, { ...annotation, t: 0 }) !== undefined) return;
  run.annotate(annotation as unknown as RunNote, { at, parent: renumbered.get(annotation.step) });
}
