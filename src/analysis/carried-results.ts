import type { ResultPart } from "../providers/tool-results.ts";
import { type Message, type ToolCall, toolCallsOf } from "../tape/messages.ts";
import { sameJson } from "./values.ts";

/** Finds in a request the results of calls that replies asked for. Ids may be missing, replaced or used again. */

export interface AwaitedCall {
  call: ToolCall;
  /** How many calls its reply asked for. */
  replySize: number;
}

/** The end of a conversation: the calls that it repeats, each with its result, and results that came without one. */
type Exchange = { call: ToolCall | undefined; result: ResultPart };

/** `fillCallIds` gives ids of this form, which are the same in every turn. */
const FILLED_ID = /#\d+$/;

/** Each test is tried on all calls before the next, so that a weak likeness never takes another call's result. */
const LIKENESSES: ((asked: ToolCall, sent: Exchange) => boolean)[] = [
  (asked, { call }) => call?.id === asked.id && isSameCall(asked, call),
  (asked, { call, result }) =>
    !FILLED_ID.test(asked.id) && result.id === asked.id && (call?.name ?? asked.name) === asked.name,
  (asked, { call }) => call !== undefined && isSameCall(asked, call),
  (asked, { call, result }) => !call && FILLED_ID.test(asked.id) && result.name === asked.name,
];

/** `awaited` is oldest first, and so is the map. */
export function carriedResults<Awaited extends AwaitedCall>(
  awaited: readonly Awaited[],
  messages: readonly Message[],
): Map<Awaited, ResultPart> {
  const size = Math.max(0, ...awaited.map(({ replySize }) => replySize));
  const open = new Set(exchangesIn(lastTurns(messages, size)));
  const found = new Map<Awaited, ResultPart>();
  for (const isAlike of LIKENESSES) {
    // The latest call takes the latest result, since an earlier one may have been abandoned.
    for (const one of awaited.toReversed()) {
      const sent = found.has(one) ? undefined : [...open].findLast((each) => isAlike(one.call, each));
      if (sent && open.delete(sent)) found.set(one, sent.result);
    }
  }
  return new Map([...found].sort(([a], [b]) => awaited.indexOf(a) - awaited.indexOf(b)));
}

/** The messages that hold the last `count` results and their calls. Some clients put each call in a turn of its own. */
function lastTurns(messages: readonly Message[], count: number): readonly Message[] {
  let [calls, results] = [0, 0];
  const first = messages.findLastIndex(({ role, parts }) => {
    results += parts.filter(({ type }) => type === "tool_result").length;
    calls += toolCallsOf(parts).length;
    return role === "assistant" && results >= count && (calls >= results || calls === 0);
  });
  return messages.slice(Math.max(0, first));
}

function exchangesIn(messages: readonly Message[]): Exchange[] {
  const exchanges: Exchange[] = [];
  const calls = new Set<ToolCall>();
  for (const part of messages.flatMap(({ parts }) => parts)) {
    if (part.type === "tool_call") calls.add(part);
    if (part.type !== "tool_result") continue;
    const { id, name } = part;
    const call =
      [...calls].findLast((call) => call.id === id) ??
      [...calls].find((call) => FILLED_ID.test(call.id) && call.name === (name || call.name));
    if (call) calls.delete(call);
    exchanges.push({ call, result: part });
  }
  return exchanges;
}

function isSameCall(a: ToolCall, b: ToolCall): boolean {
  return a.name === b.name && sameJson(a.args, b.args);
}
