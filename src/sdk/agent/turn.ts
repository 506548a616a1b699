import { messageOf } from "../../base/errors.ts";
import { addCounts } from "../../providers/usage.ts";
import type { Usage } from "../../tape/messages.ts";
import { reportSpend } from "../hooks/spend.ts";
import type { Candidate } from "./breaker.ts";
import { AgentError, hasCode, throwIfCancelled } from "./errors.ts";
import { notify, type TurnTotals } from "./events.ts";
import { type AgentMessage, type LanguageModel, type ModelRequest, outputText } from "./language-model.ts";
import { callModel } from "./model-call.ts";
import type { Reply } from "./reply.ts";
import type { AgentRun, AgentSession } from "./state.ts";
import { stopwatch } from "./time.ts";
import { runToolCalls } from "./tool-calls.ts";

/** One model call and the tool calls it asks for. */
export async function takeTurn(run: AgentRun): Promise<Reply> {
  const { turn } = run;
  const { reply, model, elapsed } = await firstReply(run);
  const { text, usage, calls } = reply;
  run.totalTurns += 1;
  if (reply.content.length > 0) run.messages.push({ role: "assistant", content: reply.content });
  if (usage) countUsage(run, model, usage);
  notify(run, { type: "stream_success", turn, model: model.modelId, ...tokensOf(usage) });
  notify(run, { type: "response", turn, text, ...(usage && { usage }) });

  let error = calls.length === 0 ? convergenceError(run, text) : undefined;
  const modelMs = elapsed();
  const totals = (elapsedMs: number) => ({ usage, finishReason: reply.finishReason, elapsedMs });
  if (calls.length === 0) {
    endPhase(run, { phase: "model", durationMs: modelMs, usage, error, totals: totals(modelMs) });
  } else {
    endPhase(run, { phase: "model", durationMs: modelMs, usage });
    try {
      run.messages.push({ role: "tool", content: await runToolCalls(run, calls) });
    } catch (thrown) {
      error = thrown instanceof Error ? thrown : new Error(messageOf(thrown), { cause: thrown });
    }
    const totalMs = Math.max(elapsed(), modelMs);
    endPhase(run, { phase: "tools", durationMs: totalMs - modelMs, usage, error, totals: totals(totalMs) });
  }
  if (error) throw error;
  return reply;
}

/** Starts the turn on the breaker's choice of model, and again on a fallback each time a model's retries run out. */
async function firstReply(
  run: AgentRun,
): Promise<{ reply: Reply; model: LanguageModel; elapsed: () => number }> {
  const { session, signal, turn } = run;
  const { breaker } = session;
  let lastError: Error | undefined;

  for (let candidate = breaker.route(); candidate; candidate = breaker.usableFallback()) {
    throwIfCancelled(signal);
    const { model } = candidate;
    if (switchTo(session, model) || turn === 0) {
      const strategy = `${candidate === breaker.primary ? "primary" : "fallback"}:${model.modelId}`;
      notify(run, { type: "model_chosen", strategy });
    }
    const elapsed = stopwatch("turn");
    const query = queryOf(run.messages.at(-1));
    notify(run, { type: "turn_start", turn, query });
    try {
      const reply = await callModel(run, model, requestFor(run));
      breaker.succeeded(candidate);
      return { reply, model, elapsed };
    } catch (error) {
      const modelFailed = hasCode(error, "model_failed") || hasCode(error, "rate_limit_escalation");
      lastError = error as Error;
      if (modelFailed) countFailure(run, candidate, lastError);
      const durationMs = elapsed();
      const totals: TurnTotals = {
        usage: undefined,
        finishReason: modelFailed ? "error" : null,
        elapsedMs: durationMs,
      };
      endPhase(run, { phase: "model", durationMs, error: lastError, totals });
      if (!modelFailed || breaker.chain.length === 0) throw error;
    }
  }
  const detail = lastError ? `; ${lastError.message}` : "";
  throw new AgentError("fallback_exhausted", `no fallback model is usable${detail}`, { cause: lastError });
}

function countFailure(run: AgentRun, candidate: Candidate, error: Error): void {
  const { session, turn } = run;
  const model = candidate.model.modelId;
  const tripped = session.breaker.failed(candidate, hasCode(error, "rate_limit_escalation"));
  const next = session.breaker.usableFallback();
  if (tripped && next) notify(run, { type: "fallback", from: model, to: next.model.modelId });
  notify(run, { type: "stream_failure", turn, model, error: error.message });
}

/** Sets the current model, and returns whether it changed. */
export function switchTo(session: AgentSession, model: LanguageModel): boolean {
  const previous = session.currentModel;
  if (previous === model) return false;
  session.currentModel = model;
  notify({ session }, { type: "model_switched", from: previous.modelId, to: model.modelId });
  return true;
}

function requestFor({ session: { config }, messages }: AgentRun): ModelRequest {
  const system = config.system ? [{ role: "system" as const, content: config.system }] : [];
  const tools = config.toolDefinitions.length > 0 ? config.toolDefinitions : undefined;
  return { ...config.settings, prompt: [...system, ...messages], tools };
}

function queryOf(message: AgentMessage | undefined): string {
  const texts = (message?.content ?? []).flatMap((part) => {
    if (part.type === "tool-result") return outputText(part.output);
    return part.type === "text" ? part.text : [];
  });
  return texts.join("\n");
}

function countUsage(run: AgentRun, model: LanguageModel, usage: Usage): void {
  Object.assign(run.usage, addCounts(run.usage, usage));
  reportSpend(run.session.config.hooks, { model: model.modelId, provider: model.provider, usage });
}

function convergenceError(run: AgentRun, text: string): Error | undefined {
  const { session } = run;
  if (!session.convergence.record(text)) return undefined;
  const { action, replies } = session.config.convergence;
  notify(run, { type: "convergence_detected", action });
  if (action !== "stop" && action !== "ask_user") return undefined;
  return new AgentError("converged", `the last ${replies} replies were nearly the same`);
}

interface PhaseEnd {
  phase: "model" | "tools";
  durationMs: number;
  usage?: Usage;
  error?: Error;
  /** Set if the turn ends with this phase. */
  totals?: TurnTotals;
}

function endPhase(run: AgentRun, { phase, durationMs, usage, error, totals }: PhaseEnd): void {
  const outcome = error ? { success: false, error: error.message } : { success: true };
  const tokens = tokensOf(usage);
  notify(run, { type: "turn_end", turn: run.turn, phase, ...outcome, durationMs, ...tokens, detail: totals });
}

function tokensOf(usage: Usage | undefined) {
  return { inputTokens: usage?.inputTokens ?? 0, outputTokens: usage?.outputTokens ?? 0 };
}
