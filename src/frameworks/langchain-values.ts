import type { ErrorClass } from "../events/host.ts";
import { isRecord } from "../events/json.ts";
import { collectClasses, type Patch } from "./patching/patch.ts";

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
  const args = CONSTRUCTOR_ARGUMENTS[className]?.(fields);
  return args ? new Class(...args) : value;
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
];
