import { strategyResolved } from "./envelopes.ts";
import { AgentError } from "./errors.ts";
import { type CompactionTrigger, compactionAdvice, tellHooks } from "./hooks.ts";
import type { AgentMessage } from "./language-model.ts";
import { notify } from "./observers.ts";
import type { Run, Session } from "./state.ts";
import { stopwatch, unlessCancelled } from "./time.ts";

export type Compactor = (request: {
  messages: AgentMessage[];
  instructions: string | undefined;
  /** What hooks want kept. */
  context: string[];
  signal: AbortSignal;
}) => AgentMessage[] | PromiseLike<AgentMessage[]>;

type Conversation = Pick<Run, "session" | "signal" | "messages">;

const CHARACTERS_PER_TOKEN = 4;
const EMERGENCY_PERCENT = 95;
const SHORT_HISTORY = 6;
const KEPT_AT_END = 4;

/** A file costs what its provider makes of it, which has little to do with its size in bytes. */
const CHARACTERS_PER_FILE = 4000;

/** Compacts when the context is nearly full, and fails the run only if it then still does not fit. */
export async function fitContext(run: Run): Promise<void> {
  const { contextWindow, compactThreshold, autoCompact } = run.session.config;
  if (contextWindow === 0) return;
  const tokens = () => estimateTokens(run.session, run.messages);
  const percent = (100 * tokens()) / contextWindow;
  const overThreshold = autoCompact && compactThreshold > 0 && percent > compactThreshold;
  if (!overThreshold && percent < EMERGENCY_PERCENT) return;

  let pass: Pass;
  do {
    const elapsed = stopwatch("compaction");
    pass = await compact(run, "auto");
    if (pass.saved) strategyResolved(run, "compaction", elapsed());
    if (tokens() <= contextWindow) return;
  } while (pass.saved);
  const problem = `the context of about ${tokens()} tokens is over the window of ${contextWindow}`;
  throw new AgentError("context_exceeded", `${problem}, and compaction ${pass.why}`);
}

type Pass = { saved: true } | { saved: false; why: string };

/** One pass. What it saves replaces the session's history for good, even if the run later fails. */
export async function compact(
  conversation: Conversation,
  trigger: CompactionTrigger,
  given?: string,
): Promise<Pass> {
  const { session, signal, messages } = conversation;
  const { contextWindow, compactor = keepEnds } = session.config;
  const tokensBefore = estimateTokens(session, messages);
  const size = { messageCount: messages.length, tokensBefore, contextWindow };
  const { abort, reason, instructions, context } = await unlessCancelled(signal, () =>
    compactionAdvice(session, { trigger, instructions: given, ...size }),
  );
  if (abort) return { saved: false, why: reason ? `was aborted: ${reason}` : "was aborted" };

  const elapsed = stopwatch("compactor");
  const request = { messages: [...messages], instructions, context, signal };
  const kept = await unlessCancelled(signal, () => compactor(request));
  if (!Array.isArray(kept) || kept.length === 0) throw new TypeError("the compactor returned no messages");
  const tokensAfter = estimateTokens(session, kept);
  const tokensSaved = tokensBefore - tokensAfter;
  if (tokensSaved <= 0) return { saved: false, why: "saved nothing" };

  conversation.messages = [...kept];
  session.history = [...kept];
  notify(session, { type: "compaction", tokensBefore, tokensAfter, tokensSaved });
  const messagesCompacted = messages.filter((message) => !kept.includes(message)).length;
  const durationMs = elapsed();
  await tellHooks(session, "afterCompact", {
    trigger,
    messagesCompacted,
    tokensSaved,
    tokensAfter,
    durationMs,
  });
  return { saved: true };
}

/** Keeps the first message and the last few, without parting a tool call from its result. */
const keepEnds: Compactor = ({ messages, context }) => {
  if (messages.length <= SHORT_HISTORY) return messages;
  let cut = messages.length - KEPT_AT_END;
  while (cut > 1 && messages[cut]?.role === "tool") cut -= 1;
  const notes = context.map((text): AgentMessage => ({ role: "user", content: [{ type: "text", text }] }));
  return [...messages.slice(0, 1), ...notes, ...messages.slice(cut)];
};

/** Remembered, so that a turn costs what it adds rather than the whole history. */
const lengths = new WeakMap<AgentMessage, number>();

function estimateTokens({ config }: Session, messages: readonly AgentMessage[]): number {
  let characters = (config.system?.length ?? 0) + JSON.stringify(config.toolDefinitions).length;
  for (const message of messages) {
    const length = lengths.get(message) ?? lengthOf(message);
    lengths.set(message, length);
    characters += length;
  }
  return Math.ceil(characters / CHARACTERS_PER_TOKEN);
}

function lengthOf(message: AgentMessage): number {
  let length = 0;
  for (const part of message.content) {
    if (part.type === "file") length += CHARACTERS_PER_FILE;
    else length += "text" in part ? part.text.length : JSON.stringify(part).length;
  }
  return length;
}
