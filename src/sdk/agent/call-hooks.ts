import { callSafely } from "../../base/warn.ts";
import { type Call, type Hook, hookName, type Verdict } from "../hooks/types.ts";
import { activeRun } from "../host.ts";
import type { AgentCall, CompactionAdvice, HookEvents, Question } from "./hooks.ts";
import type { AgentRun, AgentSession } from "./state.ts";
import { unlessCancelled } from "./time.ts";

export async function notifyHooks<Name extends "runStart" | "runEnd" | "afterCompact">(
  session: AgentSession,
  callback: Name,
  event: HookEvents[Name],
): Promise<void> {
  for (const [index, hook] of session.config.hooks.entries()) {
    const topic = `${callback} of "${hookName(hook, index)}" failed`;
    await callSafely(topic, () => hook[callback]?.({ ...event, sessionId: session.id } as never));
  }
}

export async function compactionAdvice(
  session: AgentSession,
  event: HookEvents["beforeCompact"],
): Promise<CompactionAdvice & { context: string[] }> {
  let { instructions } = event;
  const context: string[] = [];
  for (const hook of session.config.hooks) {
    const advice = (await hook.beforeCompact?.({ ...event, sessionId: session.id })) ?? {};
    if (advice.abort) return { abort: true, reason: advice.reason, context };
    instructions = advice.instructions ?? instructions;
    context.push(...(advice.context ?? []));
  }
  return { instructions, context };
}

/** The agent's hooks in the form that `guardCall` takes. An `ask` verdict goes to the agent's `ask` callback. */
export function dispatchHooks(run: AgentRun): Hook[] {
  return run.session.config.hooks.map((hook, index) => {
    const name = hookName(hook, index);
    async function before(call: Call) {
      const verdict = await hook.before?.(call as AgentCall);
      if (verdict?.action !== "ask") return verdict;
      return answer(run, { message: verdict.message, hook: name, call }).catch((error) => {
        // `guardCall` skips the cleanup of a hook whose `before` threw, but here only `ask` threw.
        callSafely(`the cleanup of "${name}" failed`, () => hook.cleanup?.(call, error));
        throw error;
      });
    }
    return {
      name,
      before: hook.before && before,
      after: hook.after?.bind(hook),
      cleanup: hook.cleanup?.bind(hook),
    };
  });
}

/** The answer is a step, so replay serves it and a fork from before it asks again. */
async function answer(
  { session, signal }: AgentRun,
  question: Question,
): Promise<Verdict & { reason?: string }> {
  const { ask } = session.config;
  const { message, hook, call } = question;
  if (!ask) return { action: "ask", message };
  const step = { kind: "effect", name: "ask", args: { hook, message, tool: call.name } } as const;
  const askNow = async () => (await ask(question)) === true;
  const recording = activeRun();
  const approved = await unlessCancelled(signal, () => (recording ? recording.call(step, askNow) : askNow()));
  if (approved === true) return { action: "continue", reason: `approved: ${message}` };
  return { action: "skip", reason: `not approved: ${message}` };
}
