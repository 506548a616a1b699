import type { JsonObject } from "../base/json.ts";
import { fieldsOf, recordsOf, stringOf } from "../providers/fields.ts";
import { type Message, textOf, toolCallsOf } from "../tape/messages.ts";
import { readMessage, readResponse } from "./chat.ts";
import { Conversation } from "./conversation.ts";
import type { Importer } from "./format.ts";
import type { JsonSpan } from "./input/json-span.ts";
import { commandOutcome, outcomeOfExit } from "./tool-outcomes.ts";
import { metaOf, priceOf, timeOf } from "./values.ts";

const COMMAND_BLOCK = /```(?:bash|mswea_bash_command)[ \t\r]*\n(.*?)\n```/gs;

/** mini-swe-agent `.traj.json` files: chat messages, each reply with the raw response beside it. */
export const miniSweAgent: Importer = {
  name: "mini-swe-agent",
  detect: ({ firstItem: file }) =>
    stringOf(file?.value("trajectory_format")).startsWith("mini-swe-agent") ||
    (file?.has("messages") && file.get("info")?.has("exit_status")) ||
    false,

  *read(input) {
    for (const file of input.items()) {
      const info = fieldsOf(file.value("info"));
      const exitStatus = stringOf(info.exit_status);
      yield {
        identity: firstResponseId(file),
        name: stringOf(file.value("instance_id")) || input.stem,
        meta: metaOf({
          exitStatus: info.exit_status,
          modelStats: info.model_stats,
          submission: info.submission,
        }),
        build(run) {
          const conversation = new Conversation(run);
          conversation.readOutcome = commandOutcome;
          conversation.model = stringOf(fieldsOf(fieldsOf(info.config).model).model_name) || null;
          for (const span of file.list("messages")) addMessage(conversation, span);
          conversation.end({ isFinished: exitStatus !== "" });
          if (exitStatus !== "Submitted") run.status = exitStatus === "" ? "interrupted" : "failed";
        },
      };
    }
  },
};

/** With the Responses API, the message is itself the response. */
function responseIn(fields: JsonObject): Record<string, unknown> {
  return Array.isArray(fields.output) && fields.type !== "function_call_output"
    ? fields
    : fieldsOf(fieldsOf(fields.extra).response);
}

/** The id includes the response's time, because some local servers give every response the same id. */
function firstResponseId(file: JsonSpan): string | undefined {
  for (const span of file.list("messages")) {
    const { id, created, created_at } = responseIn(span.object("a message"));
    if (typeof id === "string")
      return `${id}:${timeOf(created ?? created_at)}:${stringOf(file.value("instance_id"))}`;
  }
  return undefined;
}

function addMessage(conversation: Conversation, span: JsonSpan): void {
  const fields = span.object("a message");
  const extra = fieldsOf(fields.extra);
  const response = responseIn(fields);
  const at = timeOf(extra.timestamp ?? fields.timestamp);
  if (fields.role === "exit") {
    for (const { id } of conversation.openCalls) conversation.endCall(id, { result: fields.content, at });
    return;
  }

  const stated = readResponse(response);
  const message: Message =
    response === fields ? { role: "assistant", parts: stated.parts } : readMessage(span, fields);
  const call = {
    costUsd: priceOf(extra.cost ?? fieldsOf(response.usage).cost),
    startedAt: at === undefined ? timeOf(response.created) : undefined,
    at,
  };
  if (message.role !== "assistant") {
    // A reply that could not be parsed is saved only in the error message that follows it. Its tokens still count.
    if (stated.usage) conversation.modelCall({ reply: stated, ...call });
    if (message.role === "user")
      conversation.endCall("", { result: textOf(message.parts), ...outcomeOfExit(extra.returncode), at });
    conversation.add(message, at);
    return;
  }

  const hasReasoning = message.parts.some(({ type }) => type === "reasoning");
  const reasoning = hasReasoning ? [] : stated.parts.filter(({ type }) => type === "reasoning");
  conversation.answer({ reply: { ...stated, parts: [...reasoning, ...message.parts] }, ...call });
  if (toolCallsOf(message.parts).length > 0) return;
  for (const command of commandsIn(message, extra)) {
    conversation.startCall({ id: "", name: "bash", args: { command } }, { at });
  }
}

/** Before version 2 the commands were not saved. The agent ran a reply's block only if it had exactly one. */
function commandsIn({ parts }: Message, { actions }: Record<string, unknown>): string[] {
  if (Array.isArray(actions)) return recordsOf(actions).map(({ command }) => stringOf(command));
  const blocks = Array.from(textOf(parts).matchAll(COMMAND_BLOCK), ([, command = ""]) => command.trim());
  return blocks.length === 1 ? blocks : [];
}
