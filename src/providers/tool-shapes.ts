import { canonicalJson, isRecord, type Json, tryParseJson } from "../base/json.ts";
import type { ToolCall } from "../tape/messages.ts";
import { argumentsOf, fieldsOf, stringOf } from "./fields.ts";
import { readResponseBody } from "./response-body.ts";
import type { Fields } from "./types.ts";

/**
 * Finds the tool calls in a reply by their shape, whatever the request was. Replay's safety rests on this file, so it
 * uses no protocol's decoder, and counts a call wherever it cannot tell that the server ran it.
 */

export interface ToolMentions {
  /** The calls that the client is asked to run, each once. */
  asked: ToolCall[];
  /** The ids of the calls whose results the reply holds. */
  answered: string[];
}

type Mention =
  | { type: "call"; call: ToolCall; isDelta: boolean }
  /** A result without an id names its tool instead. */
  | { type: "result"; id: string; name: string; isFromServer: boolean };

/** The `type` of an object that is a call and names its tool. */
const CALL_TYPES = [
  "function_call", // OpenAI Responses, Realtime and agent sessions; Gemini Interactions
  "custom_tool_call",
  "response.function_call_arguments.done",
  "chatkit.client_tool_call",
  "tool_use", // Anthropic
  "agent.custom_tool_use",
  "agent.tool_use", // A self-hosted environment leaves these to the client
  "tool-call", // The AI SDK's model and UI streams
  "tool-input-available",
  "function.call", // Mistral conversations
  "function.call.delta",
  "tool_call", // LangChain, Hume
  "toolCall", // pi
  "TOOL_CALL_START", // AG-UI
];

/** The fields that hold a call or a list of calls. */
const CALL_FIELDS = [
  "tool_calls", // OpenAI Chat and Assistants, and all that follow them
  "toolCalls",
  "function_call",
  "functionCall", // Gemini
  "functionCalls",
  "toolUse", // Bedrock
  "functionInvocationInput", // Bedrock Agents, when they return control
  "apiInvocationInput",
  "client_tool_call", // ElevenLabs
];

/** The Responses API names a built-in tool only by a type such as `shell_call`. The server runs these itself. */
const SERVER_BUILT_INS = new Set(["multi_agent_call", "tool_search_call", "mcp_call"]);
const RESULT_TYPE = /(_call_output|[._-]result|^tool_search_output|^tool-output-\w+|^tool)$/i;
const RESULT_FIELDS = new Set(["functionResponse", "function_response", "toolResult"]);
/** The fields that describe tools, or repeat the request. */
const SKIPPED_FIELDS = new Set(["tools", "chat_history"]);
const MAX_DEPTH = 100;

const WORDS = [...CALL_TYPES, ...CALL_FIELDS, "tools/call"].join("|").replaceAll(".", "\\.");
const MARKER = new RegExp(`(?:"(?:${WORDS})|_call(?:_output)?)"(?!\\s*:\\s*(?:null|\\[\\]))`);

/** No marker is longer than this, so a stream can be checked in pieces that overlap by as much. */
export const MAX_MARKER_BYTES = 64;

/** A quick check that is true for every body that asks for a tool. AWS frames may hide their JSON in base64. */
export function mayMentionTools(body: Buffer): boolean {
  return body[0] === 0 || MARKER.test(body.toString("latin1"));
}

/**
 * Reads a JSON document, an event stream, JSON lines, AWS frames or one message of a socket. `isOneWay` says that the
 * client sent nothing while this arrived. Otherwise a result later in a stream may only echo the client's own.
 */
export function toolMentionsIn(body: Buffer, { isOneWay = true } = {}): ToolMentions {
  /** By id, or else by what they ask, the calls that have no result yet. */
  const open = new Map<string, { call: ToolCall; since: number }>();
  const answered = new Set<string>();
  /** A list that has its newest item first gives a result before its call. */
  const answeredAhead = new Set<string>();

  for (const [position, value] of (mayMentionTools(body) ? valuesIn(body) : []).entries()) {
    const copies = new Map<string, number>();
    for (const mention of mentionsIn(value, "", 0)) {
      if (mention.type === "call") {
        const { call, isDelta } = mention;
        const continuesCall = isDelta && [...open.values()].some((other) => other.call.name === call.name);
        if (continuesCall || answeredAhead.has(call.id)) continue;
        const key = call.id ? `${call.id} ${call.name}` : numbered(callKey(call), copies);
        open.set(key, { call, since: open.get(key)?.since ?? position });
        continue;
      }
      const { id, name, isFromServer } = mention;
      const found = [...open].find(([, { call }]) => call.id === id && (id !== "" || call.name === name));
      if (found && (isOneWay || isFromServer || found[1].since === position)) open.delete(found[0]);
      if (id && !found && !answered.has(id)) answeredAhead.add(id);
      if (id) answered.add(id);
    }
  }
  return { asked: [...open.values()].map(({ call }) => call), answered: [...answered] };
}

/** Equal for two mentions of one call. */
export function callKey({ id, name, args }: ToolCall): string {
  return `${name} ${id || canonicalJson(args)}`;
}

/** Equal calls without ids are separate calls within one value, and repeats across values. */
function numbered(key: string, copies: Map<string, number>): string {
  const count = (copies.get(key) ?? 0) + 1;
  copies.set(key, count);
  return `${key} #${count}`;
}

function valuesIn(body: Buffer): unknown[] {
  const whole = tryParseJson(body.toString());
  if (whole !== undefined) return [whole];
  const read = readResponseBody(body);
  if (read.kind === "unreadable") return [];
  return read.kind === "document" ? [read.document] : read.events;
}

function* mentionsIn(value: unknown, field: string, depth: number): Generator<Mention> {
  if (typeof value !== "object" || value === null || depth > MAX_DEPTH || SKIPPED_FIELDS.has(field)) return;
  if (!isRecord(value)) {
    for (const item of value as Json[]) yield* mentionsIn(item, field, depth + 1);
    return;
  }
  const call = callIn(value, field);
  // Some servers repeat the tool's name in each delta of a call, and give its id only in the first.
  if (call) yield { type: "call", call, isDelta: call.id === "" && typeof value.index === "number" };
  const result = call ? ownResult(value, call) : resultIn(value, field);
  if (result) yield result;
  if (call || result) return;
  for (const [key, inner] of Object.entries(value)) yield* mentionsIn(inner, key, depth + 1);
}

function callIn(item: Fields, field: string): ToolCall | undefined {
  const type = stringOf(item.type);
  const id = stringOf(item.call_id ?? item.tool_call_id ?? item.toolCallId ?? item.toolUseId ?? item.id);
  if (isRunByServer(item, id)) return undefined;
  // Without a `call_id`, this event only completes an item that came before it.
  if (type === "response.function_call_arguments.done" && id === "") return undefined;
  // A server that uses its client as an MCP server.
  if (item.method === "tools/call") return namedCall(fieldsOf(item.params), id);
  if (CALL_TYPES.includes(type) || CALL_FIELDS.includes(field)) {
    return namedCall([item.function, item.custom].find(isRecord) ?? item, id);
  }
  // Only a call that awaits a result has a `call_id`.
  const isBuiltIn = typeof item.call_id === "string" && !SERVER_BUILT_INS.has(type);
  if (!type.endsWith("_call") || !(isBuiltIn || item.execution === "client")) return undefined;
  const args = item.action ?? item.actions ?? item.operation ?? item.arguments;
  return { id, name: type.slice(0, -"_call".length), args: argumentsOf(args) };
}

function namedCall(call: Fields, id: string): ToolCall | undefined {
  const name = stringOf(
    call.name ?? call.toolName ?? call.tool_name ?? call.toolCallName ?? call.function ?? call.apiPath,
  );
  const args = call.arguments ?? call.args ?? call.input ?? call.parameters;
  return name ? { id, name, args: argumentsOf(args) } : undefined;
}

function isRunByServer(item: Fields, id: string): boolean {
  return (
    item.execution === "server" ||
    item.providerExecuted === true ||
    item.type === "server_tool_use" ||
    (item.type === "shell_call" && fieldsOf(item.environment).type === "container_reference") ||
    // xAI reports its own searches of X in this form.
    (item.type === "custom_tool_call" && id.startsWith("xs_"))
  );
}

/** An Assistants run step and a ChatKit item hold their result beside the call. */
function ownResult(item: Fields, { id, name }: ToolCall): Mention | undefined {
  const output = fieldsOf(item.function).output ?? item.output;
  return typeof output === "string" && output !== ""
    ? { type: "result", id, name, isFromServer: false }
    : undefined;
}

/** Whether an object that lies under `field` is the result of a tool call. */
export function isToolResult(item: Fields, field: string): boolean {
  return resultIn(item, field) !== undefined;
}

function resultIn(item: Fields, field: string): Mention | undefined {
  const type = stringOf(item.type);
  const isField = RESULT_FIELDS.has(field);
  const isMessage = item.role === "tool" || item.role === "function";
  if (!isField && !isMessage && !RESULT_TYPE.test(type)) return undefined;
  const id = stringOf(
    item.call_id ??
      item.tool_call_id ??
      item.tool_use_id ??
      item.custom_tool_use_id ??
      item.toolCallId ??
      item.toolUseId ??
      (isField ? item.id : undefined),
  );
  const name = isField || isMessage ? stringOf(item.name ?? item.tool_name) : "";
  if (id === "" && name === "") return undefined;
  return { type: "result", id, name, isFromServer: type === "agent.tool_result" };
}
