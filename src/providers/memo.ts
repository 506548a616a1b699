import { LRUCache } from "lru-cache";
import { identicalPrefix, isRecord } from "../base/json.ts";
import type { Message, Part } from "../tape/messages.ts";
import { listOf, textParts } from "./fields.ts";
import type { Fields } from "./types.ts";

/**
 * Agents resend their whole history on each call, and the tape reader gives back the same objects for what
 * did not change. Decoding each object once makes a request cost one look-up per message, and lets callers
 * compare messages by identity.
 */

/** Strings cannot be held weakly. This is enough for the system prompts of interleaved agents. */
const TEXTS_KEPT = 64;
/** The cache key of `null` and `undefined`. */
const ABSENT = {};

export function memoised<Result extends object>(
  decode: (value: unknown) => Result,
): (value: unknown) => Result {
  const byObject = new WeakMap<object, Result>();
  // Created on first use, because every recorded process loads this module and most decode nothing.
  let byValue: LRUCache<NonNullable<unknown>, Result> | undefined;
  function cacheFor(key: NonNullable<unknown>) {
    if (typeof key === "object") return byObject;
    byValue ??= new LRUCache({ max: TEXTS_KEPT });
    return byValue;
  }
  return (value) => {
    const key = value ?? ABSENT;
    const cache = cacheFor(key);
    const known = cache.get(key);
    if (known !== undefined) return known;
    const result = decode(value);
    cache.set(key, result);
    return result;
  };
}

/** Decodes a list element by element, since a list that grew is a new array of mostly old objects. */
export function eachMemoised<Result extends object>(
  decode: (element: Fields) => Result,
): (list: unknown) => Result[] {
  const decodeOnce = memoised((element) => decode(element as Fields));
  const decodeAll = (elements: unknown[]) => elements.filter(isRecord).map(decodeOnce);
  // The latest list decoded, keyed by its first element. A prefix shared with it is reused without look-ups.
  const latest = new WeakMap<object, { elements: unknown[]; results: Result[] }>();
  return (list) => {
    const elements = listOf(list);
    const [first] = elements;
    if (!isRecord(first)) return decodeAll(elements);
    const earlier = latest.get(first) ?? { elements: [], results: [] };
    const shared = identicalPrefix(earlier.elements, elements);
    const results = earlier.results.slice(0, shared).concat(decodeAll(elements.slice(shared)));
    if (results.length === elements.length) latest.set(first, { elements: elements.slice(), results });
    return results.slice();
  };
}

/** Like `eachMemoised`, for tool lists: the same list also gives the same array. */
export function listMemoised<Result>(decode: (element: Fields) => Result[]): (list: unknown) => Result[] {
  const decodeEach = eachMemoised(decode);
  return memoised((list) => decodeEach(list).flat());
}

/** Reads instructions that a protocol keeps outside its messages, as one `system` message or none. */
export function instructionsReader(partsOf: (value: unknown) => Part[]): (value: unknown) => Message[] {
  return memoised((value): Message[] => {
    const parts = typeof value === "string" ? textParts(value) : partsOf(value);
    return parts.length > 0 ? [{ role: "system", parts }] : [];
  });
}

/** For protocols that carry tool results in a user's turn. */
export function messageOf(role: unknown, parts: Part[]): Message {
  if (role === "assistant" || role === "model") return { role: "assistant", parts };
  if (role === "system" || role === "developer") return { role: "system", parts };
  const onlyResults = parts.length > 0 && parts.every((part) => part.type === "tool_result");
  return { role: onlyResults ? "tool" : "user", parts };
}

/** Caches joined messages, keyed by their last item, so that the same items give the identical message. */
const joined = new WeakMap<Message, { before: Message; whole: Message }>();

/** Joins the assistant items that follow each other into one message. */
export function joinTurns(items: Message[]): Message[] {
  const messages: Message[] = [];
  for (const item of items) {
    const before = messages.at(-1);
    if (before?.role !== "assistant" || item.role !== "assistant") {
      messages.push(item);
      continue;
    }
    let join = joined.get(item);
    if (join?.before !== before) {
      join = { before, whole: { role: "assistant", parts: before.parts.concat(item.parts) } };
      joined.set(item, join);
    }
    messages[messages.length - 1] = join.whole;
  }
  return messages;
}
