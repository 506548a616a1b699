import { Readable, Stream, Transform } from "node:stream";

/** Finds the streams in what a function returned. No getter is called, since one may start a stream. */

/** The search covers this many levels of arrays and plain objects, and this many values in all. */
const MAX_DEPTH = 4;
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

export function findStreams(result: { value: unknown }): FoundStream[] {
  const seen = new Set<object>();
  let valuesLeft = MAX_VALUES;

  function search(slot: Slot, depth: number): FoundStream[] {
    const value = slot.get();
    if (typeof value !== "object" || value === null || seen.has(value)) return [];
    seen.add(value);
    const source = sourceOf(value, { isWholeResult: depth === 0 });
    if (source && source.type !== "iterable") return [{ source, slot }];

    const found: FoundStream[] = [];
    // An SDK's result object is of a class, and keeps its streams in fields.
    const isSearched = isPlain(value) || (depth === 0 && !(Symbol.iterator in value));
    for (const key of isSearched && depth < MAX_DEPTH ? keysOf(value) : []) {
      if (valuesLeft-- <= 0) break;
      found.push(...search(fieldOf(slot, key), depth + 1));
    }
    // An iterable that holds a stream is another way to read that stream.
    return source && found.length === 0 ? [{ source, slot }] : found;
  }

  return search({ get: () => result.value, set: (value) => void Object.assign(result, { value }) }, 0);
}

function sourceOf(value: object, { isWholeResult }: { isWholeResult: boolean }): Source | undefined {
  if (value instanceof Stream) {
    // A socket or another two-way stream in a field outlasts the function's work.
    const isOutput =
      value instanceof Readable && value.readable && (value instanceof Transform || !("write" in value));
    return isWholeResult || isOutput ? { type: "node", stream: value } : undefined;
  }
  // The global `Response` is not read, since that would load Node's `fetch`.
  const tag = Object.prototype.toString.call(value);
  if (tag === "[object Response]") {
    const response = value as Response;
    return response.body && !response.bodyUsed ? { type: "web", stream: response.body, response } : undefined;
  }
  if (tag === "[object ReadableStream]") return { type: "web", stream: value as ReadableStream };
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
