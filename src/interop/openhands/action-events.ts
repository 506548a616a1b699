import { isRecord } from "../../base/json.ts";
import {
  countOf,
  fieldsOf,
  jsonOf,
  linkedMedia,
  listOf,
  stringOf,
  textParts,
} from "../../providers/fields.ts";
import { readChatTools } from "../../providers/protocols/openai-chat.ts";
import type { Fields } from "../../providers/types.ts";
import { toolCallsOf, type Usage } from "../../tape/messages.ts";
import { readResponse } from "../chat.ts";
import type { Answer, Conversation } from "../conversation.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { toolError } from "../tool-outcomes.ts";
import { countsIn, priceOf, timeIn } from "../values.ts";
import { outcomeOfRun, tokenUsage } from "./sdk-events.ts";

/** Actions of the framework itself, which no model asked for. */
const FRAMEWORK_ACTIONS = new Set<unknown>([
  "null",
  "recall",
  "change_agent_state",
  "initialize",
  "start",
  "condensation",
]);

/** The events of OpenHands before version 1: actions, and observations that name their action as `cause`. */
export function readActionEvents(conversation: Conversation, events: Iterable<JsonSpan>): void {
  const callOfAction = new Map<unknown, string>();
  let lastResponse: string | null = null;
  let spent: Fields = { accumulated_cost: 0 };

  /** Some actions carry no response, but only running totals. */
  function spentOn({ llm_metrics: totals }: Fields): Pick<Answer, "costUsd"> & { usage: Usage | null } {
    if (!isRecord(totals)) return { usage: null };
    const [before, now] = [spent, totals].map((each) => countsIn(each.accumulated_token_usage));
    const counts = Object.entries(now ?? {}).map(([name, count]) => [
      name,
      countOf(count) - countOf(before?.[name]),
    ]);
    // After a total that is unknown, the difference would also hold the earlier call's cost.
    const paid = spent.accumulated_cost;
    const costUsd =
      typeof paid === "number" ? priceOf((priceOf(totals.accumulated_cost) ?? 0) - paid) : undefined;
    spent = countsIn(totals);
    return { usage: tokenUsage(Object.fromEntries(counts)), costUsd };
  }

  function readAgentAction(event: Fields, at: number | undefined): void {
    const { thought, ...args } = fieldsOf(event.args);
    const { model_response: response, tool_call_id } = fieldsOf(event.tool_call_metadata);
    const { usage, costUsd } = spentOn(event);
    if (isRecord(response)) {
      // Every action that one response asked for carries the whole of it.
      const reply = readResponse(response);
      const identity = JSON.stringify([
        reply.id,
        response.created,
        toolCallsOf(reply.parts).map(({ id }) => id),
      ]);
      if (identity !== lastResponse) conversation.answer({ reply, costUsd, at });
      lastResponse = identity;
      callOfAction.set(event.id, stringOf(tool_call_id));
      if (event.action === "finish") conversation.endCall(stringOf(tool_call_id), { at });
    } else if (event.action === "message" || event.action === "finish") {
      const text = args.content || args.final_thought || thought || event.message;
      conversation.answer({ reply: { parts: textParts(text), usage }, costUsd, at });
    } else {
      conversation.answer({ reply: { parts: textParts(thought), usage }, costUsd, at });
      conversation.startCall({ id: "", name: stringOf(event.action), args: jsonOf(args) }, { at });
      callOfAction.set(event.id, "");
    }
  }

  function readObservation(event: Fields, at: number | undefined): void {
    const id = stringOf(fieldsOf(event.tool_call_metadata).tool_call_id) || callOfAction.get(event.cause);
    const isError = event.observation === "error";
    const result = stringOf(event.content);
    const { exit_code, metadata } = fieldsOf(event.extras);
    const outcome = isError ? toolError(result) : outcomeOfRun(fieldsOf(metadata).exit_code ?? exit_code);
    if (id) {
      conversation.addResult(id, result, { isError, outcome, at });
    } else if (id === "" || isError) {
      if (id === "") conversation.endCall(id, { result, ...outcome, at });
      conversation.add({ role: "user", parts: textParts(result) }, at);
    }
  }

  for (const span of events) {
    const event = span.object("an event");
    const args = fieldsOf(event.args);
    const at = timeIn(span, event.timestamp);
    if (typeof event.observation === "string") {
      if (event.observation !== "null") readObservation(event, at);
    } else if (typeof event.action !== "string") {
      throw span.error('an event needs an "action" or an "observation"');
    } else if (event.action === "system") {
      conversation.tools = readChatTools(args.tools);
      conversation.add({ role: "system", parts: textParts(args.content) }, at);
    } else if (event.source === "agent" && !FRAMEWORK_ACTIONS.has(event.action)) {
      readAgentAction(event, at);
    } else if (event.action === "message") {
      const images = listOf(args.image_urls).map((url) => linkedMedia(url));
      conversation.add({ role: "user", parts: [...textParts(args.content ?? event.message), ...images] }, at);
    } else if (event.action === "condensation") {
      conversation.run.annotate({ type: "notice", name: "compaction" }, { at });
    }
  }
}
