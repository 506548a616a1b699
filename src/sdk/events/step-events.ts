// Derives typed events from steps. Live subscribers and exports get the same events.
import { AsyncLocalStorage } from "node:async_hooks";
import { shared } from "../../base/shared.ts";
import type { TypedEvent } from "../../tape/envelope.ts";
import type { FinishReason, Usage } from "../../tape/messages.ts";
import { activeRun, type FinishedStep } from "../host.ts";
import { hashArgs } from "./args-hash.ts";
import { U32_MAX } from "./envelope-fields.ts";

export type StepFacts = { elapsedMs: number; ok: boolean } & (
  | { kind: "tool" | "effect"; name: string; args: unknown }
  | {
      kind: "model";
      /** How many model calls had succeeded before it. */
      iteration: number;
      calls: readonly { name: string; args: unknown }[];
      usage: Usage | null;
      finishReason: FinishReason | null;
    }
);

/** Steps do not carry an agent's name, so these events use a fixed one. */
const AGENT_ID = "agent";

export function eventsOfStep(step: StepFacts, runId: string): TypedEvent[] {
  const { ok } = step;
  const elapsed_ms = wholeMs(step.elapsedMs);
  switch (step.kind) {
    case "tool":
      return [{ kind: "tool_invoked", tool_id: step.name, args_hash: hashArgs(step.args), elapsed_ms, ok }];
    case "effect":
      return [
        {
          kind: "workflow_step",
          workflow_id: runId,
          step_id: step.name,
          step_kind: "effect",
          elapsed_ms,
          ok,
        },
      ];
    case "model": {
      const streamed = step.calls.map(
        ({ name, args }): TypedEvent => ({
          kind: "tool_call_streamed",
          agent_id: AGENT_ID,
          tool_name: name,
          arguments_hash: hashArgs(args),
          iteration: step.iteration,
        }),
      );
      return [...streamed, agentTurn(AGENT_ID, step.usage, ok ? step.finishReason : "error", elapsed_ms)];
    }
  }
}

export function agentTurn(
  agentId: string,
  usage: Usage | null | undefined,
  finishReason: FinishReason | null,
  elapsedMs: number,
): TypedEvent {
  return {
    kind: "agent_turn",
    agent_id: agentId,
    input_tokens: count(usage?.inputTokens),
    output_tokens: count(usage?.outputTokens),
    reasoning_tokens: count(usage?.reasoningTokens),
    cached_tokens: count(usage?.cacheReadTokens),
    finish_reason: finishReason,
    elapsed_ms: elapsedMs,
  };
}

function count(tokens = 0): number {
  return Math.min(Math.max(Math.round(tokens), 0), U32_MAX);
}

function wholeMs(ms: number): number {
  return Math.max(Math.round(ms), 0);
}

type Claim = { kind: "model" } | { kind: "tool"; name: string };

const claims = shared("step-claims", () => new AsyncLocalStorage<Claim>());

/** Marks the steps that `work` makes as the agent loop's, which publishes their events by itself. */
export function ownSteps<Result>(claim: Claim, work: () => Result): Result {
  return activeRun() ? claims.run(claim, work) : work();
}

/** True for the loop's own model or tool call, and false for other steps inside one of its tools. */
export function isOwnedByLoop(step: FinishedStep): boolean {
  const claim = claims.getStore();
  if (claim?.kind === "tool") return step.kind === "tool" && step.name === claim.name;
  return claim !== undefined && step.kind === "http";
}
