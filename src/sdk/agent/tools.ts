import { RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { FunctionTool } from "./language-model.ts";

export interface ToolContext {
  toolCallId: string;
  turn: number;
  abortSignal: AbortSignal;
}

export interface AgentTool<Args = never> {
  description?: string;
  /** A JSON Schema, or a Standard Schema that can give one, such as Zod's. Only the latter is enforced. */
  inputSchema?: object;
  /** What it throws goes to the model as an error result. An iterator is read into an array. */
  execute(args: Args, context: ToolContext): unknown;
  /** Whether the tool may run at the same time as other calls, if `parallel` is on. */
  concurrencySafe?: boolean | ((args: Args) => boolean);
  /** Calls with the same key never run at once. */
  resourceKey?(args: Args): string | undefined;
  /** Loop detection treats calls with the same key as repeats. The default is the arguments. */
  loopKey?(args: Args): string;
  /** Passed to observers in `tool_post`. */
  displayHint?: string;
}

/** Tools by name, with each one's arguments typed after its schema. */
export type ToolSet<Schemas> = {
  [Name in keyof Schemas]: AgentTool<ArgsOf<Schemas[Name]>> & { inputSchema?: Schemas[Name] };
};

/** A plain JSON Schema gives no type, so its tool declares its own. */
type ArgsOf<Schema> = Schema extends { "~standard": { types?: { output: infer Args } | undefined } }
  ? Args
  : never;

/** The parts of https://standardschema.dev that are used here. */
interface StandardSchema {
  validate(value: unknown): Validation | Promise<Validation>;
  jsonSchema?: { input(options: { target: string }): unknown };
}

interface Validation {
  value?: unknown;
  issues?: readonly { message: string; path?: readonly unknown[] }[];
}

/** Marks the AI SDK's wrapper, which would otherwise be read as a JSON Schema that allows anything. */
const AI_SDK_SCHEMA = Symbol.for("vercel.ai.schema");

function standardSchema({ inputSchema }: AgentTool): StandardSchema | undefined {
  return (inputSchema as { "~standard"?: StandardSchema } | undefined)?.["~standard"];
}

export function describeTool(name: string, tool: AgentTool): FunctionTool {
  if (typeof tool?.execute !== "function") {
    throw new RetakeError("bad_usage", `the tool \`${name}\` has no \`execute\` function`, {
      hint: "A tool is { description, inputSchema, execute }.",
    });
  }
  if (isRecord(tool.inputSchema) && AI_SDK_SCHEMA in tool.inputSchema) {
    throw new RetakeError("bad_usage", `the schema of the tool \`${name}\` is wrapped for the AI SDK`, {
      hint: "Give the schema itself, without jsonSchema() or zodSchema() around it.",
    });
  }
  const standard = standardSchema(tool);
  if (standard && !standard.jsonSchema) {
    throw new RetakeError(
      "bad_usage",
      `the schema of the tool \`${name}\` cannot be turned into JSON Schema`,
      {
        hint: "Give a plain JSON Schema, or use a library that implements Standard JSON Schema.",
      },
    );
  }
  const schema = standard?.jsonSchema?.input({ target: "draft-07" }) ?? tool.inputSchema;
  const inputSchema = schema ?? { type: "object", properties: {} };
  return { type: "function", name, description: tool.description, inputSchema };
}

/** Returns the validated arguments, or the original ones with a description of the problem. */
export async function checkArgs(
  tool: AgentTool,
  args: unknown,
): Promise<{ args: unknown; problem?: string }> {
  const { value, issues } = (await standardSchema(tool)?.validate(args)) ?? { value: args };
  if (!issues) return { args: value };
  const problems = issues.map(({ message, path = [] }) => {
    const keys = path.map((segment) => String(isRecord(segment) ? segment.key : segment));
    return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
  });
  return { args, problem: `invalid arguments: ${problems.join("; ")}` };
}
