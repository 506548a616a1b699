import type { Message, ToolDefinition } from "../tape/messages.ts";
import { sameJson } from "./values.ts";

/** Requests do not name their conversation, so which call another follows is read from their messages. */

export interface CallShape {
  parent: number | null;
  messages: readonly Message[];
  tools: ToolDefinition[];
  /** The ids of the tool calls in its reply. */
  asked: readonly string[];
}

export const KINSHIP = {
  none: 0,
  /** The same agent in mid-task, with a shorter history and nothing else in common: a compaction. */
  sameAgent: 1,
  sameOpening: 2,
  answersItsCalls: 3,
  carriesOn: 4,
} as const;

/** How far from its end a history is searched for the previous call's last message. */
const TAIL = 64;
const TWINS_SEARCHED = 8;

/** Of earlier calls, newest first, the one that `later` follows most surely. */
export function findPrevious<Call extends CallShape>(
  later: Omit<CallShape, "asked">,
  candidates: Iterable<Call>,
): { call: Call; kinship: number } | undefined {
  let best: { call: Call; kinship: number } | undefined;
  let twinsLeft = TWINS_SEARCHED;
  for (const call of candidates) {
    const kinship = kinshipOf(call, later);
    if (kinship === KINSHIP.carriesOn && answers(later.messages, call.asked)) {
      const isTwin = best?.kinship !== kinship || best.call.messages.length === call.messages.length;
      if (isTwin) return { call, kinship };
    }
    if (kinship > (best?.kinship ?? KINSHIP.none)) best = { call, kinship };
    // Calls that share one prompt are told apart only by whose tool calls are being answered.
    if (best?.kinship === KINSHIP.carriesOn && (best.call.asked.length === 0 || twinsLeft-- === 0)) break;
  }
  return best;
}

function kinshipOf(earlier: CallShape, later: Omit<CallShape, "asked">): number {
  // A trace may record a call without its messages.
  if (later.messages.length === 0) return KINSHIP.none;
  const opening = earlier.messages.find(isSpoken);
  const sameOpening = opening !== undefined && sameJson(opening, later.messages.find(isSpoken));
  if (holdsEndOf(earlier.messages, later.messages, sameOpening)) return KINSHIP.carriesOn;
  if (earlier.parent !== later.parent) return KINSHIP.none;
  if (answers(later.messages, earlier.asked)) return KINSHIP.answersItsCalls;
  // The same question asked afresh, once the first conversation had its answer.
  const startsOver = earlier.asked.length === 0 && later.messages.at(-1) === later.messages.find(isSpoken);
  if (sameOpening) return startsOver ? KINSHIP.none : KINSHIP.sameOpening;

  const wasCutShort = earlier.asked.length > 0 && later.messages.length < earlier.messages.length;
  return wasCutShort && sameJson(earlier.tools, later.tools) ? KINSHIP.sameAgent : KINSHIP.none;
}

/** One message, such as "yes", proves little: the opening or the message before it must agree too. */
function holdsEndOf(earlier: readonly Message[], later: readonly Message[], sameOpening: boolean): boolean {
  const last = earlier.at(-1);
  const beforeLast = earlier.at(-2);
  if (!last) return false;
  const isAt = (index: number) =>
    sameJson(last, later[index]) &&
    (sameOpening ||
      (beforeLast !== undefined && isSpoken(beforeLast) && sameJson(beforeLast, later[index - 1])));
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

function isSpoken({ role }: Message): boolean {
  return role !== "system";
}
