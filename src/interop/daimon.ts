import { stringOf } from "../providers/fields.ts";
import { addMessages, openingOf } from "./chat.ts";
import { Conversation } from "./conversation.ts";
import type { Importer } from "./format.ts";
import { identityOf, metaOf, timeOf } from "./values.ts";

/** Checkpoints of the daimon agent framework: a run's messages so far, saved again after every round. */
export const daimon: Importer = {
  name: "daimon",
  detect: ({ firstItem }) => firstItem?.has("run_id", "messages", "iteration") ?? false,

  *read(input) {
    for (const checkpoint of input.items()) {
      const runId = stringOf(checkpoint.value("run_id"));
      if (runId === "") throw checkpoint.error('a checkpoint needs a "run_id"');
      const isFinished = checkpoint.value("completed") === true;
      yield {
        // Ids are the caller's choice, and unrelated runs often share one such as "run-1".
        identity: identityOf(runId, openingOf(checkpoint.list("messages"))),
        name: runId,
        startedAt: timeOf(checkpoint.value("created_at")),
        meta: metaOf({ iteration: checkpoint.value("iteration"), metadata: checkpoint.value("metadata") }),
        build(run) {
          const conversation = new Conversation(run);
          addMessages(conversation, checkpoint.list("messages"));
          conversation.end({ isFinished });
          if (!isFinished) run.status = "interrupted";
        },
      };
    }
  },
};
