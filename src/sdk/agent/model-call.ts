import { repeatable } from "../repeatable.ts";
import { AgentError } from "./errors.ts";
import { notify } from "./events.ts";
import type { LanguageModel, ModelRequest } from "./language-model.ts";
import type { Retries } from "./limits.ts";
import { attemptModel, type Failure } from "./model-attempt.ts";
import type { Reply } from "./reply.ts";
import type { AgentRun } from "./state.ts";
import { pause, stopwatch } from "./time.ts";

const JITTER = 0.1;

/** Calls one model, with retries, until it answers or no retry is left. */
export async function callModel(run: AgentRun, model: LanguageModel, request: ModelRequest): Promise<Reply> {
  const { session, signal, turn } = run;
  const { retries, timeouts } = session.config;
  const elapsed = stopwatch("deadline");
  let streamed = session.config.stream;
  let lastTry = false;
  let leftMs = timeouts.totalMs;
  const counts = { transient: 0, rate_limit: 0 };

  function onDelta(kind: "text" | "reasoning", delta: string): void {
    notify(run, { type: kind === "text" ? "text_delta" : "thinking_delta", turn, delta });
  }

  for (let attempt = 1; ; attempt++) {
    const limits = { ...timeouts, totalMs: leftMs };
    const result = await attemptModel({ model, request, streamed, timeouts: limits, signal, onDelta });
    if (!("kind" in result)) return result;

    const { kind, message, cause } = result;
    const failed = new AgentError("model_failed", `${model.modelId} failed: ${message}`, { cause });
    if (kind === "permanent" || lastTry) throw failed;
    const count = ++counts[kind];
    if (count > (kind === "transient" ? retries.transient : retries.rateLimit)) {
      if (!streamed || !retries.withoutStreaming) throw failed;
      streamed = false;
      lastTry = true;
    } else if (kind === "rate_limit" && count > retries.escalateAfter) {
      const text = `${model.modelId} was rate limited ${count} times: ${message}`;
      throw new AgentError("rate_limit_escalation", text, { cause });
    }

    leftMs = timeouts.totalMs - elapsed();
    if (leftMs <= 0) throw failed;
    const waitMs = lastTry ? 0 : Math.min(delayAfter(result, count, retries), leftMs);
    leftMs -= waitMs;
    if (leftMs > 0)
      notify(run, { type: "retry", turn, model: model.modelId, attempt, waitMs, error: message });
    await pause("retry", waitMs, signal);
    if (leftMs <= 0) throw failed;
  }
}

function delayAfter({ kind, retryAfterMs }: Failure, count: number, retries: Retries): number {
  if (kind === "rate_limit") {
    return Math.min(retryAfterMs ?? retries.rateLimitDelayMs, retries.maxRateLimitDelayMs);
  }
  const delay = Math.min(retries.delayMs * 2 ** (count - 1), retries.maxDelayMs);
  return repeatable("agent-jitter", () => Math.round(delay * (1 + JITTER * (2 * Math.random() - 1))));
}
