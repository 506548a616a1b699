import { asText } from "../analysis/values.ts";
import { fieldsOf, stringOf } from "../providers/fields.ts";
import { addMessages } from "./chat.ts";
import { Conversation } from "./conversation.ts";
import type { Importer } from "./format.ts";
import type { JsonSpan } from "./input/json-span.ts";
import type { ImportedRun } from "./run-builder.ts";
import { toolError } from "./tool-outcomes.ts";
import { countsIn, metaOf, timeOf } from "./values.ts";

/** Results of τ-bench (a list of trials) and τ²-bench (`simulations`). Each trial is a run, tagged by its reward. */
export const tauBench: Importer = {
  name: "tau-bench",
  detect: ({ firstItem }) =>
    firstItem?.has("task_id", "traj") || firstItem?.has("simulations", "info") || false,

  *read(input) {
    for (const item of input.items()) {
      if (!item.has("simulations")) {
        yield trialOf(item, "traj", null);
        continue;
      }
      const model = stringOf(item.get("info")?.get("agent_info")?.value("llm")) || null;
      for (const simulation of item.list("simulations")) yield trialOf(simulation, "messages", model);
    }
  },
};

function trialOf(trial: JsonSpan, messagesField: string, model: string | null): ImportedRun {
  const taskId = trial.value("task_id");
  const number = trial.value("trial") ?? 0;
  const { reward } = countsIn({ reward: trial.value("reward") ?? trial.get("reward_info")?.value("reward") });
  const info = fieldsOf(trial.value("info"));
  const verdict = typeof reward === "number" && reward >= 1 - 1e-6 ? "passed" : "failed";
  return {
    name: `task-${asText(taskId)}-trial-${asText(number)}`,
    tags: typeof reward === "number" ? [verdict] : [],
    startedAt: timeOf(trial.value("start_time")),
    meta: metaOf({ taskId, trial: number, reward, task: info.task, error: info.error }),
    build(run) {
      const conversation = new Conversation(run);
      // The benchmark's tools, and its wrapper around them, report every failure in this form.
      conversation.readOutcome = (result) =>
        asText(result).startsWith("Error: ") ? toolError(result) : { outcome: "ok" };
      conversation.model = model;
      addMessages(conversation, trial.list(messagesField));
      conversation.end({ isFinished: true });
      if (info.error) run.status = "failed";
    },
  };
}
