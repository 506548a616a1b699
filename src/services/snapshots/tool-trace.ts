import { createHash } from "node:crypto";
import { stripVTControlCharacters } from "node:util";
import { Scanner } from "../../analysis/scanner.ts";
import type { CallStep, ErrorView } from "../../analysis/types.ts";
import { canonicalJson, type Json } from "../../base/json.ts";
import { openRun } from "../../storage/find-run.ts";
import type { Store } from "../../storage/store.ts";
import type { Tape } from "../../tape/tape.ts";
import { describeError, tagOf } from "../../tape/values.ts";

/**
 * The tool calls of a run, without ids or times, so that two runs that make the same calls have equal traces.
 *
 * @example
 * const trace: ToolTrace = await traceTools("tapes/late-order.retake");
 * for (const { name, args } of trace.tools) console.log(name, args);
 */
export interface ToolTrace {
  version: 1;
  /** The models that were called, joined by commas. */
  model: string | null;
  /** What the function returned, as JSON text unless it was a string, or what the program printed. */
  output: string | null;
  tools: TracedCall[];
  error: ErrorView | null;
}

export interface TracedCall {
  name: string;
  args: Json;
  result_hash?: string;
  result?: Json;
  error?: ErrorView;
}

export interface TraceOptions {
  /** Keeps each tool's result beside its hash. */
  results?: boolean | undefined;
}

export function readToolTrace(store: Store, run: string, options: TraceOptions = {}): ToolTrace {
  const tape = openRun(store, run);
  try {
    return traceOf(tape, options);
  } finally {
    tape.close();
  }
}

function traceOf(tape: Tape, options: TraceOptions): ToolTrace {
  const scanner = new Scanner(tape);
  const models = new Set<string>();
  const callsInside = new Map<number | null, CallStep[]>();
  for (const { view } of scanner.steps()) {
    if (view.kind === "model" && view.model) models.add(view.model);
    if (view.kind !== "tool" && view.kind !== "effect") continue;
    const siblings = callsInside.get(view.parent) ?? [];
    siblings.push(view);
    callsInside.set(view.parent, siblings);
  }

  // Calls are in start order, each followed by its nested calls, so the timing of parallel calls has no effect.
  function callsUnder(parent: number | null): TracedCall[] {
    return (callsInside.get(parent) ?? []).flatMap((step) => [
      ...(step.kind === "tool" ? [tracedCall(step, options)] : []),
      ...callsUnder(step.n),
    ]);
  }

  const { value, error, exitCode } = scanner.runEnd ?? {};
  const exited = exitCode ? { name: "Exit", message: `The program exited with ${exitCode}` } : null;
  return {
    version: 1,
    model: [...models].sort().join(", ") || null,
    output: value === undefined ? printedBy(tape) : returnedText(value),
    tools: callsUnder(null),
    error: error === undefined ? exited : describeError(error),
  };
}

function tracedCall({ name, args, error, ...step }: CallStep, { results }: TraceOptions): TracedCall {
  if (error) return { name, args, error };
  const result = step.yielded ?? step.result ?? null;
  const hash = createHash("sha256").update(comparableText(result)).digest("hex");
  return { name, args, result_hash: `sha256:${hash}`, ...(results && { result }) };
}

function returnedText(value: Json): string | null {
  return tagOf(value) === "undefined" ? null : comparableText(value);
}

function comparableText(value: Json): string {
  return typeof value === "string" ? value : canonicalJson(value);
}

function printedBy(tape: Tape): string | null {
  let printed = "";
  for (const event of tape.events()) if (event.type === "stdout") printed += event.text ?? "";
  return stripVTControlCharacters(tape.expand(printed)) || null;
}
