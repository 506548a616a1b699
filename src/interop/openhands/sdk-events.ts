import {
  argumentsOf,
  fieldsOf,
  jsonOf,
  reasoningParts,
  recordsOf,
  resultOf,
  stringOf,
  textParts,
} from "../../providers/fields.ts";
import { readChatMessage, readChatTools } from "../../providers/protocols/openai-chat.ts";
import type { Fields } from "../../providers/types.ts";
import type { ModelReply, Part, Usage } from "../../tape/messages.ts";
import type { Conversation } from "../conversation.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { outcomeOfExit, type ToolOutcome, UNKNOWN_OUTCOME } from "../tool-outcomes.ts";
import { countsIn, loggedUsage, timeIn } from "../values.ts";

/** The events of the OpenHands SDK, told apart by `kind`. Usage is not in them but in `metrics`, by response id. */
export function readSdkEvents(conversation: Conversation, events: Iterable<JsonSpan>, metrics: Fields): void {
  const usages = new Map(recordsOf(metrics.token_usages).map((counts) => [counts.response_id, counts]));
  const unanswered = new Map(usages);
  let areAllCounted = true;
  // Parallel calls are separate events with one response id.
  let response: { id: string; parts: Part[]; at: number | undefined } | undefined;

  function flush(): void {
    if (!response) return;
    const { id, parts, at } = response;
    areAllCounted &&= usages.has(id);
    conversation.answer({ reply: { ...replyOf(usages.get(id)), id: id || null, parts }, at });
    unanswered.delete(id);
    response = undefined;
  }

  for (const span of events) {
    const event = span.object("an event");
    const at = timeIn(span, event.timestamp);
    const id = stringOf(event.llm_response_id);
    const callId = stringOf(event.tool_call_id);
    if (typeof event.kind !== "string") throw span.error('an event needs a "kind"');
    if (event.kind === "ConversationStateUpdateEvent") continue;
    if (event.kind !== "ActionEvent" || id === "" || id !== response?.id) flush();

    if (event.kind === "ActionEvent") {
      response ??= { id, parts: [], at };
      response.parts.push(...actionParts(event));
    } else if (event.kind === "MessageEvent") {
      const message = readChatMessage(fieldsOf(event.llm_message));
      if (event.source === "agent" || id !== "") response = { id, parts: message.parts, at };
      else conversation.add(message, at);
    } else if (event.kind === "SystemPromptEvent") {
      conversation.tools = readChatTools(
        recordsOf(event.tools).map((tool) => ({ name: tool.title, ...tool })),
      );
      conversation.add({ role: "system", parts: textParts(fieldsOf(event.system_prompt).text) }, at);
    } else if (event.kind === "ObservationEvent") {
      const observation = fieldsOf(event.observation);
      const result = resultOf(observation.content ?? observation);
      const isError = observation.is_error === true;
      conversation.addResult(callId, result, { isError, outcome: outcomeOfRun(observation.exit_code), at });
    } else if (event.kind === "AgentErrorEvent" || event.kind === "UserRejectObservation") {
      conversation.addResult(callId, jsonOf(event.error ?? event.rejection_reason), { isError: true, at });
    } else if (event.kind === "Condensation") {
      conversation.run.annotate({ type: "notice", name: "compaction" }, { at });
    }
  }
  flush();
  // What no event answers for, such as a call that wrote a summary, was paid for too.
  if (areAllCounted)
    for (const counts of unanswered.values()) conversation.sideCall({ reply: replyOf(counts) });
}

function replyOf(saved: Fields = {}): Partial<ModelReply> {
  return { model: stringOf(saved.model) || null, usage: tokenUsage(countsIn(saved)) };
}

function actionParts(event: Fields): Part[] {
  const call = fieldsOf(event.tool_call);
  const args = argumentsOf(fieldsOf(call.function ?? call).arguments ?? event.action);
  return [
    ...reasoningParts(event.reasoning_content),
    ...textParts(resultOf(event.thought)),
    { type: "tool_call", id: stringOf(event.tool_call_id), name: stringOf(event.tool_name), args },
  ];
}

export function tokenUsage(counts: Fields): Usage | null {
  return loggedUsage({
    inputTokens: counts.prompt_tokens,
    outputTokens: counts.completion_tokens,
    cacheReadTokens: counts.cache_read_tokens,
    cacheWriteTokens: counts.cache_write_tokens,
    reasoningTokens: counts.reasoning_tokens,
  });
}

/** OpenHands gives -1 for a command that is still running. */
export function outcomeOfRun(exitCode: unknown): ToolOutcome | undefined {
  return exitCode === -1 ? UNKNOWN_OUTCOME : outcomeOfExit(exitCode);
}
