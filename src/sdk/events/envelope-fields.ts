import type { TypedEvent, U64 } from "../../tape/envelope.ts";
import { FINISH_REASONS } from "../../tape/messages.ts";
import { U64_MAX } from "./exact-json.ts";

/** A `?` marks a field that may be left out: text then reads as `null` and a count as 0. */
export type FieldType = "text" | "text?" | "flag" | "u32" | "u32?" | "u64" | "hash" | "finish?";

type FieldsByKind = {
  [Event in TypedEvent as Event["kind"]]: Record<Exclude<keyof Event, "kind">, FieldType>;
};

/** The fields of each kind, in the order in which they are written. */
const FIELDS: FieldsByKind = {
  strategy_resolved: { strategy: "text", agent_id: "text?", elapsed_ms: "u64", tokens_used: "u32" },
  tool_invoked: { tool_id: "text", args_hash: "hash", elapsed_ms: "u64", ok: "flag" },
  tool_call_streamed: { agent_id: "text", tool_name: "text", arguments_hash: "hash", iteration: "u32" },
  agent_turn: {
    agent_id: "text",
    input_tokens: "u32",
    output_tokens: "u32",
    reasoning_tokens: "u32?",
    cached_tokens: "u32?",
    finish_reason: "finish?",
    elapsed_ms: "u64",
  },
  workflow_step: { workflow_id: "text", step_id: "text", step_kind: "text", elapsed_ms: "u64", ok: "flag" },
  harness_iteration: {
    harness_id: "text",
    iteration: "u64",
    outcome: "text",
    budget_remaining_tokens: "u32",
  },
  backpressure: { actor_path: "text", queued: "u32", dropped: "u32" },
};

export const U32_MAX = 2 ** 32 - 1;

export function fieldsOf(kind: unknown): [name: string, type: FieldType][] {
  if (typeof kind !== "string" || !Object.hasOwn(FIELDS, kind)) {
    throw new TypeError(`\`kind\` must be one of ${Object.keys(FIELDS).join(", ")}`);
  }
  return Object.entries(FIELDS[kind as TypedEvent["kind"]]);
}

export function isInteger(type: FieldType): boolean {
  return type === "hash" || type.startsWith("u");
}

/** Builds a checked event. `field` gives each value, integers as bigints. Throws a `TypeError`. */
export function readEvent(kind: unknown, field: (name: string, type: FieldType) => unknown): TypedEvent {
  const fields = fieldsOf(kind).map(([name, type]) => [name, readField(name, type, field(name, type))]);
  return { kind, ...Object.fromEntries(fields) };
}

function readField(name: string, type: FieldType, value: unknown): U64 | boolean | null {
  function refuse(expected: string): never {
    throw new TypeError(value === undefined ? `\`${name}\` is missing` : `\`${name}\` must be ${expected}`);
  }

  function integer(max: bigint | number): bigint {
    const fits = typeof value === "bigint" && value >= 0n && value <= max;
    return fits ? value : refuse(`a whole number from 0 to ${max}`);
  }

  if (type === "u32?" && value === undefined) return 0;
  if ((type === "text?" || type === "finish?") && value == null) return null;
  switch (type) {
    case "text":
    case "text?":
      return typeof value === "string" ? value : refuse("a string");
    case "finish?":
      return (
        FINISH_REASONS.find((reason) => reason === value) ?? refuse(`one of ${FINISH_REASONS.join(", ")}`)
      );
    case "flag":
      return typeof value === "boolean" ? value : refuse("true or false");
    case "u32":
    case "u32?":
      return Number(integer(U32_MAX));
    case "u64":
      return numberIfSafe(integer(U64_MAX));
    case "hash":
      return String(integer(U64_MAX));
  }
}

function numberIfSafe(integer: bigint): U64 {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : String(integer);
}
