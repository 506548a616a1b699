// LangGraph acts on the class of what a tool returns or throws: a `Command`, a message or an interrupt. A tape
// keeps no classes, so this file stores such values in a readable form and makes instances of them again.
import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import type { ErrorClass } from "../../tape/values.ts";
import { type ClassLandmark, type InBundle, quoted } from "../patching/landmarks.ts";
import { collectClasses, type Patch, type PatchedModule } from "../patching/patch.ts";
import { definedFields, FailedResult } from "./adapter.ts";

type Constructor = new (...args: unknown[]) => object;

const classes = new Map<string, Constructor>();
export const errors: ErrorClass[] = [];

const CONSTRUCTOR_ARGUMENTS: Record<string, (fields: Record<string, unknown>) => unknown[]> = {
  Command: ({ update, goto, graph, resume }) => [{ update, goto, graph, resume }],
  Send: ({ node, args }) => [node, args],
  Overwrite: (fields) => [fields.__overwrite__],
};

/** A message, command or document is stored as `{ "langchain:CLASS": FIELDS }`, with the fields of its constructor. */
const STORED_CLASS = "langchain:";
/** Deep enough for the messages in a command's update. Anything deeper is stored like any other object. */
const READABLE_DEPTH = 5;

/** Throws a `FailedResult` if the result is, or ends with, a tool message whose status is `error`. */
export function storeResult(result: unknown): unknown {
  const stored = readable(result, []);
  const update = isRecord(result) && result.lg_name === "Command" ? result.update : undefined;
  const message = isRecord(update) && Array.isArray(update.messages) ? update.messages.at(-1) : result;
  const hasFailed = isRecord(message) && message.lc_direct_tool_output && message.status === "error";
  if (hasFailed) throw new FailedResult(String(message.text ?? message.content), stored);
  return stored;
}

/** Returns the value itself if nothing in it has a readable form, which keeps any cycle in it whole. */
function readable(value: unknown, ancestors: unknown[]): unknown {
  if (typeof value !== "object" || value === null || ancestors.includes(value)) return value;
  const inner = [...ancestors, value];
  const fields = constructorFields(value as Record<string, unknown>);
  if (fields) return { [STORED_CLASS + value.constructor.name]: readable(fields, inner) };
  const isPlain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
  if (!isPlain || ancestors.length >= READABLE_DEPTH) return value;

  const changed = Object.entries(value).flatMap(([key, field]) => {
    const stored = readable(field, inner);
    return stored === field ? [] : [[key, stored]];
  });
  if (changed.length === 0) return value;
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, Object.fromEntries(changed));
}

/** The fields from which the constructor makes an equal instance, or `undefined` if there are none. */
function constructorFields(value: Record<string, unknown>): Record<string, unknown> | undefined {
  const Class = value.constructor as Constructor | undefined;
  if (!Class || classes.get(Class.name) !== Class) return undefined;
  if (Class.name === "Command") {
    const { update, goto, graph, resume } = value;
    return definedFields({ update, goto: isDeepStrictEqual(goto, []) ? undefined : goto, graph, resume });
  }
  if (Class.name !== "Document" && !isRecord(value.lc_kwargs)) return undefined;

  const fields = definedFields(value.lc_kwargs ?? value);
  for (const key of ["additional_kwargs", "response_metadata"]) {
    if (isDeepStrictEqual(fields[key], {})) delete fields[key];
  }
  // A message may have been changed after it was made. The order of `lc_kwargs` is that of its JSON form.
  const stateOf = ({ lc_kwargs = {}, ...own }: Record<string, unknown>) => [
    Object.entries(definedFields(lc_kwargs as object)),
    definedFields(own),
  ];
  const copy = new Class({ ...fields }) as Record<string, unknown>;
  return isDeepStrictEqual(stateOf(copy), stateOf(value)) ? fields : undefined;
}

/** Makes instances of stored values, whether in the readable form or as the tape stores any object. Works in place. */
export function revive(value: unknown, seen = new Set<unknown>()): unknown {
  if (typeof value !== "object" || value === null || seen.has(value) || ArrayBuffer.isView(value))
    return value;
  const fields = value as Record<string, unknown>;
  const className = value.constructor?.name;
  const Class = classes.get(className);
  if (Class && value instanceof Class) return value;
  seen.add(value);
  for (const key of Object.keys(fields)) Reflect.set(fields, key, revive(fields[key], seen));
  const [key = "", otherKey] = Object.keys(fields);
  const Stored = key.startsWith(STORED_CLASS) && !otherKey && classes.get(key.slice(STORED_CLASS.length));
  if (Stored) return new Stored(fields[key]);
  if (!Class) return value;
  if (isRecord(fields.lc_kwargs)) return Object.assign(new Class(fields.lc_kwargs), fields);
  if (className === "Document")
    return "pageContent" in fields ? Object.assign(new Class(fields), fields) : value;
  const args = CONSTRUCTOR_ARGUMENTS[className]?.(fields);
  return args ? new Class(...args) : value;
}

/** LangGraph gives a random id to each message that has none, and most programs print their messages. */
function recordMessageIds(module: PatchedModule): void {
  type Message = { id: string; lc_kwargs: { id?: string } };
  type Reducer = (left: unknown, right: unknown) => Message[];
  module.replace<Reducer>("messagesStateReducer", (reduce) => (left, right) => {
    const run = activeRun();
    if (!run) return reduce(left, right);
    const given = new Set([left, right].flat().map((message) => isRecord(message) && message.id));
    const messages = reduce(left, right);
    for (const message of messages.filter(({ id }) => !given.has(id))) {
      message.id = run.read("langgraph message id", () => message.id);
      message.lc_kwargs.id = message.id;
    }
    return messages;
  });
}

const keepClass = (name: string, found: Constructor) => classes.set(name, found);

const MESSAGES = [
  "AIMessage",
  "AIMessageChunk",
  "ChatMessage",
  "HumanMessage",
  "RemoveMessage",
  "SystemMessage",
  "ToolMessage",
];
const GRAPH_ERRORS = [
  "GraphDrained",
  "GraphInterrupt",
  "GraphRecursionError",
  "NodeInterrupt",
  "ParentCommand",
];

/** For classes that give their own name from this method. */
function namedBy(method: string, names: string[]): InBundle {
  const landmarks = names.map((name): [string, ClassLandmark] => [name, { method, has: quoted(name) }]);
  return { marker: method, classes: Object.fromEntries(landmarks) };
}

export const langchainValues: Patch[] = [
  collectClasses(
    {
      packages: ["@langchain/core"],
      file: /^dist\/messages\/(ai|chat|human|modifier|system|tool)\.c?js$/,
      names: MESSAGES,
      inBundle: namedBy("lc_name", MESSAGES),
    },
    keepClass,
  ),
  collectClasses(
    {
      packages: ["@langchain/core"],
      file: /^dist\/documents\/document\.c?js$/,
      names: ["Document"],
      inBundle: {
        marker: "pageContent",
        classes: {
          Document: { method: "constructor", has: /this\.pageContent ?=[^;]*\.pageContent\.toString\(\)/ },
        },
      },
    },
    keepClass,
  ),
  collectClasses(
    {
      packages: ["@langchain/langgraph"],
      file: /^dist\/constants\.c?js$/,
      names: Object.keys(CONSTRUCTOR_ARGUMENTS),
      inBundle: {
        marker: "_updateAsTuples",
        classes: {
          Command: { method: "_updateAsTuples", has: quoted("__root__") },
          Send: { method: "toJSON", has: /lg_name: ?this\.lg_name,\s*node: ?this\.node/ },
          Overwrite: { method: "isInstance", has: quoted("Overwrite") },
        },
      },
    },
    keepClass,
  ),
  collectClasses<ErrorClass>(
    {
      packages: ["@langchain/langgraph", "@langchain/core"],
      file: /^dist\/(errors|tools\/utils)\.c?js$/,
      names: [...GRAPH_ERRORS, "ToolInputParsingException"],
      inBundle: namedBy("unminifiable_name", GRAPH_ERRORS),
    },
    (_, found) => errors.push(found),
  ),
  {
    packages: ["@langchain/langgraph"],
    file: /^dist\/graph\/messages_reducer\.c?js$/,
    shape: [/function messagesStateReducer\(left,\s*right\)/],
    names: ["messagesStateReducer"],
    inBundle: {
      marker: "__remove_all__",
      functions: {
        messagesStateReducer: {
          parameters: /\([\w$]+, ?[\w$]+\)/,
          has: /^[^{]*\{[^{]*Array\.isArray\([\s\S]*\.lc_kwargs\.id ?=[\s\S]*Attempting to delete a message/,
        },
      },
    },
    apply: recordMessageIds,
  },
];
