import type { ToolCall } from "../../tape/messages.ts";
import { fieldsOf, recordsOf } from "../fields.ts";
import { argumentsText, framed, jsonResponse, namedEvent, piecesOf } from "../frames.ts";
import type { Answer, Call, Fields, FramedResponse } from "../types.ts";

/**
 * Built-in tools that the client runs: by the type of their call, the field that holds its arguments, or `null`
 * where they are fields of the call itself.
 */
export const CLIENT_CALLS = new Map<unknown, string | null>([
  ["computer_call", "action"],
  ["local_shell_call", "action"],
  ["shell_call", "action"],
  ["apply_patch_call", "operation"],
  ["tool_search_call", "arguments"],
  ["video_metadata_call", null],
  ["video_read_call", null],
]);

/** A request sent over the Responses WebSocket. It has no `stream` field, and its reply is always streamed. */
export function isSocketMessage(body: Fields): boolean {
  return body.type === "response.create";
}

/** An output item in its final form, the fields that differ when it is first announced, and the events in between. */
interface Item {
  whole: Fields;
  empty: Fields;
  events: Fields[];
}

export function frameResponse(answer: Answer, { body }: Call): FramedResponse {
  const items: Item[] = [];
  if (answer.reasoning) items.push(reasoningItem(`rs_${answer.id}`, answer.reasoning));
  if (answer.text || answer.toolCalls.length === 0) items.push(messageItem(`msg_${answer.id}`, answer.text));
  const tools = offeredTools(body);
  items.push(...answer.toolCalls.map((call, index) => callItem(`fc_${answer.id}${index}`, call, tools)));

  const { usage } = answer;
  const response = {
    id: `resp_${answer.id}`,
    object: "response",
    created_at: answer.createdSeconds,
    status: "completed",
    error: null,
    incomplete_details: null,
    model: answer.model,
    previous_response_id: body.previous_response_id ?? null,
    output: items.map(({ whole }) => whole),
    usage: {
      input_tokens: usage.inputTokens,
      input_tokens_details: {
        cached_tokens: usage.cacheReadTokens,
        cache_write_tokens: usage.cacheWriteTokens,
      },
      output_tokens: usage.outputTokens,
      output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
      total_tokens: usage.inputTokens + usage.outputTokens,
    },
  };
  if (body.stream !== true && !isSocketMessage(body)) return jsonResponse(response);

  const events = [
    { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } },
    ...items.flatMap(({ whole, empty, events }, output_index) => [
      { type: "response.output_item.added", output_index, item: { ...whole, ...empty } },
      ...events.map((event) => ({ ...event, item_id: whole.id, output_index })),
      { type: "response.output_item.done", output_index, item: whole },
    ]),
    { type: "response.completed", response },
  ];
  return framed(
    "text/event-stream",
    events.map((event, index) => namedEvent({ ...event, sequence_number: index, stream_id: body.stream_id })),
  );
}

function reasoningItem(id: string, text: string): Item {
  const part = { type: "summary_text", text };
  const events = [
    { type: "response.reasoning_summary_part.added", part: { ...part, text: "" } },
    ...piecesOf(text).map((delta) => ({ type: "response.reasoning_summary_text.delta", delta })),
    { type: "response.reasoning_summary_text.done", text },
    { type: "response.reasoning_summary_part.done", part },
  ];
  return {
    whole: { id, type: "reasoning", summary: [part] },
    empty: { summary: [] },
    events: events.map((event) => ({ ...event, summary_index: 0 })),
  };
}

function messageItem(id: string, text: string): Item {
  const part = { type: "output_text", text, annotations: [], logprobs: [] };
  const events = [
    { type: "response.content_part.added", part: { ...part, text: "" } },
    ...piecesOf(text).map((delta) => ({ type: "response.output_text.delta", delta, logprobs: [] })),
    { type: "response.output_text.done", text, logprobs: [] },
    { type: "response.content_part.done", part },
  ];
  return {
    whole: { id, type: "message", status: "completed", role: "assistant", content: [part] },
    empty: { status: "in_progress", content: [] },
    events: events.map((event) => ({ ...event, content_index: 0 })),
  };
}

function offeredTools(body: Fields): Fields[] {
  return recordsOf(body.tools).flatMap((tool) => {
    if (tool.type !== "namespace") return [tool];
    return recordsOf(tool.tools).map((member) => ({ ...member, namespace: tool.name }));
  });
}

/** A client finds the tool only if the call has the form of the tool that it offered. */
function callItem(id: string, { id: call_id, name, args }: ToolCall, tools: Fields[]): Item {
  const tool = tools.find((each) => each.name === name);
  const call = { id, call_id, name, namespace: tool?.namespace };
  if (tool?.type === "custom")
    return wholeItem({ ...call, type: "custom_tool_call", input: argumentsText(args) });

  const type = `${name}_call`;
  const field = tool ? undefined : CLIENT_CALLS.get(type);
  if (field === undefined) return functionCallItem(call, argumentsText(args));
  const checks = type === "computer_call" && { pending_safety_checks: [] };
  const execution = /^(?:tool_search|video)_/.test(type) && { execution: "client" };
  const fields = field === null ? fieldsOf(args) : { [field]: args };
  return wholeItem({ ...fields, id, call_id, type, ...checks, ...execution });
}

function wholeItem(item: Fields): Item {
  return { whole: { ...item, status: "completed" }, empty: { status: "in_progress" }, events: [] };
}

function functionCallItem(call: Fields, args: string): Item {
  return {
    whole: { ...call, type: "function_call", status: "completed", arguments: args },
    empty: { status: "in_progress", arguments: "" },
    events: [
      ...piecesOf(args).map((delta) => ({ type: "response.function_call_arguments.delta", delta })),
      { type: "response.function_call_arguments.done", name: call.name, arguments: args },
    ],
  };
}
