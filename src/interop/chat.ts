import { isRecord, type JsonObject } from "../base/json.ts";
import { emptyReply, fieldsOf, jsonOf, recordsOf, stringOf } from "../providers/fields.ts";
import { messageOf } from "../providers/memo.ts";
import { anthropicMessages, anthropicParts } from "../providers/protocols/anthropic-messages.ts";
import { openAiChat, readChatMessage } from "../providers/protocols/openai-chat.ts";
import { openAiResponses, readResponsesItem } from "../providers/protocols/openai-responses.ts";
import type { Codec, Fields } from "../providers/types.ts";
import { withSavedBilling } from "../providers/usage.ts";
import type { Message, ModelReply } from "../tape/messages.ts";
import type { Conversation } from "./conversation.ts";
import type { JsonSpan } from "./input/json-span.ts";
import { readAnyMessage } from "./otlp/messages.ts";
import { countsIn, priceOf, timeOf } from "./values.ts";

/** Reads chat messages and responses as agents save them: OpenAI's shape, with each agent's variations. */

const ROLES = ["system", "developer", "user", "assistant", "tool", "function"];
const CONTENT_FIELDS = [
  "content",
  "parts",
  "tool_calls",
  "function_call",
  "refusal",
  "reasoning_content",
  "audio",
];
const OTHER_NAMES = new Map([
  ["human", "user"],
  ["ai", "assistant"],
  ["model", "assistant"],
]);
const ANTHROPIC_BLOCKS = new Set<unknown>(["tool_use", "tool_result", "image", "redacted_thinking"]);
const AI_SDK_BLOCKS = new Set<unknown>(["tool-call", "tool-result"]);
const RESPONSES_BLOCKS = new Set<unknown>(["input_text", "output_text", "input_image"]);

/** `fields` is the parsed `span`, or a copy that the importer has corrected. */
export function readMessage(span: JsonSpan, fields: JsonObject = span.object("a message")): Message {
  const { content, type } = fields;
  if (isWrapped(fields)) {
    const inner = isRecord(fields.message) ? fields.message : { content: jsonOf(fields.message) };
    return readMessage(span, { role: jsonOf(fields.role), ...inner });
  }
  // In LangChain `type` is the role. In the Responses API it is the kind of item.
  const stated = fields.role ?? (ROLES.includes(roleNamed(type)) ? type : undefined);
  if (stated === undefined && typeof type === "string") return readResponsesItem(fields);
  const role = roleOf(span, stated);
  checkContent(span, fields);
  if (isOfAnotherSdk(fields, role)) return readAnyMessage({ ...fields, role }, "user");
  const isResult = role === "tool" || role === "function";
  const blocks = isResult ? [] : recordsOf(content);
  if (blocks.some(({ type, signature }) => ANTHROPIC_BLOCKS.has(type) || signature)) {
    return messageOf(role, anthropicParts(content));
  }
  if (blocks.some(({ type }) => RESPONSES_BLOCKS.has(type))) return readResponsesItem({ role, content });

  const isPlain = isResult || content === null || Array.isArray(content) || typeof content === "string";
  return readChatMessage({
    ...fields,
    role,
    content: isPlain ? content : JSON.stringify(content),
    tool_call_id: fields.tool_call_id ?? fields.id,
    tool_calls: callsOf(span, fields.tool_calls ?? []),
  });
}

/** Cursor, among others, writes `{ role, message: { content } }`. */
function isWrapped({ content, message, role }: JsonObject): boolean {
  return content === undefined && role !== undefined && message !== undefined && message !== null;
}

/** A message whose text is under a name that is not read would be imported empty. */
function checkContent(span: JsonSpan, fields: JsonObject): void {
  if (CONTENT_FIELDS.some((name) => fields[name] !== undefined)) return;
  const others = Object.keys(fields).filter((name) => name !== "role");
  if (others.length === 0) return;
  const found = others.slice(0, 5).map((name) => JSON.stringify(name.slice(0, 40)));
  throw span.error(`a message has no "content", only ${found.join(", ")}`, 'Put its text under "content".');
}

/** Gemini's `parts`, the AI SDK's tool blocks, and Bedrock's blocks, which have no type. */
function isOfAnotherSdk({ content, parts }: JsonObject, role: string): boolean {
  if (content === undefined && Array.isArray(parts)) return true;
  const blocks = recordsOf(content);
  if (blocks.some(({ type }) => AI_SDK_BLOCKS.has(type))) return true;
  return role !== "tool" && role !== "function" && blocks.some(({ type }) => type === undefined);
}

function roleNamed(stated: unknown): string {
  const word = stringOf(stated).trim().toLowerCase();
  return OTHER_NAMES.get(word) ?? word;
}

function roleOf(span: JsonSpan, stated: unknown): string {
  const role = roleNamed(stated);
  if (ROLES.includes(role)) return role;
  const found = stated === undefined ? "missing" : JSON.stringify(stated).slice(0, 40);
  throw span.error(`a message's "role" is ${found}, and must be one of ${ROLES.join(", ")}`);
}

/** Many frameworks leave out the `function` wrapper. */
function callsOf(span: JsonSpan, calls: unknown): unknown[] {
  if (!Array.isArray(calls)) throw span.error(`a message's "tool_calls" must be an array`);
  return calls.map(fieldsOf).map((call) => {
    const target = fieldsOf(call.function ?? call.custom ?? call);
    if (typeof target.name !== "string") throw span.error('a tool call needs a "name"');
    return target === call ? { id: call.id, function: { arguments: call.args, ...call } } : call;
  });
}

/** A saved response of OpenAI Chat, OpenAI Responses or Anthropic Messages. */
export function readResponse(response: unknown): ModelReply {
  const saved = fieldsOf(response);
  // The agent used the first choice, whatever its index.
  const choices = saved.choices && [{ ...recordsOf(saved.choices)[0], index: 0 }];
  const document = { ...saved, choices, usage: countsIn(saved.usage) };
  const reply = emptyReply();
  codecFor(document).readDocument(document, reply);
  reply.usage = withSavedBilling(reply.usage, fieldsOf(saved.usage).retake_billing);
  return reply;
}

function codecFor({ output, choices, usage }: Record<string, unknown>): Codec {
  if (Array.isArray(output)) return openAiResponses;
  return choices !== undefined || "prompt_tokens" in fieldsOf(usage) ? openAiChat : anthropicMessages;
}

/** Reads a list of messages, with the usage, cost and time that some tools add to each. */
export function addMessages(conversation: Conversation, spans: Iterable<JsonSpan>): void {
  // The Responses API spreads one reply over several items.
  let items: Message["parts"] = [];
  function flushItems(): void {
    if (items.length > 0) conversation.answer({ reply: { parts: items } });
    items = [];
  }

  for (const span of spans) {
    const outer = span.object("a message");
    // Cursor marks the end of each turn with a line that is no message.
    if (outer.type === "turn_ended") continue;
    const message = readMessage(span, outer);
    const fields: Fields = isWrapped(outer)
      ? { ...outer, ...fieldsOf(outer.message), type: undefined }
      : outer;
    const isItem = typeof fields.type === "string" && !isRecord(fields.usage);
    if (message.role === "assistant" && isItem) {
      items.push(...message.parts);
      continue;
    }
    flushItems();
    const at = timeOf(fields.timestamp);
    if (message.role === "assistant") {
      const stated = readResponse(fields.raw_data ?? { model: fields.model, usage: fields.usage });
      conversation.answer({
        reply: { ...stated, parts: message.parts },
        costUsd: priceOf(fields.cost),
        isReused: fieldsOf(fields.usage).retake_reused === true,
        at,
      });
    } else {
      conversation.add(message, at);
    }
  }
  flushItems();
}

/** The messages up to the user's first, which stay the same as a conversation grows. */
export function openingOf(spans: Iterable<JsonSpan>): Message[] {
  const opening: Message[] = [];
  for (const span of spans) {
    const message = readMessage(span);
    opening.push(message);
    if (message.role !== "system") break;
  }
  return opening;
}
