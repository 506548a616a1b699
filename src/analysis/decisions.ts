import type { ToolResult } from "../providers/tool-results.ts";
import type { Tape } from "../tape/tape.ts";
import type { Annotations } from "./annotations.ts";
import { type AskedCall, AskedCalls } from "./asked-calls.ts";
import { carriedResults } from "./carried-results.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import { isDamage, type ScannedCall, Scanner } from "./scanner.ts";
import type { CallStep, DerivedDecision, ModelStep, Verdict } from "./types.ts";
import { asText } from "./values.ts";

/** Decisions come out in order, so later ones wait for one that has no outcome yet. This limits how many. */
const MAX_WAITING = 2000;

interface Pending extends AskedCall {
  replySize: number;
  decision: DerivedDecision;
  isSettled: boolean;
}

/** Each tool call that a model asked for, as a decision, in order. A damaged tape ends the list without an error. */
export function* derivedDecisions(tape: Tape, options: ViewOptions = {}): Generator<DerivedDecision> {
  const scanner = new Scanner(tape, { ...options, lazyBlobs: true });
  const asked = new AskedCalls<Pending>();
  const queue: Pending[] = [];

  function* release(keep: number) {
    for (let first = queue[0]; first && (first.isSettled || queue.length > keep); first = queue[0]) {
      queue.shift();
      if (!first.isSettled) settleWithoutStep(first, undefined, scanner.annotations);
      yield withBlobs(tape, first.decision, options);
    }
  }

  try {
    for (const { view, call } of scanner.steps()) {
      if (view.kind === "tool") {
        const pending = asked.takeFor(view);
        if (pending) settleWithStep(pending, view);
      } else if (view.kind === "model" && call) {
        const left = asked.takeLeftOf(call.changes.previous);
        const results = carriedResults(
          left,
          call.changes.edits.flatMap(({ added }) => added),
        );
        for (const pending of left) settleWithoutStep(pending, results.get(pending), scanner.annotations);
        for (const pending of decisionsOf(view, call)) {
          asked.add(pending);
          queue.push(pending);
        }
      }
      yield* release(MAX_WAITING);
    }
  } catch (error) {
    if (!isDamage(error)) throw error;
  }
  yield* release(0);
}

function decisionsOf(step: ModelStep, { tools }: ScannedCall): Pending[] {
  const options = tools.map(({ name }) => name);
  const rationale = [step.reasoning, step.text].filter((words) => words?.trim()).join("\n\n");
  return step.toolCalls.map((call, index) => ({
    call,
    index,
    replySize: step.toolCalls.length,
    by: { n: step.n, parent: step.parent },
    isSettled: false,
    decision: {
      id: `step_${step.n}_${index + 1}`,
      options,
      chosen: call.name,
      rationale,
      outcome: null,
      choseListedOption: options.includes(call.name),
      derived: true,
      step: step.n,
      callId: call.id,
      args: call.args,
      toolStep: null,
      status: "unanswered",
      verdicts: [],
    },
  }));
}

function settleWithStep(pending: Pending, step: CallStep): void {
  const { decision } = pending;
  pending.isSettled = true;
  decision.toolStep = step.n;
  decision.verdicts = step.verdicts ?? [];
  decision.status = stoppedBy(decision.verdicts) ?? step.status;
  if (step.error) decision.outcome = `${step.error.name}: ${step.error.message}`;
  else if (step.status === "ok" || step.status === "unknown")
    decision.outcome = asText(step.result) || asText(step.yielded?.at(-1));
}

/** For a call that a hook stopped, or that an import or a format 1 tape has no step for. `result` is the next request's. */
function settleWithoutStep(pending: Pending, result: ToolResult | undefined, annotations: Annotations): void {
  const { decision, call, by } = pending;
  pending.isSettled = true;
  if (result) {
    decision.outcome = asText(result.result);
    decision.status = result.isError ? "error" : "ok";
  }
  decision.verdicts = annotations.takeStopped(call, by.n);
  decision.status = stoppedBy(decision.verdicts) ?? decision.status;
}

function stoppedBy(verdicts: Verdict[]): DerivedDecision["status"] | undefined {
  const statuses = { continue: undefined, skip: "skipped", terminate: "terminated", error: "error" } as const;
  return statuses[verdicts.at(-1)?.action ?? "continue"];
}
