import type { Message, ToolDefinition } from "../../tape/messages.ts";
import { sameJson } from "../values.ts";

/** Most requests do not name their conversation, so the call that one follows is inferred from the messages. */

export interface CallShape {
  parent: number | null;
  messages: readonly Message[];
  tools: ToolDefinition[];
  /** The ids of the tool calls in its reply. */
  asked: readonly string[];
}

/** The evidence that a later call continues an earlier one, from weakest to strongest. */
export const CONTINUATION = {
  none: 0,
  /** The earlier call asked for tools, and the later one has the same tools and a shorter history: a compaction. */
  compacts: 1,
  sameFirstMessage: 2,
  answersToolCalls: 3,
  extendsHistory: 4,
} as const;

/** How far from its end a history is searched for the previous call's last message. */
const TAIL = 64;
/** How many calls with the same prompt are searched for the one whose tool calls are answered. */
const DUPLICATES_SEARCHED = 8;

/** The candidate that `later` most likely continues. Candidates come newest first. */
export function findPrevious<Call extends CallShape>(
  later: Omit<CallShape, "asked">,
  candidates: Iterable<Call>,
): { call: Call; score: number } | undefined {
  let best: { call: Call; score: number } | undefined;
  let duplicatesLeft = DUPLICATES_SEARCHED;
  for (const call of candidates) {
    const score = continuationScore(call, later);
    if (score === CONTINUATION.extendsHistory && answers(later.messages, call.asked)) {
      const isAsLong = best?.score !== score || best.call.messages.length === call.messages.length;
      if (isAsLong) return { call, score };
    }
    if (score > (best?.score ?? CONTINUATION.none)) best = { call, score };
    // Calls with the same prompt differ only in the ids of their tool calls, so a few more are checked for those.
    if (
      best?.score === CONTINUATION.extendsHistory &&
      (best.call.asked.length === 0 || duplicatesLeft-- === 0)
    )
      break;
  }
  return best;
}

function continuationScore(earlier: CallShape, later: Omit<CallShape, "asked">): number {
  // A trace may record a call without its messages.
  if (later.messages.length === 0) return CONTINUATION.none;
  const first = earlier.messages.find(isNotSystem);
  const hasSameFirst = first !== undefined && sameJson(first, later.messages.find(isNotSystem));
  if (holdsEndOf(earlier.messages, later.messages, hasSameFirst)) return CONTINUATION.extendsHistory;
  if (earlier.parent !== later.parent) return CONTINUATION.none;
  if (answers(later.messages, earlier.asked)) return CONTINUATION.answersToolCalls;
  // A question that is asked again after it was answered starts a new conversation.
  const startsOver = earlier.asked.length === 0 && later.messages.at(-1) === later.messages.find(isNotSystem);
  if (hasSameFirst) return startsOver ? CONTINUATION.none : CONTINUATION.sameFirstMessage;

  const hasShrunk = earlier.asked.length > 0 && later.messages.length < earlier.messages.length;
  return hasShrunk && sameJson(earlier.tools, later.tools) ? CONTINUATION.compacts : CONTINUATION.none;
}

/** One equal message, such as "yes", is weak evidence, so the first message or the one before it must match too. */
function holdsEndOf(earlier: readonly Message[], later: readonly Message[], hasSameFirst: boolean): boolean {
  const last = earlier.at(-1);
  const beforeLast = earlier.at(-2);
  if (!last) return false;
  const isAt = (index: number) =>
    sameJson(last, later[index]) &&
    (hasSameFirst ||
      (beforeLast !== undefined && isNotSystem(beforeLast) && sameJson(beforeLast, later[index - 1])));
  if (isAt(earlier.length - 1)) return true;
  for (let index = later.length - 1; index >= Math.max(0, later.length - TAIL); index--) {
    if (isAt(index)) return true;
  }
  return false;
}

function answers(messages: readonly Message[], asked: readonly string[]): boolean {
  if (asked.length === 0) return false;
  return messages
    .slice(-asked.length - 1)
    .some(({ parts }) => parts.some((part) => part.type === "tool_result" && asked.includes(part.id)));
}

function isNotSystem({ role }: Message): boolean {
  return role !== "system";
}
