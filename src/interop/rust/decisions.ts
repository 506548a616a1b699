import { derivedDecisions } from "../../analysis/decisions.ts";
import type { DerivedDecision } from "../../analysis/types.ts";
import { mapStrings } from "../../analysis/values.ts";
import { messageOf } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { decisionId } from "../../sdk/decisions/decide.ts";
import { type DecisionRecord, readDecisionLine, writeDecisionLine } from "../../sdk/decisions/jsonl.ts";
import { toExact, writeExact } from "../../sdk/events/exact-json.ts";
import { isStepEvent } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import type { Exporter, Importer } from "../format.ts";
import { identityOf } from "../values.ts";
import { exactRecords } from "./exact-records.ts";

/** Decision logs, as `DecisionLog` and the Rust crate `agent-decision-log` write them. A file is one run. */

export const decisionsImporter: Importer = {
  name: "decisions",
  detect: ({ firstItem }) => firstItem?.has("options", "chosen") ?? false,

  *read(input) {
    const records = () => exactRecords(input, readDecisionLine);
    const [first] = records();
    if (!first) return;
    yield {
      // Without the outcome, which a later save of the same log may have gained.
      identity: identityOf({ ...first, outcome: null }),
      name: input.stem,
      build(run) {
        run.lack("model and tool calls");
        for (const { outcome, ...made } of records()) {
          run.annotate({ type: "decision", ...made }, { at: Number(BigInt(made.timestamp) / 1_000_000n) });
          if (outcome !== null) run.annotate({ type: "decision.outcome", id: made.id, outcome });
        }
      },
    };
  },
};

export const decisionsExporter: Exporter = {
  name: "decisions",
  extension: ".decisions.jsonl",

  *write({ tape, options }) {
    const { made, stepEnds } = readDecisions(tape, options?.sidecar?.outcomes);
    const lineOf = ({ record, offset }: Made) => checkedLine(tape, record, offset);
    const startedAt = Date.parse(tape.header.createdAt);
    let written = 0;
    let count = 0;
    for (const derived of derivedDecisions(tape)) {
      for (let next = made[written]; next && next.afterStep < derived.step; next = made[++written]) {
        yield lineOf(next);
      }
      yield writeDecisionLine(asRecord(derived, startedAt + (stepEnds.get(derived.step) ?? 0), count++));
    }
    for (const rest of made.slice(written)) yield lineOf(rest);
  },
};

interface Made {
  record: DecisionRecord;
  /** The latest step that had started. */
  afterStep: number;
  offset: number;
}

/** Reads the events directly, because the views of a tape parse `meta` and so round its numbers. */
function readDecisions(tape: Tape, lateOutcomes: unknown) {
  const made: Made[] = [];
  const latestById = new Map<string, DecisionRecord>();
  const stepEnds = new Map<number, number>();
  let afterStep = 0;

  function setOutcome(id: string, outcome: unknown): void {
    const record = latestById.get(id);
    if (record && typeof outcome === "string") record.outcome = outcome;
  }

  for (const { event, offset } of tape.entries()) {
    if (event.type === "step.start") afterStep = event.n;
    if (isStepEvent(event)) stepEnds.set(event.n, event.t);
    if (event.type === "decision.outcome") setOutcome(event.id, event.outcome);
    if (event.type === "decision") {
      const record = { ...event, outcome: null };
      made.push({ record, afterStep, offset });
      latestById.set(record.id, record);
    }
  }
  for (const [id, outcome] of Object.entries(isRecord(lateOutcomes) ? lateOutcomes : {}))
    setOutcome(id, outcome);
  return { made, stepEnds };
}

/** Validates the line, because `Tape` does not check the content of `timestamp` or `meta`. */
function checkedLine(tape: Tape, record: DecisionRecord, offset: number): string {
  const line = writeDecisionLine(mapStrings(record, tape.expand));
  try {
    return writeDecisionLine(readDecisionLine(line));
  } catch (error) {
    throw tape.damaged(offset, `the decision is not valid: ${messageOf(error)}`);
  }
}

function asRecord(derived: DerivedDecision, epochMs: number, count: number): DecisionRecord {
  const { options, chosen, rationale, outcome, step, callId, status } = derived;
  const nanos = BigInt(Math.max(0, Math.round(epochMs * 1000))) * 1000n;
  const verdicts = derived.verdicts.map(({ hook, action, reason }) => ({ hook, action, reason }));
  const meta = writeExact(toExact({ derived: true, step, callId, status, verdicts }));
  return {
    id: decisionId(nanos, count),
    timestamp: String(nanos),
    options,
    chosen,
    rationale,
    outcome,
    meta,
  };
}
