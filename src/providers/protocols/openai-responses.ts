import { isRecord } from "../../base/json.ts";
import type { RawObject } from "../../base/json-text.ts";
import type { FinishReason, Message, Part, ToolDefinition } from "../../tape/messages.ts";
import {
  argumentsOf,
  errorOf,
  fieldsOf,
  inlineMedia,
  jsonOf,
  linkedMedia,
  otherPart,
  reasoningParts,
  recordsOf,
  resultOf,
  settingsOf,
  stringOf,
  textParts,
  toolDefinition,
} from "../fields.ts";
import { openAiErrorBody } from "../frames.ts";
import { eachMemoised, instructionsReader, joinTurns, listMemoised, memoised, messageOf } from "../memo.ts";
import { withoutLeadingSystem } from "../system-prompt.ts";
import { asContent, resultPart, type ToolResult } from "../tool-results.ts";
import type { Codec, Fields, HistoryLink, WireReply, WireRequest } from "../types.ts";
import { ITEM_REFERENCE } from "../types.ts";
import { responsesUsage, withBilling } from "../usage.ts";
import { CLIENT_CALLS, frameResponse, isSocketMessage } from "./openai-responses-frame.ts";

/** OpenAI Responses. A conversation is a list of items, several of which make one assistant message. */
export const openAiResponses: Codec = {
  path: /\/responses(?:\/compact)?$/,
  accepts({ body }) {
    const hasInput = typeof body.input === "string" || Array.isArray(body.input);
    return hasInput || typeof body.model === "string" || isRecord(body.prompt) || isSocketMessage(body);
  },
  readRequest,
  readDocument: readResponse,
  readStream,
  frame: frameResponse,
  errorBody: openAiErrorBody,
  setSystem,
};

const LAST_EVENTS = new Set<unknown>([
  "response.completed",
  "response.incomplete",
  "response.failed",
  "response.done",
]);

const readInstructions = instructionsReader(contentParts);
const readItems = eachMemoised(readResponsesItem);
const readPlainInput = memoised((text): Message[] => [{ role: "user", parts: textParts(text) }]);
const readTools = listMemoised((tool): ToolDefinition[] => {
  const members = tool.type === "namespace" ? recordsOf(tool.tools) : [tool];
  return members.map((each) => toolDefinition(each.name ?? each.type, each.description, each.parameters));
});

function readRequest(body: Fields): Omit<WireRequest, "model"> {
  const instructions = readInstructions(body.instructions);
  const input =
    typeof body.input === "string" ? readPlainInput(body.input) : joinTurns(readItems(body.input));
  const after = stringOf(body.previous_response_id);
  const conversation = stringOf(fieldsOf(body.conversation).id ?? body.conversation);
  const link: HistoryLink = {
    instructions: instructions.length,
    ...(after && { after }),
    ...(conversation && { conversation }),
  };
  return {
    messages: instructions.concat(input),
    tools: readTools(body.tools),
    settings: settingsOf(body, "instructions", "input", "tools", "type"),
    link,
  };
}

export function readResponsesItem(item: Fields): Message {
  if (item.type === "additional_tools") return messageOf(item.role, [otherPart(item.type, item)]);
  if (typeof item.role === "string") return messageOf(item.role, contentParts(item.content));
  if (isClientResult(item)) {
    const result = resultOf(item.output ?? item.tools);
    const failure = item.status === "failed" && { isError: true as const };
    const read = { id: stringOf(item.call_id ?? item.id), result, ...failure };
    return { role: "tool", parts: [resultPart(item, read, writeResult)] };
  }
  return { role: item.type === "mcp_approval_response" ? "user" : "assistant", parts: outputParts(item) };
}

function writeResult({ result, isError }: ToolResult, { type }: Fields): Fields {
  switch (type) {
    case "apply_patch_call_output":
      return { output: asContent(result ?? ""), status: isError ? "failed" : "completed" };
    case "shell_call_output": {
      if (Array.isArray(result)) return { output: result };
      const [stdout, stderr] = isError ? ["", asContent(result)] : [asContent(result), ""];
      return { output: [{ stdout, stderr, outcome: { type: "exit", exit_code: isError ? 1 : 0 } }] };
    }
    case "computer_call_output":
      return { output: result };
    case "tool_search_output":
      return { tools: result };
    default:
      return { output: asContent(result) };
  }
}

function isClientResult(item: Fields): boolean {
  const tool = /^(\w+?)(?:_call)?_output$/.exec(stringOf(item.type))?.[1];
  const isClientTool = tool === "function" || tool === "custom_tool" || CLIENT_CALLS.has(`${tool}_call`);
  return isClientTool && !isHosted(item);
}

/** Some of the client's tools can also be run by the provider, and the item then says so. */
function isHosted({ execution = "client", environment }: Fields): boolean {
  return execution !== "client" || fieldsOf(environment).type === "container_reference";
}

function outputParts(item: Fields): Part[] {
  const call = {
    type: "tool_call",
    id: stringOf(item.call_id ?? item.id),
    name: stringOf(item.name),
  } as const;
  switch (item.type) {
    case "message":
      return contentParts(item.content);
    case "reasoning": {
      const texts = recordsOf(item.summary).concat(recordsOf(item.content));
      return reasoningParts(
        texts.map(({ text }) => stringOf(text)).join("\n\n"),
        Boolean(item.encrypted_content),
      );
    }
    case "function_call":
      return [{ ...call, args: argumentsOf(item.arguments) }];
    case "custom_tool_call":
      // xAI reports the searches of X that it ran itself in this form.
      if (call.id.startsWith("xs_")) return [otherPart("x_search_call", item)];
      return [{ ...call, args: stringOf(item.input) }];
    case "image_generation_call":
      if (!item.result) return [otherPart(item.type, item)];
      return [inlineMedia(item.result, `image/${stringOf(item.output_format) || "png"}`)];
    case undefined:
    case ITEM_REFERENCE:
      return [otherPart(ITEM_REFERENCE, item.id)];
    default: {
      const field = CLIENT_CALLS.get(item.type);
      if (field === undefined || isHosted(item)) return [otherPart(item.type, item)];
      const name = stringOf(item.type).slice(0, -"_call".length);
      const { type, id, call_id, status, execution, ...rest } = item;
      return [
        { ...call, name, args: field === null ? jsonOf(rest) : argumentsOf(item[field] ?? item.actions) },
      ];
    }
  }
}

function contentParts(content: unknown): Part[] {
  if (typeof content === "string") return textParts(content);
  return recordsOf(content).flatMap((block) => {
    if (block.type === "refusal") return [otherPart("refusal", block.refusal)];
    if (block.type === "reasoning_text") return reasoningParts(block.text);
    if (typeof block.text === "string") return textParts(block.text);
    const url = block.image_url ?? block.file_data ?? block.file_url ?? block.file_id;
    return [typeof url === "string" ? linkedMedia(url) : otherPart(block.type, block)];
  });
}

function readResponse(response: Fields, reply: WireReply): void {
  reply.id = stringOf(response.id) || null;
  reply.model = stringOf(response.model) || reply.model;
  reply.finishReason = finishReasonOf(response);
  if (response.error) reply.error = errorOf(response);

  const output = recordsOf(response.output);
  // A call that comes with its own output was run by the provider.
  const answered = new Set(
    output.filter(({ type }) => stringOf(type).endsWith("_output")).map((item) => item.call_id),
  );
  reply.items = new Map();
  reply.parts = output.flatMap((item) => {
    const parts =
      item.call_id && answered.has(item.call_id) ? [otherPart(item.type, item)] : outputParts(item);
    reply.items?.set(stringOf(item.id), parts);
    return parts;
  });

  if (response.status === "queued" || response.status === "in_progress") {
    if (response.background === true || !reply.streamed) reply.isPending = true;
    return;
  }
  reply.usage = withBilling(responsesUsage(fieldsOf(response.usage)), {
    serviceTier: response.service_tier,
    units: hostedToolUnits(output, fieldsOf(response.tool_usage)),
  });
}

/** What the provider's own tools cost beyond tokens. Opening a page or finding text in it is no search. */
export function hostedToolUnits(output: Fields[], toolUsage: Fields = {}): Record<string, unknown> {
  const ofType = (type: string) => output.filter((item) => item.type === type && item.status !== "failed");
  const searches = ofType("web_search_call").filter(
    ({ action }) => (fieldsOf(action).type ?? "search") === "search",
  );
  return {
    web_searches: fieldsOf(toolUsage.web_search).num_requests ?? searches.length,
    storage_searches: ofType("file_search_call").length,
    code_executions: ofType("code_interpreter_call").length + ofType("shell_call").filter(isHosted).length,
    image_generations: ofType("image_generation_call").length,
  };
}

function finishReasonOf({ status, incomplete_details }: Fields): FinishReason | null {
  if (status === "completed") return "stop";
  if (status === "failed") return "error";
  if (status !== "incomplete") return null;
  return fieldsOf(incomplete_details).reason === "content_filter" ? "content_filter" : "length";
}

/** For each delta event: the item field that it extends, and the item type to assume if none was announced. */
const DELTA_TARGETS = new Map<unknown, { field: string; type: string }>([
  ["response.output_text.delta", { field: "content", type: "message" }],
  ["response.reasoning_summary_text.delta", { field: "thought", type: "reasoning" }],
  ["response.reasoning_text.delta", { field: "thought", type: "reasoning" }],
  ["response.function_call_arguments.delta", { field: "arguments", type: "function_call" }],
  ["response.custom_tool_call_input.delta", { field: "input", type: "custom_tool_call" }],
]);

/** The last event repeats the whole response. The deltas matter where it is missing, or leaves out its output. */
function readStream(events: Fields[], reply: WireReply): void {
  const items = new Map<unknown, Fields>();
  let response: Fields = {};
  for (const event of events) {
    const target = DELTA_TARGETS.get(event.type);
    if (target) {
      const item = items.get(event.output_index) ?? { type: target.type };
      item[target.field] = stringOf(item[target.field]) + stringOf(event.delta);
      items.set(event.output_index, item);
    } else if (isRecord(event.item)) {
      items.set(event.output_index, { ...event.item });
    } else if (isRecord(event.response)) {
      response = event.response;
      reply.model = stringOf(response.model) || reply.model;
    }
    if (event.type === "error") reply.error = errorOf(event);
    if (LAST_EVENTS.has(event.type)) reply.complete = true;
  }
  if (reply.complete && recordsOf(response.output).length > 0) {
    readResponse(response, reply);
    return;
  }
  const output = [...items.values()].map(({ thought, ...item }) =>
    thought ? { ...item, summary: [{ text: thought }] } : item,
  );
  readResponse({ ...response, output }, reply);
}

/** Some clients send their system prompt as the first input item. That item is removed. */
function setSystem(body: RawObject, text: string): void {
  body.set("instructions", JSON.stringify(text));
  const input = body.get("input");
  if (!input?.startsWith("[")) return;
  const { role, rest } = withoutLeadingSystem(input);
  if (role !== undefined && rest.length > 0) body.set("input", `[${rest.join(",")}]`);
}
