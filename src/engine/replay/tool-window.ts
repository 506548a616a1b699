import { isRecord } from "../../base/json.ts";
import { callsModel, describeStep, inferenceOf, type LoadedTape, type RecordedStep } from "./loaded-tape.ts";

/** No boundary sees an inferred tool start or end. This file works out from the tape what may have been its doing. */

/** The time from the reply that asked for an inferred tool to its step. */
export interface ToolWindow {
  /** The position of that reply. */
  position: number;
  /** The steps that began in that time. */
  steps: RecordedStep[];
  /** Those of them that the tool may have made, or that lead to other inferred tools. */
  own: RecordedStep[];
}

const ESCAPE = /\\+(?:[nrt]|u[\da-f]{4})|%[\da-f]{2}/gi;

/** `undefined` unless the step is inferred. */
export function windowOf(tape: LoadedTape, tool: RecordedStep | undefined): ToolWindow | undefined {
  const reply = askerOf(tape, tool);
  if (!tool || !reply) return undefined;
  const position = replyPosition(reply);
  const steps = [...tape.steps.values()].filter(
    (step) => step.position > position && step.position < tool.position,
  );
  const usual = callsOutsideTools(tape);
  const args = valuesIn("args" in tool.start ? tool.start.args : [])
    .map(wordsIn)
    .filter((words) => words.length > 0);
  const mayHoldArgument = (step: RecordedStep) => {
    const sent = new Set(wordsIn(textSentBy(tape, step)));
    return args.length === 0 || args.some((words) => words.every((word) => sent.has(word)));
  };
  const isPrograms = (step: RecordedStep) =>
    !callsModel(step) && usual.has(describeStep(step)) && !mayHoldArgument(step);
  return { position, steps, own: steps.filter((step) => !isCaptured(step) && !isPrograms(step)) };
}

/** The earliest inferred step whose tool was still running when that of step `at` began, or else `at`. */
export function firstLiveWith(tape: LoadedTape, at: number): number {
  const reply = askerOf(tape, tape.steps.get(at));
  if (!reply) return at;
  const cut = replyPosition(reply);
  for (let n = reply.start.n + 1; n < at; n++) {
    const step = tape.steps.get(n);
    const asker = askerOf(tape, step);
    if (step && asker && asker.position < cut && step.position > cut) return firstLiveWith(tape, n);
  }
  return at;
}

/** What shows that an inferred tool, or one beside it, reached beyond its files. */
export function outsideCallOf(tape: LoadedTape, tool: RecordedStep): string | undefined {
  const { position = tool.position, own = [] } = windowOf(tape, tool) ?? {};
  // Among the tools of one reply, a model call is a sub-agent's. Elsewhere it is another conversation's.
  const hasSibling = own.some((step) => askerOf(tape, step) === askerOf(tape, tool));
  const step = own.find((step) => !inferenceOf(step) && (hasSibling || !callsModel(step)));
  if (step) return `step ${step.start.n} (${describeStep(step)})`;
  const connection = tape.events.slice(position, tool.position).find((event) => event.type === "uncaptured");
  return connection && `a connection to ${connection.target}`;
}

/** The step whose reply asked for an inferred step's call. */
function askerOf(tape: LoadedTape, step: RecordedStep | undefined): RecordedStep | undefined {
  const askedBy = step && inferenceOf(step)?.askedBy;
  return askedBy === undefined ? undefined : tape.steps.get(askedBy);
}

function replyPosition({ firstResult, position }: RecordedStep): number {
  return firstResult?.position ?? position;
}

function isCaptured(step: RecordedStep | undefined): boolean {
  return (
    step !== undefined && ((step.start.kind === "tool" && !inferenceOf(step)) || isCaptured(step.parent))
  );
}

/** The addresses and names that the program also calls while no inferred tool can be running. */
function callsOutsideTools(tape: LoadedTape): Set<string> {
  const calls = new Set<string>();
  let runningSince = Infinity;
  for (const step of [...tape.steps.values()].reverse()) {
    const reply = askerOf(tape, step);
    if (reply) runningSince = Math.min(runningSince, replyPosition(reply));
    else if (step.position < runningSince && !isCaptured(step)) calls.add(describeStep(step));
  }
  return calls;
}

function textSentBy({ tape }: LoadedTape, step: RecordedStep): string {
  const { start, kind, messages } = step;
  const content = kind.content({ start, text: tape.requestText(start.n) });
  const sent = messages.filter(({ type }) => type === "step.send");
  return `${describeStep(step)} ${content} ${JSON.stringify(sent)}`;
}

function valuesIn(value: unknown): string[] {
  return Array.isArray(value) || isRecord(value) ? Object.values(value).flatMap(valuesIn) : [String(value)];
}

/** Only plain letters and digits count, so that a value has the same words however it is escaped. */
function wordsIn(text: string): string[] {
  return (
    text
      .replace(ESCAPE, " ")
      .toLowerCase()
      .match(/[a-z\d]+/g) ?? []
  );
}
