import { isRecord } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import type { ErrorClass } from "../../tape/values.ts";
import { collectClasses, type Patch, type Scope } from "../patching/patch.ts";

/**
 * LangGraph steers by the class of what a tool returns or throws: a `Command`, a message, an interrupt.
 * A tape gives back look-alikes, which are made the real thing again here.
 */

type Constructor = new (...args: unknown[]) => object;

const classes = new Map<string, Constructor>();
export const errors: ErrorClass[] = [];

const CONSTRUCTOR_ARGUMENTS: Record<string, (fields: Record<string, unknown>) => unknown[]> = {
  Command: ({ update, goto, graph, resume }) => [{ update, goto, graph, resume }],
  Send: ({ node, args }) => [node, args],
  Overwrite: (fields) => [fields.__overwrite__],
};

/** Works in place, and leaves real instances as they are. */
export function revive(value: unknown, seen = new Set<unknown>()): unknown {
  if (typeof value !== "object" || value === null || seen.has(value) || ArrayBuffer.isView(value))
    return value;
  const fields = value as Record<string, unknown>;
  const className = value.constructor?.name;
  const Class = classes.get(className);
  if (Class && value instanceof Class) return value;
  seen.add(value);
  for (const key of Object.keys(fields)) Reflect.set(fields, key, revive(fields[key], seen));
  if (!Class) return value;
  if (isRecord(fields.lc_kwargs)) return Object.assign(new Class(fields.lc_kwargs), fields);
  if (className === "Document")
    return "pageContent" in fields ? Object.assign(new Class(fields), fields) : value;
  const args = CONSTRUCTOR_ARGUMENTS[className]?.(fields);
  return args ? new Class(...args) : value;
}

/** LangGraph gives a random id to each message that has none, and most programs print their messages. */
function recordMessageIds(scope: Scope): void {
  type Message = { id: string; lc_kwargs: { id?: string } };
  type Reducer = (left: unknown, right: unknown) => Message[];
  scope.replace<Reducer>("messagesStateReducer", (reduce) => (left, right) => {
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

export const langchainValues: Patch[] = [
  collectClasses(
    {
      packages: ["@langchain/core"],
      file: /^dist\/messages\/(ai|chat|human|modifier|system|tool)\.c?js$/,
      names: [
        "AIMessage",
        "AIMessageChunk",
        "ChatMessage",
        "HumanMessage",
        "RemoveMessage",
        "SystemMessage",
        "ToolMessage",
      ],
    },
    keepClass,
  ),
  collectClasses(
    { packages: ["@langchain/core"], file: /^dist\/documents\/document\.c?js$/, names: ["Document"] },
    keepClass,
  ),
  collectClasses(
    {
      packages: ["@langchain/langgraph"],
      file: /^dist\/constants\.c?js$/,
      names: Object.keys(CONSTRUCTOR_ARGUMENTS),
    },
    keepClass,
  ),
  collectClasses<ErrorClass>(
    {
      packages: ["@langchain/langgraph", "@langchain/core"],
      file: /^dist\/(errors|tools\/utils)\.c?js$/,
      names: [
        "GraphDrained",
        "GraphInterrupt",
        "GraphRecursionError",
        "NodeInterrupt",
        "ParentCommand",
        "ToolInputParsingException",
      ],
    },
    (_, found) => errors.push(found),
  ),
  {
    packages: ["@langchain/langgraph"],
    file: /^dist\/graph\/messages_reducer\.c?js$/,
    shape: [/function messagesStateReducer\(left,\s*right\)/],
    names: ["messagesStateReducer"],
    apply: recordMessageIds,
  },
];
