import { isCountedElsewhere } from "../../analysis/totals.ts";
import type { ModelStep } from "../../analysis/types.ts";
import { asText } from "../../analysis/values.ts";
import { argumentsText } from "../../providers/frames.ts";
import { writeChatUsage } from "../../providers/protocols/openai-chat.ts";
import { billingToSave } from "../../providers/usage.ts";
import { type Message, type Part, reasoningOf, toolCallsOf } from "../../tape/messages.ts";
import type { Exporter, ExportSource } from "../format.ts";
import { trailingMessages, transcript } from "../transcript.ts";

/** The main agent's conversation as a JSON array of OpenAI chat messages, one a line. */
export const messagesExporter: Exporter = {
  name: "messages",
  extension: ".messages.json",
  *write(source) {
    let separator = "\n";
    yield "[";
    for (const message of mainConversation(source)) {
      yield separator + JSON.stringify(message);
      separator = ",\n";
    }
    yield "\n]\n";
  },
};

/** The main agent is the first to call a model, even if it runs entirely inside a step. */
function* mainConversation(source: ExportSource): Generator<object> {
  const depths = new Map<number | null, number>();
  let mainDepth = Number.POSITIVE_INFINITY;
  for (const { view, call, fresh, said } of transcript(source)) {
    const depth = (depths.get(view.parent) ?? 0) + 1;
    depths.set(view.n, depth);
    if (!call || call.isEmbedding || depth > mainDepth) continue;
    mainDepth = depth;
    for (const message of fresh) yield* chatMessages(message);
    if (!said || view.kind !== "model") continue;
    for (const message of chatMessages(said)) yield { ...message, ...usageFieldsOf(source, view) };
  }
  for (const { parent, messages } of trailingMessages(source)) {
    if (parent === null) for (const message of messages) yield* chatMessages(message);
  }
}

/** A reply's model, usage and cost, in the fields that agents add to the messages they save. */
function usageFieldsOf({ tape }: ExportSource, view: ModelStep): object {
  const { model, usage, costUsd } = view;
  if (!usage) return {};
  const saved = {
    ...writeChatUsage(usage),
    retake_billing: billingToSave(view),
    retake_reused: isCountedElsewhere(tape.header, view) || undefined,
  };
  return { model: model ?? undefined, usage: saved, cost: costUsd ?? undefined };
}

/** Other protocols put several tool results, and even the user's words, in one message. */
function* chatMessages({ role, parts }: Message): Generator<object> {
  const rest = parts.filter((part) => part.type !== "tool_result");
  for (const part of parts) {
    if (part.type !== "tool_result") continue;
    yield { role: "tool", tool_call_id: part.id, name: part.name, content: asText(part.result) };
  }
  if (rest.length === 0 && parts.length > 0) return;

  const content = contentOf(rest);
  if (role !== "assistant") {
    yield { role: role === "tool" ? "user" : role, content: content ?? "" };
    return;
  }
  const calls = toolCallsOf(rest).map(({ id, name, args }) => ({
    id,
    type: "function",
    function: { name, arguments: argumentsText(args) },
  }));
  yield {
    role,
    content: content ?? (calls.length > 0 ? null : ""),
    reasoning_content: reasoningOf(rest) || undefined,
    tool_calls: calls.length > 0 ? calls : undefined,
  };
}

function contentOf(parts: Part[]): string | object[] | undefined {
  const blocks = parts.flatMap((part): object[] => {
    if (part.type === "text") return [{ type: "text", text: part.text }];
    if (part.type !== "media") return [];
    const isImage = part.mediaType === null || String(part.mediaType).startsWith("image/");
    return [
      isImage
        ? { type: "image_url", image_url: { url: part.url } }
        : { type: "file", file: { file_data: part.url } },
    ];
  });
  if (blocks.length === 0) return undefined;
  const texts = parts.filter((part) => part.type === "text");
  return texts.length === blocks.length ? texts.map(({ text }) => text).join("\n") : blocks;
}
