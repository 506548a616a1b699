import { type ScannedStep, Scanner } from "../../analysis/scanner.ts";
import { mapStrings } from "../../analysis/values.ts";
import { messageOf } from "../../base/errors.ts";
import { eventsOfStep, type StepFacts } from "../../sdk/events/step-events.ts";
import type { Envelope, TypedEvent } from "../../tape/envelope.ts";
import type { TapeEvent } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { decodeValue } from "../../tape/values.ts";
import type { Exporter, Importer } from "../format.ts";
import type { RunBuilder } from "../run-builder.ts";
import { identityOf } from "../values.ts";
import { readEnvelopeLine, writeEnvelopeLine } from "./envelope-jsonl.ts";
import { exactRecords } from "./exact-records.ts";

/** Logs of typed events. A file is one run, whatever run ids it holds, so that it exports as it came. */

const FORMAT = "envelopes";
const FAILED = { name: "Error", message: "failed; the event does not say why" };

export const envelopesImporter: Importer = {
  name: FORMAT,
  detect: ({ firstItem }) => firstItem?.has("timestamp_ms", "event") ?? false,

  *read(input) {
    const envelopes = () => exactRecords(input, readEnvelopeLine);
    const [first] = envelopes();
    if (!first) return;
    // Events are sent when their work ends, so the first to arrive need not be the first to have begun.
    let startedAt: number | undefined;
    for (const envelope of envelopes()) {
      const start = startOf(envelope);
      if (start > 0) startedAt = Math.min(start, startedAt ?? start);
    }
    yield {
      identity: identityOf(first),
      name: input.stem,
      startedAt,
      build(run) {
        run.lack("messages");
        run.lack("tool arguments and results");
        for (const envelope of envelopes()) {
          addStep(run, envelope.event, startOf(envelope), envelope.timestamp_ms);
          run.annotate({ type: "envelope", envelope }, { at: envelope.timestamp_ms });
        }
      },
    };
  },
};

/** A duration that would start before 1970 is ignored. */
function startOf({ timestamp_ms, event }: Envelope): number {
  const elapsed = "elapsed_ms" in event ? Number(event.elapsed_ms) : 0;
  return elapsed <= timestamp_ms ? timestamp_ms - elapsed : timestamp_ms;
}

/** Turns, tools and workflow steps become steps, which is what totals and `stats` count. */
function addStep(run: RunBuilder, event: TypedEvent, start: number, end: number): void {
  if (event.kind === "agent_turn") {
    const usage = {
      inputTokens: event.input_tokens,
      outputTokens: event.output_tokens,
      cacheReadTokens: event.cached_tokens,
      cacheWriteTokens: 0,
      reasoningTokens: event.reasoning_tokens,
    };
    // Envelopes write zero counts when usage was not reported.
    const isReported = usage.inputTokens + usage.outputTokens > 0;
    const reply = { finishReason: event.finish_reason, usage: isReported ? usage : null };
    const error = event.finish_reason === "error" ? FAILED : undefined;
    run.endModel(run.startModel({ request: {}, at: start }), { reply, error, at: end });
  } else if (event.kind === "tool_invoked" || event.kind === "workflow_step") {
    const call =
      event.kind === "tool_invoked"
        ? { kind: "tool" as const, name: event.tool_id, args: { args_hash: event.args_hash } }
        : { kind: "effect" as const, name: event.step_id, args: null };
    run.endTool(run.startTool({ ...call, at: start }), { error: event.ok ? undefined : FAILED, at: end });
  }
}

export const envelopesExporter: Exporter = {
  name: FORMAT,
  extension: ".envelopes.jsonl",

  *write({ tape }) {
    // The steps of an imported log came from its envelopes, so deriving envelopes from them would duplicate each
    // one.
    const derive = tape.header.origin?.format === FORMAT ? undefined : deriver(tape);
    for (const { event, offset } of tape.entries()) {
      const derived = derive?.(event) ?? [];
      const envelopes = event.type === "envelope" ? [mapStrings(event.envelope, tape.expand)] : derived;
      let lines: string[];
      try {
        lines = envelopes.map(writeEnvelopeLine);
      } catch (error) {
        throw tape.damaged(offset, `the event cannot be written as an envelope: ${messageOf(error)}`);
      }
      yield* lines;
    }
  },
};

/** Takes a tape's events in order, and gives the envelopes of each step as it ends. */
function deriver(tape: Tape): (event: TapeEvent) => Envelope[] {
  const { id, parent, tags, createdAt } = tape.header;
  const scanner = new Scanner(tape);
  let iteration = 0;

  function factsOf({ view: step, call }: ScannedStep): StepFacts | undefined {
    const ending = { elapsedMs: step.durationMs ?? 0, ok: step.status === "ok" || step.status === "unknown" };
    if (step.kind !== "model" && step.kind !== "tool" && step.kind !== "effect") return undefined;
    if (step.kind !== "model")
      return { kind: step.kind, name: step.name, args: decodeValue(step.args), ...ending };
    if (call?.isEmbedding) return undefined;
    const { toolCalls: calls, usage, finishReason } = step;
    return {
      kind: "model",
      iteration: ending.ok ? iteration++ : iteration,
      calls,
      usage,
      finishReason,
      ...ending,
    };
  }

  return (tapeEvent) => {
    const step = scanner.push(tapeEvent);
    const facts = step && factsOf(step);
    if (!facts) return [];
    const timestamp_ms = Math.round(Date.parse(createdAt) + tapeEvent.t);
    const head = { timestamp_ms, correlation_id: null, run_id: id, parent_run_id: parent?.run, tags };
    return eventsOfStep(facts, id).map((event) => ({ ...head, event }));
  };
}
