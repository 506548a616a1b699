import { tryParseJson } from "../base/json.ts";
import { countOf, fieldsOf, listOf, stringOf, textParts } from "../providers/fields.ts";
import { type Part, toolCallsOf } from "../tape/messages.ts";
import { readMessage } from "./chat.ts";
import { Conversation } from "./conversation.ts";
import type { Importer } from "./format.ts";
import type { JsonSpan } from "./input/json-span.ts";
import type { ImportedRun } from "./run-builder.ts";
import { UNKNOWN_OUTCOME } from "./tool-outcomes.ts";
import { identityOf, metaOf } from "./values.ts";

/** SWE-agent `.traj` files. A run is there twice: `history` is what the model saw, `trajectory` what was run. */
export const sweAgent: Importer = {
  name: "swe-agent",
  detect: ({ firstItem: file }) =>
    file?.get("history")?.firstItem()?.has("role") ||
    file?.get("trajectory")?.firstItem()?.has("action", "observation") ||
    file?.has("trajectory", "history") ||
    file?.has("attempts", "info") ||
    false,

  *read(input) {
    for (const file of input.items()) {
      const attempts = [...(file.get("attempts")?.items() ?? [])];
      if (attempts.length === 0) yield runOf(file, input.stem);
      for (const [index, attempt] of attempts.entries())
        yield runOf(attempt, `${input.stem}-attempt-${index + 1}`);
    }
  },
};

function runOf(file: JsonSpan, name: string): ImportedRun {
  const info = fieldsOf(file.value("info"));
  const saved = file.value("replay_config");
  const config = fieldsOf(typeof saved === "string" ? tryParseJson(saved) : saved);
  const steps = [...(file.get("trajectory")?.items() ?? [])];
  // The file is saved again after every step and has no id. The first step's exact duration identifies the run.
  const firstTime = countOf(steps[0]?.value("execution_time"));
  return {
    identity: firstTime > 0 ? identityOf(firstTime, steps[0]?.value("response")) : undefined,
    name,
    meta: metaOf({ exitStatus: info.exit_status, modelStats: info.model_stats, submission: info.submission }),
    build(run) {
      const conversation = new Conversation(run);
      // SWE-agent saves what a command printed, and not its exit code.
      conversation.readOutcome = () => UNKNOWN_OUTCOME;
      conversation.model = stringOf(fieldsOf(fieldsOf(config.agent).model).name) || null;
      if (file.get("history")?.firstItem()) readHistory(conversation, file.list("history"), steps);
      else readTrajectory(conversation, file.list("trajectory"));

      const exitStatus = stringOf(info.exit_status);
      conversation.end({ isFinished: exitStatus !== "" || !file.has("info") });
      if (exitStatus !== "" && !exitStatus.startsWith("submitted")) run.status = "failed";
    },
  };
}

function readHistory(conversation: Conversation, history: Iterable<JsonSpan>, steps: JsonSpan[]): void {
  let replies = 0;
  for (const span of history) {
    const fields = span.object("a message");
    const callId = stringOf(listOf(fields.tool_call_ids)[0] ?? fields.tool_call_id);
    const message = readMessage(span, { ...fields, tool_call_id: callId });
    if (message.role === "assistant" && fields.is_demo !== true) {
      answer(conversation, message.parts, fields.action);
      replies++;
    } else {
      conversation.endCall("", { result: steps[replies - 1]?.value("observation") ?? fields.content });
      conversation.add(message);
    }
  }
  // What the last command printed never reached the model.
  const result = steps[replies - 1]?.value("observation");
  if (result !== undefined) conversation.endCall("", { result });
}

function readTrajectory(conversation: Conversation, steps: Iterable<JsonSpan>): void {
  conversation.run.lack("the prompt");
  for (const step of steps) {
    const observation = step.value("observation");
    answer(conversation, textParts(step.value("response") ?? step.value("thought")), step.value("action"));
    conversation.endCall("", { result: observation });
    conversation.add({ role: "user", parts: textParts(observation) });
  }
}

/** Without function calling, the action is a command line that the agent parsed out of the text. */
function answer(conversation: Conversation, parts: Part[], action: unknown): void {
  conversation.answer({ reply: { parts } });
  const command = stringOf(action).trim();
  if (command !== "" && toolCallsOf(parts).length === 0) {
    conversation.startCall({ id: "", name: "bash", args: { command } });
  }
}
