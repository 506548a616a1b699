import { isRecord, type Json, type JsonObject } from "../../base/json.ts";
import {
  fieldsOf,
  fillCallIds,
  jsonOf,
  listOf,
  reasoningParts,
  recordsOf,
  textParts,
} from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import type { Message, ModelRequest, Part } from "../../tape/messages.ts";
import { parsed, structured, textAt, unflattened, valueAt } from "./attributes.ts";
import { readMessages, readParts, readToolDefinitions } from "./messages.ts";
import { CHOICE_EVENT, MESSAGE_EVENT, NAMES } from "./names.ts";
import type { Attributes, Span } from "./span.ts";

/** The prompt and the reply of a model span, from wherever its dialect keeps them. */

const SETTING_PREFIX = "gen_ai.request.";

export function readRequest(span: Span): ModelRequest {
  const { attributes } = span;
  const structuredInput = promptOf(span);
  const listed = toolsOf(attributes);
  const raw = structuredInput && listed ? undefined : structured(valueAt(attributes, NAMES.rawInput));
  const body = fieldsOf(raw);
  const config = fieldsOf(body.config);

  const messages = readMessages(structuredInput ?? rawPrompt(raw), "user");
  const instructions =
    structured(valueAt(attributes, NAMES.instructions)) ??
    body.system ??
    body.instructions ??
    config.system_instruction;
  const system = readParts(fieldsOf(instructions).parts ?? instructions);
  if (system.length > 0 && messages[0]?.role !== "system")
    messages.unshift({ role: "system", parts: system });

  // LangChain's Langfuse handler lists the tools on offer as messages.
  const offered = messages.filter(isToolOffer).map(({ parts }) => fieldsOf(parts[0]).result);
  return {
    model: textAt(attributes, NAMES.requestModel) ?? null,
    messages: offered.length > 0 ? messages.filter((message) => !isToolOffer(message)) : messages,
    tools: readToolDefinitions(listed ?? body.tools ?? config.tools ?? offered),
    settings: settingsOf(attributes),
  };
}

export function readReplyParts(span: Span): Part[] {
  const { attributes } = span;
  const output =
    structured(valueAt(attributes, NAMES.output)) ??
    unflattened(attributes, "llm.output_messages.") ??
    unflattened(attributes, "gen_ai.completion.") ??
    eventsOf(span).find((event) => event["event.name"] === CHOICE_EVENT)?.message;
  if (output !== undefined) return firstChoice(output);

  const parts = [
    ...reasoningParts(attributes.get("ai.response.reasoning")),
    ...textParts(valueAt(attributes, ["ai.response.text", "ai.response.object", "ai.result.text"])),
    ...readParts(structured(valueAt(attributes, ["ai.response.toolCalls", "ai.result.toolCalls"]))),
  ];
  return parts.length > 0 ? parts : firstChoice(rawReply(structured(valueAt(attributes, NAMES.rawOutput))));
}

/** Detects messages that an attribute-length limit cut off. Senders do not report that. */
export function hasCutMessages({ attributes }: Span, { messages }: ModelRequest): boolean {
  const text = textAt(attributes, NAMES.input);
  return messages.length <= 2 && /^\[\s*\{\s*"/.test(text ?? "") && typeof structured(text) === "string";
}

function promptOf(span: Span): unknown {
  const { attributes } = span;
  const embedded = attributes.get("ai.values");
  if (Array.isArray(embedded)) return embedded.map(parsed);
  const events = eventsOf(span).filter((event) => event["event.name"] !== CHOICE_EVENT);
  return (
    structured(valueAt(attributes, NAMES.input)) ??
    unflattened(attributes, "llm.input_messages.") ??
    unflattened(attributes, "gen_ai.prompt.") ??
    (events.length > 0 ? events : undefined)
  );
}

/** The older conventions' event for each message. Pydantic AI keeps the same in an attribute. */
export function eventsOf({ attributes, events }: Span): Fields[] {
  const messages = events.flatMap(({ name, attributes }): Fields[] => {
    const role = MESSAGE_EVENT.exec(name)?.[1];
    if (role === undefined && name !== CHOICE_EVENT) return [];
    const body = fieldsOf(structured(attributes.get("gen_ai.event.content")));
    return [{ "event.name": name, role, ...Object.fromEntries(attributes), ...body }];
  });
  return messages.length > 0 ? messages : recordsOf(structured(attributes.get("events")));
}

/** The messages in a provider's or a framework's own request. */
function rawPrompt(raw: Json | undefined): unknown {
  if (!isRecord(raw)) return raw;
  if (Object.keys(raw).length === 0) return undefined;
  return raw.messages ?? raw.contents ?? raw.input ?? raw.prompt ?? raw;
}

function rawReply(raw: Json | undefined): unknown {
  if (!isRecord(raw)) return raw;
  if (Object.keys(raw).length === 0 || isRecord(listOf(raw.data)[0])) return undefined;
  const candidate = recordsOf(raw.candidates)[0];
  const nested = [candidate?.content, raw.content].find((content) => fieldsOf(content).parts);
  return nested ?? raw.choices ?? raw.generations ?? raw.output ?? raw;
}

/** A list may be several choices, or the pieces of one reply. Choices each have a finish reason. */
function firstChoice(output: unknown): Part[] {
  const value = structured(output);
  const items = recordsOf(value);
  const areChoices =
    items.length > 1 && items.every((item) => item.finish_reason && item.finish_reason !== "tool_call");
  const messages = readMessages(areChoices ? items[0] : value, "assistant");
  return fillCallIds(messages.filter(({ role }) => role !== "tool").flatMap(({ parts }) => parts));
}

function toolsOf(attributes: Attributes): unknown {
  return (
    structured(valueAt(attributes, NAMES.toolDefinitions)) ??
    unflattened(attributes, "llm.tools.") ??
    unflattened(attributes, "llm.request.functions.")
  );
}

function isToolOffer({ role, parts: [part] }: Message): boolean {
  if (role !== "tool" || part?.type !== "tool_result" || part.id !== "") return false;
  const { type, input_schema } = fieldsOf(part.result);
  return type === "function" || input_schema !== undefined;
}

function settingsOf(attributes: Attributes): JsonObject {
  const own = structured(valueAt(attributes, NAMES.ownSettings));
  if (isRecord(own)) return own;
  const stated = Object.entries(fieldsOf(structured(valueAt(attributes, NAMES.settings))));
  for (const [name, value] of attributes) {
    if (name.startsWith(SETTING_PREFIX) && value !== null)
      stated.push([name.slice(SETTING_PREFIX.length), value]);
  }
  const settings = stated.filter(([name]) => name !== "model" && name !== "tools");
  return Object.fromEntries(settings.map(([name, value]) => [name, jsonOf(value)]));
}
