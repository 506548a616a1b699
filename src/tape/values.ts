import { isUtf8 } from "node:buffer";
import { types } from "node:util";
import { asBuffer } from "../base/bytes.ts";
import { isRecord, type Json, type JsonObject } from "../base/json.ts";
import type { Encoded } from "./events.ts";

/**
 * The value codec. JSON stays itself; anything else becomes `{ "$retake": TAG, … }`. A user's own key
 * `$retake` (or `$$retake`, and so on) gains one more `$`, so tags never collide with data.
 */
const TAG = "$retake";
const TAG_LIKE = /^\$+retake$/;
/** The strings of a list go by the name of the list, followed by this. */
export const ITEM_SUFFIX = "[]";
/** The name that the base64 of a byte array goes by. */
export const BYTES_FIELD = "$bytes";
/** Text in UTF-16 has a NUL after each Latin letter. */
const UTF16_TEXT = /(?:[ -~]\0){6}/;
const UTF16_PROBE_BYTES = 1024;
const MAX_DEPTH = 500;
/** A cyclic object graph, such as a DOM tree, can have exponentially many paths. This limits how many are written. */
const MAX_REVISITS = 10_000;

export type ErrorClass = abstract new (...args: never[]) => Error;

export interface EncodeOptions {
  /** Applied to every string, keys included. `field` is the name that the string goes by. */
  mapText?: (text: string, field?: string) => string;
  /** Called for each value that cannot be stored. */
  onUnstorable?: (what: string) => void;
}

export interface DecodeOptions {
  mapText?: (text: string) => string;
  errors?: readonly ErrorClass[];
}

const BUILT_IN_ERRORS = [
  TypeError,
  RangeError,
  SyntaxError,
  ReferenceError,
  EvalError,
  URIError,
  AggregateError,
] as const;

const BYTE_VIEWS = {
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
} as const;

/** Classes with internal state, which cannot be restored from a copy of their fields. */
const OPAQUE = new Set([
  "Promise",
  "WeakMap",
  "WeakSet",
  "WeakRef",
  "Generator",
  "AsyncGenerator",
  "ReadableStream",
  "WritableStream",
  "Request",
  "Response",
  "Headers",
  "Blob",
  "File",
  "FormData",
  "AbortSignal",
]);

/** A snapshot of `value` as it is now. Never throws. */
export function encodeValue(value: unknown, options: EncodeOptions = {}): Encoded {
  const text = options.mapText ?? ((same: string) => same);
  const ancestors: object[] = [];
  /** The objects seen since the first cycle was found. */
  let visited: Set<object> | undefined;
  let revisits = 0;

  function unstorable(what: string): Encoded {
    options.onUnstorable?.(what);
    return { [TAG]: "unstorable", what };
  }

  function encode(value: unknown, name?: string): Encoded {
    switch (typeof value) {
      case "string":
        return text(value);
      case "boolean":
        return value;
      case "number":
        if (Object.is(value, -0)) return { [TAG]: "number", value: "-0" };
        return Number.isFinite(value) ? value : { [TAG]: "number", value: String(value) };
      case "bigint":
        return { [TAG]: "bigint", value: String(value) };
      case "undefined":
        return { [TAG]: "undefined" };
      case "symbol": {
        const key = Symbol.keyFor(value);
        return key === undefined ? unstorable("symbol") : { [TAG]: "symbol", value: text(key) };
      }
      case "function":
        return unstorable("function");
      default:
        return value === null ? null : encodeObject(value as object, name);
    }
  }

  function encodeObject(value: object, name: string | undefined): Encoded {
    const depth = ancestors.indexOf(value);
    if (depth >= 0) {
      visited ??= new Set();
      return { [TAG]: "cycle", up: ancestors.length - depth };
    }
    if (visited?.has(value) && ++revisits > MAX_REVISITS) return unstorable("web of references");
    visited?.add(value);
    if (ancestors.length >= MAX_DEPTH) return unstorable("deeply nested value");
    ancestors.push(value);
    try {
      return encodeByClass(value, name);
    } catch {
      return unstorable("object that threw when read");
    } finally {
      ancestors.pop();
    }
  }

  function encodeByClass(value: object, name: string | undefined): Encoded {
    if (Array.isArray(value)) {
      return Array.from(value, (item, index) => {
        if (typeof item === "string") return text(item, fieldNameOf(value, index, name));
        return index in value ? encode(item) : { [TAG]: "hole" };
      });
    }
    const prototype: unknown = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return encodeFields(value, Object.keys(value));
    if (types.isNativeError(value) || value instanceof Error) return encodeError(value);
    if (types.isDate(value)) return { [TAG]: "date", value: value.toJSON() };
    if (types.isRegExp(value)) return { [TAG]: "regexp", source: text(value.source), flags: value.flags };
    if (types.isMap(value)) return { [TAG]: "map", entries: [...value].map(encodeEntry) };
    if (types.isSet(value)) return { [TAG]: "set", values: [...value].map((item) => encode(item)) };
    if (types.isAnyArrayBuffer(value)) return encodeBytes("ArrayBuffer", Buffer.from(value));
    if (value instanceof URL) return { [TAG]: "url", value: text(value.href) };
    if (value instanceof URLSearchParams) return { [TAG]: "query", value: text(value.toString()) };

    const builtIn = Object.prototype.toString.call(value).slice("[object ".length, -1);
    if (ArrayBuffer.isView(value)) {
      const bytes = asBuffer(value);
      return encodeBytes(Buffer.isBuffer(value) ? "Buffer" : builtIn, bytes);
    }
    const className = prototype === null ? null : value.constructor?.name || "Object";
    const isStream = typeof (value as { pipe?: unknown }).pipe === "function";
    if (OPAQUE.has(builtIn) || isStream) return unstorable(className ?? builtIn);

    const fields = encodeFields(value, Object.keys(value));
    // A plain object from another realm, as in Jest.
    if (className === "Object") return fields;
    const instance: JsonObject = { [TAG]: "object", class: className, fields };
    // Frameworks send a result to the model as JSON, so its JSON form has to survive the loss of its class.
    if ("toJSON" in value && typeof value.toJSON === "function") instance.json = encode(value.toJSON());
    return instance;
  }

  function encodeEntry([key, item]: [unknown, unknown]): Encoded {
    return [
      encode(key),
      typeof key === "string" && typeof item === "string" ? text(item, key) : encode(item),
    ];
  }

  function encodeFields(value: object, keys: string[]): JsonObject {
    const fields: JsonObject = {};
    for (const key of keys) {
      const stored = TAG_LIKE.test(key) ? `$${key}` : text(key);
      const field = (value as Record<string, unknown>)[key];
      setField(
        fields,
        stored,
        typeof field === "string" ? text(field, fieldNameOf(value, key)) : encode(field, key),
      );
    }
    return fields;
  }

  function encodeBytes(view: string, bytes: Buffer): Encoded {
    // Stored as text where it is text, so that secrets in it are found.
    if (isUtf8(bytes)) return { [TAG]: "bytes", class: view, text: text(bytes.toString()) };
    if (UTF16_TEXT.test(bytes.toString("latin1", 0, UTF16_PROBE_BYTES))) {
      const original = bytes.toString("latin1");
      const latin1 = text(original);
      if (latin1 !== original) return { [TAG]: "bytes", class: view, latin1 };
    }
    return { [TAG]: "bytes", class: view, base64: text(bytes.toString("base64"), BYTES_FIELD) };
  }

  function encodeError(error: Error): Encoded {
    const encoded: JsonObject = {
      [TAG]: "error",
      class: error.constructor?.name ?? "Error",
      name: text(String(error.name)),
      message: text(String(error.message)),
    };
    const base = [...BUILT_IN_ERRORS, DOMException].find((builtIn) => error instanceof builtIn);
    if (base && base.name !== encoded.class) encoded.extends = base.name;
    if (typeof error.stack === "string") encoded.stack = text(error.stack);
    const visible = Object.keys(error);
    for (const hidden of ["cause", "errors"]) {
      if (Object.hasOwn(error, hidden) && !visible.includes(hidden)) {
        encoded[hidden] = encode((error as unknown as Record<string, unknown>)[hidden]);
      }
    }
    if (visible.length > 0) encoded.fields = encodeFields(error, visible);
    return encoded;
  }

  return encode(value);
}

export function decodeValue(encoded: Encoded, options: DecodeOptions = {}): unknown {
  const text = (stored: Json | undefined): string => options.mapText?.(String(stored)) ?? String(stored);
  const ancestors: object[] = [];

  /** Fills a container while it is on the ancestor stack, which `cycle` tags index into. */
  function filled<Container extends object>(container: Container, fill: (container: Container) => void) {
    ancestors.push(container);
    fill(container);
    ancestors.pop();
    return container;
  }

  function decode(stored: Json | undefined): unknown {
    if (typeof stored === "string") return text(stored);
    if (Array.isArray(stored)) {
      return filled(new Array<unknown>(stored.length), (array) => {
        stored.forEach((item, index) => {
          if (tagOf(item) !== "hole") array[index] = decode(item);
        });
      });
    }
    if (typeof stored !== "object" || stored === null) return stored;
    return TAG in stored ? decodeTagged(stored) : filled({}, (object) => assignFields(object, stored));
  }

  function decodeTagged(stored: JsonObject): unknown {
    switch (stored[TAG]) {
      case "undefined":
        return undefined;
      case "number":
        return Number(stored.value);
      case "bigint":
        return BigInt(String(stored.value));
      case "symbol":
        return Symbol.for(text(stored.value));
      case "date":
        return new Date(stored.value === null ? Number.NaN : String(stored.value));
      case "regexp":
        return new RegExp(text(stored.source), String(stored.flags));
      case "url":
        return new URL(text(stored.value));
      case "query":
        return new URLSearchParams(text(stored.value));
      case "cycle":
        return ancestors.at(-Number(stored.up));
      case "map":
        return filled(new Map<unknown, unknown>(), (map) => {
          for (const [key, value] of stored.entries as Json[][]) map.set(decode(key), decode(value));
        });
      case "set":
        return filled(new Set<unknown>(), (set) => {
          for (const value of stored.values as Json[]) set.add(decode(value));
        });
      case "bytes":
        return decodeBytes(stored);
      case "object":
        return decodeInstance(stored);
      case "error":
        return decodeError(stored);
      default:
        // What could not be stored comes back as its marker.
        return { ...stored };
    }
  }

  function assignFields(target: object, fields: Json | undefined): void {
    for (const [key, value] of Object.entries(fields ?? {})) {
      setField(target, TAG_LIKE.test(key) ? key.slice(1) : text(key), decode(value));
    }
  }

  function decodeBytes(stored: JsonObject): unknown {
    const encoding = "latin1" in stored ? "latin1" : "base64";
    const bytes =
      "text" in stored ? Buffer.from(text(stored.text)) : Buffer.from(text(stored[encoding]), encoding);
    if (stored.class === "Buffer") return bytes;
    const { buffer } = new Uint8Array(bytes);
    const name = String(stored.class);
    if (!Object.hasOwn(BYTE_VIEWS, name)) return buffer;
    const View: new (buffer: ArrayBuffer) => unknown = BYTE_VIEWS[name as keyof typeof BYTE_VIEWS];
    return new View(buffer);
  }

  function decodeInstance(stored: JsonObject): object {
    const prototype = stored.class === null ? null : namedPrototype(String(stored.class), Object);
    return filled(Object.create(prototype) as object, (instance) => {
      assignFields(instance, stored.fields);
      if ("json" in stored) {
        const json = decode(stored.json);
        setHidden(instance, "toJSON", () => json);
      }
    });
  }

  function decodeError(stored: JsonObject): Error {
    const className = String(stored.class);
    const baseName = stored.extends ?? className;
    const Base = BUILT_IN_ERRORS.find((builtIn) => builtIn.name === baseName) ?? Error;
    const name = text(stored.name);
    const message = text(stored.message);
    const error = baseName === "DOMException" ? new DOMException(message, name) : new Error(message);
    if (baseName !== "DOMException") {
      const known = [...(options.errors ?? []), Base].find((errorClass) => errorClass.name === className);
      Object.setPrototypeOf(error, known ? known.prototype : namedPrototype(className, Base));
    }
    return filled(error, () => {
      assignFields(error, stored.fields);
      if (error.name !== name) setHidden(error, "name", name);
      for (const hidden of ["stack", "cause", "errors"]) {
        if (hidden in stored) setHidden(error, hidden, decode(stored[hidden]));
      }
    });
  }

  return decode(encoded);
}

/** The name and message of an encoded error, or of whatever else was thrown. */
export function describeError(encoded: Encoded | undefined): { name: string; message: string } {
  if (isRecord(encoded) && typeof encoded.message === "string") {
    return { name: typeof encoded.name === "string" ? encoded.name : "Error", message: encoded.message };
  }
  return { name: "Error", message: typeof encoded === "string" ? encoded : JSON.stringify(encoded ?? null) };
}

/** An error known only by name and message, as in an import or an injected failure. */
export function encodedError(name: string, message: string): Encoded {
  return { [TAG]: "error", class: "Error", name, message };
}

/** The members of a JSON Web Key that are key material. */
const PRIVATE_JWK_MEMBER = /^(?:k|d|d?[pq]|qi)$/;

/** The name that a member goes by: its key, the `name` beside a `value`, the flag before an argument, or its list's. */
export function fieldNameOf(holder: object, key: string | number, list?: string): string | undefined {
  const fields = holder as Record<string | number, unknown>;
  if (key === "base64" && fields[TAG] === "bytes") return BYTES_FIELD;
  if (typeof fields.kty === "string" && PRIVATE_JWK_MEMBER.test(String(key))) return "private_key";
  if (typeof key === "string") return key === "value" && typeof fields.name === "string" ? fields.name : key;
  const before = key > 0 ? fields[key - 1] : undefined;
  if (typeof before === "string" && before.startsWith("--")) return before;
  return list && list + ITEM_SUFFIX;
}

/** Stands for random bytes that may be a key. A `revealed` event with this number may supply them. */
export function withheldValue(number: number): Encoded {
  return { [TAG]: "withheld", number };
}

/** The tag of a value beyond JSON, such as `"undefined"` or `"date"`. */
export function tagOf(encoded: Encoded | undefined): string | undefined {
  return isRecord(encoded) && typeof encoded[TAG] === "string" ? encoded[TAG] : undefined;
}

/** An empty class with this name, so that an instance of an unknown class still prints under its name. */
function namedPrototype(name: string, Base: ErrorClass | ObjectConstructor): object {
  const StandIn = class extends (Base as ObjectConstructor) {};
  Object.defineProperty(StandIn, "name", { value: name });
  return StandIn.prototype;
}

/** Unlike assignment, safe for `__proto__` and for names that a prototype has a getter for. */
function setField(target: object, key: string, value: unknown): void {
  if (key in target) {
    Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
  } else {
    (target as Record<string, unknown>)[key] = value;
  }
}

function setHidden(target: object, key: string, value: unknown): void {
  Object.defineProperty(target, key, { value, writable: true, configurable: true });
}
