import type { FinishReason } from "./messages.ts";

/** An unsigned 64-bit integer: a decimal string wherever a number would lose digits. */
export type U64 = number | string;

/** Field names are those of the envelope JSONL format. Hashes are always decimal strings. */
export type TypedEvent =
  | {
      kind: "strategy_resolved";
      strategy: string;
      agent_id: string | null;
      elapsed_ms: U64;
      tokens_used: number;
    }
  | { kind: "tool_invoked"; tool_id: string; args_hash: string; elapsed_ms: U64; ok: boolean }
  | {
      kind: "tool_call_streamed";
      agent_id: string;
      tool_name: string;
      arguments_hash: string;
      iteration: number;
    }
  | {
      kind: "agent_turn";
      agent_id: string;
      input_tokens: number;
      output_tokens: number;
      reasoning_tokens: number;
      cached_tokens: number;
      finish_reason: FinishReason | null;
      elapsed_ms: U64;
    }
  | {
      kind: "workflow_step";
      workflow_id: string;
      step_id: string;
      step_kind: string;
      elapsed_ms: U64;
      ok: boolean;
    }
  | {
      kind: "harness_iteration";
      harness_id: string;
      iteration: U64;
      outcome: string;
      budget_remaining_tokens: number;
    }
  | { kind: "backpressure"; actor_path: string; queued: number; dropped: number };

export interface Envelope {
  timestamp_ms: number;
  correlation_id: string | null;
  run_id?: string;
  parent_run_id?: string;
  tags?: string[];
  event: TypedEvent;
}
