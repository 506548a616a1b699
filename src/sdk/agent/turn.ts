import { messageOf } from "../../base/errors.ts";
import type { Usage } from "../../tape/messages.ts";
import { reportSpend } from "../hooks/spend.ts";
import type { Route } from "./breaker.ts";
import { publishToolCalls, publishTurn, strategyResolved } from "./envelopes.ts";
import { AgentError, hasCode, throwIfCancelled } from "./errors.ts";
import { type AgentMessage, type LanguageModel, type ModelRequest, outputText } from "./language-model.ts";
import { callModel } from "./model-call.ts";
import { notify } from "./observers.ts";
import type { Reply } from "./reply.ts";
import type { Run, Session } from "./state.ts";
import { stopwatch } from "./time.ts";
import { runToolCalls } from "./tool-calls.ts";

/** One model call and the tool calls it asks for. */
export async function takeTurn(run: Run): Promise<Reply> {
  const { session, turn } = run;
  const { reply, model, elapsed } = await firstReply(run);
  const { text, usage, calls } = reply;
  run.totalTurns += 1;
  if (reply.content.length > 0) run.messages.push({ role: "assistant", content: reply.content });
  if (usage) countUsage(run, model, usage);
  notify(session, { type: "stream_success", turn, model: model.modelId, ...tokensOf(usage) });
  notify(session, { type: "response", turn, text, ...(usage && { usage }) });

  let error = calls.length === 0 ? convergenceError(session, text) : undefined;
  const modelMs = elapsed();
  endPhase(run, "model", modelMs, usage, error);
  let totalMs = modelMs;
  if (calls.length > 0) {
    publishToolCalls(run, calls);
    try {
      run.messages.push({ role: "tool", content: await runToolCalls(run, calls) });
    } catch (thrown) {
      error = thrown instanceof Error ? thrown : new Error(messageOf(thrown), { cause: thrown });
    }
    totalMs = Math.max(elapsed(), modelMs);
    endPhase(run, "tools", totalMs - modelMs, usage, error);
  }
  publishTurn(run, reply, totalMs);
  if (error) throw error;
  return reply;
}

/** Starts the turn on the breaker's choice of model, and again on a fallback each time one fails for good. */
async function firstReply(run: Run): Promise<{ reply: Reply; model: LanguageModel; elapsed: () => number }> {
  const { session, signal, turn } = run;
  const { breaker } = session;
  let lastError: Error | undefined;

  for (let route = breaker.route(); route; route = breaker.usableFallback()) {
    throwIfCancelled(signal);
    const { model } = route;
    if (switchTo(session, model) || turn === 0) {
      strategyResolved(run, `${route === breaker.primary ? "primary" : "fallback"}:${model.modelId}`);
    }
    const elapsed = stopwatch("turn");
    notify(session, { type: "turn_start", turn, query: queryOf(run.messages.at(-1)) });
    try {
      const reply = await callModel(run, model, requestFor(run));
      breaker.succeeded(route);
      return { reply, model, elapsed };
    } catch (error) {
      const modelFailed = hasCode(error, "model_failed") || hasCode(error, "rate_limit_escalation");
      lastError = error as Error;
      if (modelFailed) countFailure(run, route, lastError);
      const durationMs = elapsed();
      endPhase(run, "model", durationMs, undefined, lastError);
      publishTurn(run, { usage: undefined, finishReason: modelFailed ? "error" : null }, durationMs);
      if (!modelFailed || breaker.chain.length === 0) throw error;
    }
  }
  const detail = lastError ? `; ${lastError.message}` : "";
  throw new AgentError("fallback_exhausted", `no fallback model is usable${detail}`, { cause: lastError });
}

function countFailure({ session, turn }: Run, route: Route, error: Error): void {
  const model = route.model.modelId;
  const tripped = session.breaker.failed(route, hasCode(error, "rate_limit_escalation"));
  const next = session.breaker.usableFallback();
  if (tripped && next) notify(session, { type: "fallback", from: model, to: next.model.modelId });
  notify(session, { type: "stream_failure", turn, model, error: error.message });
}

/** Returns whether that was a change. */
export function switchTo(session: Session, model: LanguageModel): boolean {
  const previous = session.serving;
  if (previous === model) return false;
  session.serving = model;
  notify(session, { type: "model_switched", from: previous.modelId, to: model.modelId });
  return true;
}

function requestFor({ session: { config }, messages }: Run): ModelRequest {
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

function countUsage(run: Run, model: LanguageModel, usage: Usage): void {
  for (const key of Object.keys(usage) as (keyof Usage)[]) run.usage[key] += usage[key];
  reportSpend(run.session.config.hooks, { model: model.modelId, provider: model.provider, usage });
}

function convergenceError(session: Session, text: string): Error | undefined {
  if (!session.convergence.record(text)) return undefined;
  const { action, replies } = session.config.convergence;
  notify(session, { type: "convergence_detected", action });
  if (action !== "stop" && action !== "ask_user") return undefined;
  return new AgentError("converged", `the last ${replies} replies were nearly the same`);
}

function endPhase(
  { session, turn }: Run,
  phase: "model" | "tools",
  durationMs: number,
  usage: Usage | undefined,
  error: Error | undefined,
): void {
  const outcome = error ? { success: false, error: error.message } : { success: true };
  notify(session, { type: "turn_end", turn, phase, ...outcome, durationMs, ...tokensOf(usage) });
}

function tokensOf(usage: Usage | undefined) {
  return { inputTokens: usage?.inputTokens ?? 0, outputTokens: usage?.outputTokens ?? 0 };
}
