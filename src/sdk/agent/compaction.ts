import { compactionAdvice, notifyHooks } from "./call-hooks.ts";
import { AgentError } from "./errors.ts";
import { notify } from "./events.ts";
import type { CompactionTrigger } from "./hooks.ts";
import type { AgentMessage } from "./language-model.ts";
import type { Compactor } from "./options.ts";
import type { AgentRun, AgentSession } from "./state.ts";
import { stopwatch, unlessCancelled } from "./time.ts";

type Conversation = Pick<AgentRun, "session" | "signal" | "messages">;

const CHARACTERS_PER_TOKEN = 4;
const EMERGENCY_PERCENT = 95;
const SHORT_HISTORY = 6;
const KEPT_AT_END = 4;

/** A fixed estimate, since a file's token count depends on the provider more than on its size in bytes. */
const CHARACTERS_PER_FILE = 4000;

/** Compacts when the context is nearly full, and fails the run only if it then still does not fit. */
export async function fitContext(run: AgentRun): Promise<void> {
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
    if (pass.saved) notify(run, { type: "context_reduced", elapsedMs: elapsed() });
    if (tokens() <= contextWindow) return;
  } while (pass.saved);
  const problem = `the context of about ${tokens()} tokens is over the window of ${contextWindow}`;
  throw new AgentError("context_exceeded", `${problem}, and compaction ${pass.why}`);
}

type Pass = { saved: true } | { saved: false; why: string };

/** Compacts once. A shorter result replaces the session's history, even if the run later fails. */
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
  notify(conversation, { type: "compaction", tokensBefore, tokensAfter, tokensSaved });
  const messagesCompacted = messages.filter((message) => !kept.includes(message)).length;
  const durationMs = elapsed();
  await notifyHooks(session, "afterCompact", {
    trigger,
    messagesCompacted,
    tokensSaved,
    tokensAfter,
    durationMs,
  });
  return { saved: true };
}

/** Keeps the first message and the last few, without separating a tool call from its result. */
const keepEnds: Compactor = ({ messages, context }) => {
  if (messages.length <= SHORT_HISTORY) return messages;
  let cut = messages.length - KEPT_AT_END;
  while (cut > 1 && messages[cut]?.role === "tool") cut -= 1;
  const notes = context.map((text): AgentMessage => ({ role: "user", content: [{ type: "text", text }] }));
  return [...messages.slice(0, 1), ...notes, ...messages.slice(cut)];
};

/** A cache, so that each turn measures only its new messages. */
const lengths = new WeakMap<AgentMessage, number>();

function estimateTokens({ config }: AgentSession, messages: readonly AgentMessage[]): number {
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
