import { derivedDecisions } from "../../analysis/decisions.ts";
import { type ViewOptions, withBlobs } from "../../analysis/options.ts";
import { Scanner } from "../../analysis/scanner.ts";
import type { DerivedDecision, StepView, Verdict } from "../../analysis/types.ts";
import type { Encoded, TapeEvent } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { encodedError } from "../../tape/values.ts";
import { ALLOWED, type Moment, type PastCall, type Ruling } from "./types.ts";

export function readMoments(tape: Tape, options: ViewOptions): { calls: PastCall[]; moments: Moment[] } {
  const scanner = new Scanner(tape, options);
  const createdAt = Date.parse(tape.header.createdAt);
  const withoutSteps = tape.header.origin ? callsWithoutSteps(tape, options) : undefined;
  const calls: PastCall[] = [];
  const moments: Moment[] = [];
  const enclosing = new Map<number, number[]>();
  const indexOfStep = new Map<number, number>();
  let at = createdAt;

  function inside(parent: number | null | undefined): number[] {
    return parent ? [...(enclosing.get(parent) ?? []), parent] : [];
  }

  function addCall(call: PastCall, parent: number | null | undefined): number {
    const index = calls.push(call) - 1;
    moments.push({ kind: "call", at, inside: inside(parent), index, call });
    return index;
  }

  function addWholeCall(call: PastCall, parent: number | null, result?: Encoded): void {
    const index = addCall(call, parent);
    moments.push({ kind: "end", at, inside: inside(parent), index, result });
  }

  function noteStart(event: Extract<TapeEvent, { type: "step.start" }>): void {
    const { n, parent } = event;
    enclosing.set(n, inside(parent));
    if (event.kind !== "tool") return;
    const { callId: id = `step-${n}`, name } = event;
    const args = withBlobs(tape, event.args, options);
    indexOfStep.set(n, addCall({ step: n, afterStep: n, id, name, args, was: ALLOWED }, parent));
  }

  function noteVerdict(): void {
    const note = scanner.annotations.notes.at(-1);
    if (note?.type !== "verdict" || note.step !== null || note.action === "continue") return;
    const call = withBlobs(tape, note.call, options);
    addWholeCall({ ...call, step: null, afterStep: note.afterStep, was: rulingOf([note]) }, note.within);
  }

  function noteEnd(view: StepView, thrown: Encoded | undefined): void {
    const place = { at, inside: inside(view.parent) };
    if (view.kind === "model") {
      const { n, model, usage, costUsd } = view;
      if (usage) moments.push({ kind: "spend", ...place, spend: { model, usage, costUsd } });
      for (const { callId: id, chosen: name, args, outcome } of withoutSteps?.get(n) ?? []) {
        addWholeCall({ step: null, afterStep: n, id, name, args, was: ALLOWED }, view.parent, outcome);
      }
    }
    const index = indexOfStep.get(view.n);
    if (view.kind !== "tool" || index === undefined) return;
    const was = rulingOf(view.verdicts ?? []);
    Object.assign(calls[index] ?? {}, { was });
    if (view.status === "open") return;
    const error = view.error && (thrown ?? encodedError(view.error.name, view.error.message));
    // What stands on the tape for a call that was stopped is the old policy's answer, not the tool's.
    const ending = was.action === "continue" ? { result: view.yielded ?? view.result, error } : {};
    moments.push({ kind: "end", ...place, index, ...ending });
  }

  for (const event of tape.events()) {
    at = createdAt + event.t;
    const ended = scanner.push(event);
    if (event.type === "step.start") noteStart(event);
    else if (event.type === "hook") noteVerdict();
    else if (event.type === "step.end" && ended) noteEnd(ended.view, event.error);
  }
  for (const { view } of scanner.openSteps()) noteEnd(view, undefined);
  return { calls, moments };
}

function rulingOf(verdicts: readonly Verdict[]): Ruling {
  const stop = verdicts.find(({ action }) => action !== "continue");
  return stop ? { action: stop.action, hook: stop.hook, reason: stop.reason ?? null } : ALLOWED;
}

/** By model step. Some sources show a tool call only in the reply that asked for it. */
function callsWithoutSteps(tape: Tape, options: ViewOptions): Map<number, DerivedDecision[]> {
  const byStep = new Map<number, DerivedDecision[]>();
  for (const decision of derivedDecisions(tape, options)) {
    if (decision.toolStep !== null || decision.verdicts.length > 0) continue;
    byStep.set(decision.step, [...(byStep.get(decision.step) ?? []), decision]);
  }
  return byStep;
}
