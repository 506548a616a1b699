import { Readable, Stream, Transform } from "node:stream";
import { types } from "node:util";

/** Finds the streams and getters in what a function returned. No getter is called, since one may start a stream. */

/** The search covers this many levels, and this many values in all. */
const MAX_DEPTH = 6;
const MAX_VALUES = 10_000;

export type Source =
  | { type: "web"; stream: ReadableStream; response?: Response }
  | { type: "node"; stream: Stream }
  | { type: "iterator"; iterator: AsyncIterator<unknown> }
  | { type: "iterable"; iterable: AsyncIterable<unknown> };

/** A place in a result. */
export interface Slot {
  get(): unknown;
  set(value: unknown): void;
}

export interface FoundStream {
  source: Source;
  slot: Slot;
}

export interface FoundGetter {
  holder: object;
  key: string;
  descriptor: PropertyDescriptor & { get(): unknown };
}

export function findStreams(result: { value: unknown }): { streams: FoundStream[]; getters: FoundGetter[] } {
  const seen = new Set<object>();
  const getters: FoundGetter[] = [];
  let valuesLeft = MAX_VALUES;

  function search(slot: Slot, depth: number, isInNestedInstance: boolean): FoundStream[] {
    const value = slot.get();
    if (typeof value !== "object" || value === null || seen.has(value)) return [];
    seen.add(value);
    const source = sourceOf(value, { isWholeResult: depth === 0 });
    // A stream that already flows there, such as a client's logger, is not for the caller to read.
    if (value instanceof Stream && (!source || (isInNestedInstance && (value as Readable).readableFlowing)))
      return [];
    if (source && source.type !== "iterable") return [{ source, slot }];

    const found: FoundStream[] = [];
    const isInside = isInNestedInstance || (depth > 0 && !isPlain(value));
    for (const inner of depth < MAX_DEPTH ? slotsIn(slot, value) : []) {
      if (valuesLeft-- <= 0) break;
      found.push(...search(inner, depth + 1, isInside));
    }
    // An SDK's result keeps its stream in a field, and the getters of its class are ways to read that.
    if (!isBuiltIn(value)) getters.push(...gettersOf(value, { withClass: found.length === 0 }));
    // So is an iterable that holds a stream.
    return source && found.length === 0 ? [{ source, slot }] : found;
  }

  const whole = { get: () => result.value, set: (value: unknown) => void Object.assign(result, { value }) };
  return { streams: search(whole, 0, false), getters };
}

function* slotsIn(holder: Slot, value: object): Generator<Slot> {
  if (types.isMap(value)) {
    for (const key of value.keys()) yield { get: () => value.get(key), set: (item) => value.set(key, item) };
  } else if (types.isSet(value)) {
    for (const item of value) yield memberOf(value, item);
  } else if (!ArrayBuffer.isView(value)) {
    for (const key of keysOf(value)) yield fieldOf(holder, key);
  }
}

/** Setting a member keeps the order of the set. */
function memberOf(set: Set<unknown>, member: unknown): Slot {
  return {
    get: () => member,
    set(value) {
      const members = [...set];
      set.clear();
      for (const one of members) set.add(one === member ? value : one);
      member = value;
    },
  };
}

function gettersOf(holder: object, { withClass }: { withClass: boolean }): FoundGetter[] {
  const owners = [holder];
  for (let owner = holder; withClass && !isPlain(owner); owners.unshift(owner))
    owner = Object.getPrototypeOf(owner);
  const descriptors = new Map(
    owners.flatMap((owner) => Object.entries(Object.getOwnPropertyDescriptors(owner))),
  );
  return [...descriptors].flatMap(([key, { get, ...rest }]) =>
    get ? { holder, key, descriptor: { ...rest, get } } : [],
  );
}

/** Such as a date, a URL or a buffer. The getters of these give no stream. */
function isBuiltIn(value: object): boolean {
  return tagOf(value) !== "Object";
}

function tagOf(value: object): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

function sourceOf(value: object, { isWholeResult }: { isWholeResult: boolean }): Source | undefined {
  if (value instanceof Stream) {
    // A socket or another two-way stream in a field outlasts the function's work.
    const isOutput =
      value instanceof Readable && value.readable && (value instanceof Transform || !("write" in value));
    return isWholeResult || isOutput ? { type: "node", stream: value } : undefined;
  }
  // The global `Response` is not read, since that would load Node's `fetch`.
  const tag = tagOf(value);
  if (tag === "Response") {
    const response = value as Response;
    return response.body && !response.bodyUsed ? { type: "web", stream: response.body, response } : undefined;
  }
  if (tag === "ReadableStream") return { type: "web", stream: value as ReadableStream };
  if (!(Symbol.asyncIterator in value) || !Object.isExtensible(value)) return undefined;
  return "next" in value && typeof value.next === "function"
    ? { type: "iterator", iterator: value as unknown as AsyncIterator<unknown> }
    : { type: "iterable", iterable: value as AsyncIterable<unknown> };
}

/** Setting a read-only field puts a copy of its holder in the holder's place. */
function fieldOf(holder: Slot, key: PropertyKey): Slot {
  return {
    get: () => Object.getOwnPropertyDescriptor(holder.get(), key)?.value,
    set(value) {
      const owner = holder.get() as object;
      if (Reflect.set(owner, key, value)) return;
      const fields: PropertyDescriptorMap = Object.getOwnPropertyDescriptors(owner);
      const copy = Array.isArray(owner) ? [] : Object.create(Object.getPrototypeOf(owner));
      Object.defineProperties(copy, { ...fields, [key]: { ...fields[key], value } });
      holder.set(Object.isExtensible(owner) ? copy : Object.preventExtensions(copy));
    },
  };
}

function keysOf(value: object): Iterable<PropertyKey> {
  return Array.isArray(value) ? value.keys() : Object.getOwnPropertyNames(value);
}

/** The test for `Object.prototype` holds in any realm, such as Jest's. */
function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
}
