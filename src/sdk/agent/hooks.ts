import { callSafely, warnOnce } from "../../base/warn.ts";
import { type Answer, type Call, type Hook, hookName, type Verdict } from "../hooks/types.ts";
import { activeRun } from "../host.ts";
import type { EndReason } from "./errors.ts";
import type { Run, Session } from "./state.ts";
import { unlessCancelled } from "./time.ts";

export interface AgentCall extends Call {
  sessionId: string;
  turn: number;
}

export interface Question {
  message: string;
  hook: string;
  call: Call;
}

export type CompactionTrigger = "auto" | "manual";

export interface CompactionAdvice {
  /** The first abort decides. */
  abort?: boolean;
  reason?: string;
  /** For the compactor. The last hook's stand. */
  instructions?: string;
  /** For the compactor. Every hook's are kept. */
  context?: readonly string[];
}

interface HookEvents {
  runStart: { model: string; workingDirectory: string };
  runEnd: { reason: EndReason; totalTurns: number; totalTokens: number; durationSecs: number };
  beforeCompact: {
    trigger: CompactionTrigger;
    instructions?: string;
    messageCount: number;
    tokensBefore: number;
    contextWindow: number;
  };
  afterCompact: {
    trigger: CompactionTrigger;
    messagesCompacted: number;
    tokensSaved: number;
    tokensAfter: number;
    durationMs: number;
  };
}

type Told<Name extends keyof HookEvents> = HookEvents[Name] & { sessionId: string };

/** A dispatch hook that may also follow runs and compactions. */
export interface AgentHook extends Hook {
  before?(call: AgentCall): Answer<Verdict>;
  beforeCompact?(event: Told<"beforeCompact">): Answer<CompactionAdvice>;
  /** These three are awaited but decide nothing, so their errors are only logged. */
  runStart?(event: Told<"runStart">): unknown;
  runEnd?(event: Told<"runEnd">): unknown;
  afterCompact?(event: Told<"afterCompact">): unknown;
}

export async function tellHooks<Name extends "runStart" | "runEnd" | "afterCompact">(
  session: Session,
  callback: Name,
  event: HookEvents[Name],
): Promise<void> {
  for (const [index, hook] of session.config.hooks.entries()) {
    try {
      await hook[callback]?.({ ...event, sessionId: session.id } as never);
    } catch (error) {
      warnOnce(`${callback} of "${hookName(hook, index)}" failed`, error);
    }
  }
}

export async function compactionAdvice(
  session: Session,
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

/** The agent's hooks as dispatch takes them, with `ask` put to the agent's callback. */
export function dispatchHooks(run: Run): Hook[] {
  return run.session.config.hooks.map((hook, index) => {
    const name = hookName(hook, index);
    async function before(call: Call) {
      const verdict = await hook.before?.(call as AgentCall);
      if (verdict?.action !== "ask") return verdict;
      return answer(run, { message: verdict.message, hook: name, call }).catch((error) => {
        // Dispatch does not clean up a hook whose `before` failed, but this one's returned.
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
async function answer({ session, signal }: Run, question: Question): Promise<Verdict & { reason?: string }> {
  const { ask } = session.config;
  const { message, hook, call } = question;
  if (!ask) return { action: "ask", message };
  const step = { kind: "effect", name: "ask", args: { hook, message, tool: call.name } } as const;
  const put = async () => (await ask(question)) === true;
  const recording = activeRun();
  const approved = await unlessCancelled(signal, () => (recording ? recording.call(step, put) : put()));
  if (approved === true) return { action: "continue", reason: `approved: ${message}` };
  return { action: "skip", reason: `not approved: ${message}` };
}
