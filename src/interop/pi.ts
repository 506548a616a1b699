import { isRecord, type JsonObject } from "../base/json.ts";
import {
  fieldsOf,
  inlineMedia,
  jsonOf,
  otherPart,
  reasoningParts,
  recordsOf,
  resultOf,
  stringOf,
  textParts,
  toolDefinition,
} from "../providers/fields.ts";
import type { Fields } from "../providers/types.ts";
import { withBilling } from "../providers/usage.ts";
import type { FinishReason, Message, Part, Usage } from "../tape/messages.ts";
import { type Answer, Conversation } from "./conversation.ts";
import type { Importer } from "./format.ts";
import type { JsonSpan } from "./input/json-span.ts";
import { countsIn, identityOf, loggedUsage, metaOf, priceOf, timeOf, withParts } from "./values.ts";

const FINISH_REASONS = new Map<unknown, FinishReason>([
  ["stop", "stop"],
  ["length", "length"],
  ["toolUse", "tool_calls"],
  ["error", "error"],
]);

/** Sessions of the pi coding agent: a header line, and then entries that form a tree by their `parentId`. */
export const pi: Importer = {
  name: "pi",
  detect: ({ firstItem: header }) => header?.value("type") === "session" && header.has("id", "cwd"),

  *read(input) {
    const header = input.items().next().value?.object("a session header");
    if (header?.type !== "session")
      throw input.error('a pi session starts with a line of the type "session"');
    yield {
      identity: identityOf(header.id, timeOf(header.timestamp)),
      name: null,
      meta: metaOf({ sessionId: header.id, cwd: header.cwd, parentSession: header.parentSession }),
      build(run) {
        const conversation = new Conversation(run);
        const tree = new SessionTree(conversation);
        for (const span of input.items()) tree.read(span);
        conversation.end();
        run.name ??= input.stem;
      },
    };
  },
};

/** Reads the entries of every branch in the order that they were written, each with the context of its own branch. */
class SessionTree {
  readonly #conversation: Conversation;
  readonly #entries = new Map<unknown, JsonSpan>();
  #leaf: unknown = null;
  /** An earlier message was edited since the last reply. */
  #isEdited = false;

  constructor(conversation: Conversation) {
    this.#conversation = conversation;
  }

  read(span: JsonSpan): void {
    const conversation = this.#conversation;
    const entry = span.object("a session entry");
    if (typeof entry.type !== "string") throw span.error('a session entry needs a "type"');
    if (entry.type === "message" && !isRecord(entry.message))
      throw span.error('this entry needs a "message" object');
    if (entry.type === "session" || this.#entries.has(entry.id)) return;

    // The first version of the format has no ids, and so no branches.
    if (entry.id !== undefined) {
      if ((entry.parentId ?? null) !== this.#leaf) {
        conversation.goBackTo({ lastCall: undefined, unseen: this.#contextAt(entry.parentId) });
      }
      this.#entries.set(entry.id, span);
      this.#leaf = entry.id;
    }

    const fields = fieldsOf(entry.message);
    const at = timeOf(entry.timestamp);
    conversation.provider = stringOf(fields.provider ?? entry.provider) || conversation.provider;
    if (fields.role === "assistant") {
      if (this.#isEdited)
        conversation.goBackTo({ lastCall: undefined, unseen: this.#contextAt(entry.parentId) });
      this.#isEdited = false;
      conversation.model = stringOf(fields.model) || null;
      conversation.answer(answerOf(entry, fields));
      return;
    }
    if (usageIn(entry.usage ?? fields.usage)) {
      const toolStep = conversation.openCalls.find(({ id }) => id === fields.toolCallId)?.n;
      const call = { usage: entry.usage ?? fields.usage, model: entry.model, content: entry.summary };
      conversation.sideCall(answerOf(entry, call), toolStep);
    }
    if (fields.role === "system") this.#changeTools(fields);
    if (entry.type === "model_change") conversation.model = stringOf(entry.modelId) || null;
    else if (entry.type === "session_info") conversation.run.name = stringOf(entry.name) || null;
    else if (entry.type === "context_edit") this.#isEdited = true;
    else if (entry.type === "compaction")
      conversation.compact(entry.id === undefined ? messagesOf(entry) : this.#contextAt(entry.id), at);
    else for (const message of messagesOf(entry)) conversation.add(message, at);
  }

  #changeTools({ toolsAdded, toolsRemoved }: Fields): void {
    const added = recordsOf(toolsAdded).map((tool) =>
      toolDefinition(tool.name, tool.description, tool.parameters),
    );
    const outdated = new Set([...added, ...recordsOf(toolsRemoved)].map(({ name }) => name));
    const kept = this.#conversation.tools.filter(({ name }) => !outdated.has(name));
    if (outdated.size > 0) this.#conversation.tools = [...kept, ...added];
  }

  /** What a model sees after this entry: its branch, in which the latest compaction replaces all that it did not keep. */
  #contextAt(id: unknown): Message[] {
    const branch = new Map<unknown, JsonObject>();
    const edits = new Map<unknown, unknown>();
    let compaction: JsonObject | undefined;
    for (let next = id; !branch.has(next); ) {
      const entry = this.#entries.get(next)?.object("a session entry");
      if (!entry) break;
      if (entry.type === "compaction") compaction ??= entry;
      if (entry.type === "context_edit" && !edits.has(entry.targetId))
        edits.set(entry.targetId, entry.replacement);
      const isReplaced =
        compaction && (entry.type === "compaction" || fieldsOf(entry.message).role === "system");
      branch.set(next, isReplaced ? {} : edited(entry, edits.get(next)));
      if (next === compaction?.firstKeptEntryId) break;
      next = entry.parentId;
    }
    return [compaction ?? {}, ...[...branch.values()].reverse()].flatMap(messagesOf);
  }
}

/** An edit gives a message other content, or with `null` takes it out of the context. */
function edited(entry: JsonObject, replacement: unknown): JsonObject {
  if (replacement === undefined) return entry;
  if (replacement === null) return {};
  const content = jsonOf(fieldsOf(replacement).content);
  return isRecord(entry.message)
    ? { ...entry, message: { ...entry.message, content } }
    : { ...entry, content };
}

function answerOf(entry: Fields, message: Fields): Answer {
  const { stopReason, errorMessage } = message;
  return {
    // A fork copies entries with their ids and times.
    key: identityOf(entry.id, timeOf(entry.timestamp), timeOf(message.timestamp)),
    reply: {
      id: stringOf(message.responseId) || null,
      model: stringOf(message.responseModel ?? message.model) || null,
      parts: partsOf(message.content),
      finishReason: FINISH_REASONS.get(stopReason) ?? null,
      usage: usageIn(message.usage),
    },
    error: stopReason === "error" ? { name: "APIError", message: stringOf(errorMessage) } : undefined,
    outcome: stopReason === "aborted" ? "aborted" : undefined,
    costUsd: priceOf(fieldsOf(fieldsOf(message.usage).cost).total),
    startedAt: timeOf(message.timestamp),
    at: timeOf(entry.timestamp),
  };
}

/** pi counts cached tokens apart from `input`, and writes zeros where the provider reported nothing. */
function usageIn(saved: unknown): Usage | null {
  const counts = countsIn(saved);
  const usage = loggedUsage({
    inputTokens: withParts(counts.input, counts.cacheRead, counts.cacheWrite),
    outputTokens: counts.output,
    cacheReadTokens: counts.cacheRead,
    cacheWriteTokens: counts.cacheWrite,
    reasoningTokens: counts.reasoning,
  });
  const units = { cache_write_1h_tokens: counts.cacheWrite1h, output_image_tokens: counts.imageOutput };
  return withBilling(usage, { units });
}

/** What an entry adds to the context. */
function messagesOf(entry: Fields): Message[] {
  if (isRecord(entry.message)) return messageOf(entry.message);
  if (entry.type === "custom_message") return messageOf({ content: entry.content });
  if (entry.type !== "compaction" && entry.type !== "branch_summary") return [];
  return [...messageOf(fieldsOf(entry.systemMessage)), ...messageOf({ content: entry.summary })];
}

function messageOf(fields: Fields): Message[] {
  const { role, content } = fields;
  if (role === "toolResult") {
    const result = {
      id: stringOf(fields.toolCallId),
      name: stringOf(fields.toolName),
      result: resultOf(content),
    };
    const failure = fields.isError === true && { isError: true as const };
    return [{ role: "tool", parts: [{ type: "tool_result", ...result, ...failure }] }];
  }
  if (role === "bashExecution") {
    const text = `$ ${stringOf(fields.command)}\n${stringOf(fields.output)}`;
    return fields.excludeFromContext === true ? [] : [{ role: "user", parts: textParts(text) }];
  }
  const sections = Object.values(fieldsOf(fields.sections)).map(stringOf).filter(Boolean).join("\n\n");
  const parts = [...partsOf(content ?? fields.summary), ...textParts(sections)];
  return parts.length > 0 ? [{ role: role === "system" || role === "assistant" ? role : "user", parts }] : [];
}

function partsOf(content: unknown): Part[] {
  if (typeof content === "string") return textParts(content);
  return recordsOf(content).flatMap((block): Part[] => {
    if (block.type === "text") return textParts(block.text);
    if (block.type === "thinking") return reasoningParts(block.thinking, Boolean(block.thinkingSignature));
    if (block.type === "image") return [inlineMedia(block.data, block.mimeType)];
    if (block.type !== "toolCall") return [otherPart(block.type, block)];
    return [
      {
        type: "tool_call",
        id: stringOf(block.id),
        name: stringOf(block.name),
        args: jsonOf(block.arguments),
      },
    ];
  });
}
