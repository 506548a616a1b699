import { derivedDecisions } from "../../analysis/decisions.ts";
import { type ViewOptions, withBlobs } from "../../analysis/options.ts";
import { Scanner } from "../../analysis/scanner.ts";
import type { DerivedDecision, StepView, Verdict } from "../../analysis/types.ts";
import type { Encoded, TapeEvent } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { encodedError } from "../../tape/values.ts";
import { ALLOWED, type PolicyEvent, type RecordedCall, type Ruling } from "./types.ts";

/** A run's tool calls, and the events that a policy would have been given during it, in order. */
export function readPolicyEvents(
  tape: Tape,
  options: ViewOptions,
): { calls: RecordedCall[]; events: PolicyEvent[] } {
  const scanner = new Scanner(tape, options);
  const createdAt = Date.parse(tape.header.createdAt);
  const withoutSteps = tape.header.origin ? callsWithoutSteps(tape, options) : undefined;
  const calls: RecordedCall[] = [];
  const events: PolicyEvent[] = [];
  const enclosing = new Map<number, number[]>();
  const indexOfStep = new Map<number, number>();
  let at = createdAt;

  function inside(parent: number | null | undefined): number[] {
    return parent ? [...(enclosing.get(parent) ?? []), parent] : [];
  }

  function addCall(call: RecordedCall, parent: number | null | undefined): number {
    const index = calls.push(call) - 1;
    events.push({ kind: "call", at, inside: inside(parent), index, call });
    return index;
  }

  function addWholeCall(call: RecordedCall, parent: number | null, result?: Encoded): void {
    const index = addCall(call, parent);
    events.push({ kind: "end", at, inside: inside(parent), index, result });
  }

  function noteStart(event: Extract<TapeEvent, { type: "step.start" }>): void {
    const { n, parent } = event;
    enclosing.set(n, inside(parent));
    if (event.kind !== "tool") return;
    const { callId: id = `step-${n}`, name } = event;
    const args = withBlobs(tape, event.args, options);
    indexOfStep.set(n, addCall({ step: n, afterStep: n, id, name, args, recorded: ALLOWED }, parent));
  }

  function noteVerdict(): void {
    const note = scanner.annotations.notes.at(-1);
    if (note?.type !== "verdict" || note.step !== null || note.action === "continue") return;
    const call = withBlobs(tape, note.call, options);
    addWholeCall({ ...call, step: null, afterStep: note.afterStep, recorded: rulingOf([note]) }, note.within);
  }

  function noteEnd(view: StepView, thrown: Encoded | undefined): void {
    const place = { at, inside: inside(view.parent) };
    if (view.kind === "model") {
      const { n, model, usage, costUsd } = view;
      if (usage) events.push({ kind: "spend", ...place, spend: { model, usage, costUsd } });
      for (const { callId: id, chosen: name, args, outcome } of withoutSteps?.get(n) ?? []) {
        addWholeCall({ step: null, afterStep: n, id, name, args, recorded: ALLOWED }, view.parent, outcome);
      }
    }
    const index = indexOfStep.get(view.n);
    if (view.kind !== "tool" || index === undefined) return;
    const recorded = rulingOf(view.verdicts ?? []);
    Object.assign(calls[index] ?? {}, { recorded });
    if (view.status === "open") return;
    const error = view.error && (thrown ?? encodedError(view.error.name, view.error.message));
    // The recorded result of a stopped call came from the old policy and not from the tool, so it is left out.
    const ending = recorded.action === "continue" ? { result: view.yielded ?? view.result, error } : {};
    events.push({ kind: "end", ...place, index, ...ending });
  }

  for (const event of tape.events()) {
    at = createdAt + event.t;
    const ended = scanner.push(event);
    if (event.type === "step.start") noteStart(event);
    else if (event.type === "hook") noteVerdict();
    else if (event.type === "step.end" && ended) noteEnd(ended.view, event.error);
  }
  for (const { view } of scanner.openSteps()) noteEnd(view, undefined);
  return { calls, events };
}

function rulingOf(verdicts: readonly Verdict[]): Ruling {
  const stop = verdicts.find(({ action }) => action !== "continue");
  return stop ? { action: stop.action, hook: stop.hook, reason: stop.reason ?? null } : ALLOWED;
}

/** Tool calls that have no step, by model step. Some imports show a call only in the reply that asked for it. */
function callsWithoutSteps(tape: Tape, options: ViewOptions): Map<number, DerivedDecision[]> {
  const byStep = new Map<number, DerivedDecision[]>();
  for (const decision of derivedDecisions(tape, options)) {
    if (decision.toolStep !== null || decision.verdicts.length > 0) continue;
    byStep.set(decision.step, [...(byStep.get(decision.step) ?? []), decision]);
  }
  return byStep;
}
