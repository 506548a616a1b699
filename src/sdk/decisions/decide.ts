import { messageOf, RetakeError } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { shared } from "../../base/shared.ts";
import { toExact, writeExact } from "../events/exact-json.ts";
import { type ActiveRun, activeRun } from "../host.ts";
import { repeatable } from "../repeatable.ts";
import type { DecisionRecord } from "./jsonl.ts";

export interface Choice {
  options: readonly string[];
  /** Need not be among the options: `choseListedOption` says whether it is. */
  chosen: string;
  rationale?: string;
  /** Any JSON value. It is copied at once. */
  meta?: unknown;
}

export interface Decision {
  /** Unique, and sorts in the order in which decisions were made. */
  readonly id: string;
  /** Epoch nanoseconds. */
  readonly timestamp: string;
  readonly options: readonly string[];
  readonly chosen: string;
  readonly rationale: string;
  readonly meta: Json;
  readonly choseListedOption: boolean;
  readonly outcome: string | null;
  /** Records the outcome on the tape of the run that made the decision. A later call replaces an earlier one. */
  setOutcome(outcome: string): void;
}

/** `setOutcome` writes to the tape of `run`. */
export function toDecision(record: DecisionRecord, run?: ActiveRun): Decision {
  const decision = {
    id: record.id,
    timestamp: record.timestamp,
    options: [...record.options],
    chosen: record.chosen,
    rationale: record.rationale,
    meta: JSON.parse(record.meta) as Json,
    choseListedOption: record.options.includes(record.chosen),
    outcome: record.outcome,
    setOutcome(outcome: string) {
      if (typeof outcome !== "string") throw new RetakeError("bad_usage", "an outcome must be a string");
      decision.outcome = outcome;
      run?.annotate({ type: "decision.outcome", id: record.id, outcome });
    },
  };
  // Not enumerable, so that a decision prints, compares and clones as plain data.
  return Object.defineProperty(decision, "setOutcome", { enumerable: false });
}

/**
 * Records a choice and the reason for it, on the tape if there is one.
 *
 * @throws {RetakeError} `bad_usage` if an option, the choice or the rationale is not a string, or `meta` is not JSON.
 * @example
 * import { decide } from "retake";
 *
 * const decision = decide({ options: ["refund", "escalate"], chosen: "refund", rationale: "Under the limit" });
 * decision.setOutcome("Customer accepted");
 */
export function decide(choice: Choice): Decision {
  return toDecision(recordChoice(choice), activeRun());
}

export function recordChoice({ options, chosen, rationale = "", meta }: Choice): DecisionRecord {
  if (!Array.isArray(options) || [...options, chosen, rationale].some((text) => typeof text !== "string")) {
    throw new RetakeError("bad_usage", "a decision's options, choice and rationale must be strings", {
      hint: 'For example: { options: ["refund", "escalate"], chosen: "refund", rationale: "Under the limit" }.',
    });
  }
  const metaText = metaJson(meta);
  const made = {
    ...repeatable("decision", nextStamp),
    options: [...options],
    chosen,
    rationale,
    meta: metaText,
  };
  activeRun()?.annotate({ type: "decision", ...made });
  return { ...made, outcome: null };
}

function metaJson(meta: unknown): string {
  try {
    return writeExact(toExact(meta));
  } catch (error) {
    throw new RetakeError("bad_usage", `a decision's meta is not JSON: ${messageOf(error)}`, {
      cause: error,
    });
  }
}

const NANOS_PER_MS = 1_000_000n;
const sequence = shared("decision-sequence", () => ({ count: 0, lastNanos: 0n }));

/** Timestamps strictly increase, even if the system clock goes backwards. */
function nextStamp(): { id: string; timestamp: string } {
  // The digits below a millisecond keep apart the ids of processes that decide at the same moment.
  const clock = BigInt(Math.floor(Date.now())) * NANOS_PER_MS + (process.hrtime.bigint() % NANOS_PER_MS);
  const nanos = clock > sequence.lastNanos ? clock : sequence.lastNanos + 1n;
  sequence.lastNanos = nanos;
  return { id: decisionId(nanos, sequence.count++), timestamp: String(nanos) };
}

export function decisionId(nanos: bigint, count: number): string {
  return `dec_${nanos.toString(16).padStart(16, "0")}${count.toString(16).padStart(8, "0")}`;
}
