import { stringOf } from "../../providers/fields.ts";
import { anthropicParts } from "../../providers/protocols/anthropic-messages.ts";
import { readChatTools } from "../../providers/protocols/openai-chat.ts";
import { addMessages, openingOf } from "../chat.ts";
import { Conversation } from "../conversation.ts";
import type { Importer } from "../format.ts";
import type { JsonSpan } from "../input/json-span.ts";
import type { ImportedRun } from "../run-builder.ts";
import { commandOutcome } from "../tool-outcomes.ts";
import { identityOf, UUID } from "../values.ts";

/**
 * OpenAI chat messages. One conversation is an array of them, one a line, or `{ "messages": […] }` as in a
 * request or a fine-tuning file. A file may hold many conversations.
 */
export const messagesImporter: Importer = {
  name: "messages",
  detect: ({ firstItem }) =>
    firstItem !== undefined && (isMessage(firstItem) || isMessage(listIn(firstItem)?.firstItem())),

  *read(input) {
    if (isMessage(input.first)) {
      // A file that is named by a UUID, as Cursor's are, is one conversation however it grows.
      const identity = UUID.test(input.stem) ? identityOf(input.stem, openingOf(input.records())) : undefined;
      yield { identity, ...runOf(input.records(), undefined, input.stem) };
      return;
    }
    for (const record of input.records()) {
      const holdsMany = record.isArray && listIn(record.firstItem()) !== undefined;
      for (const holder of holdsMany ? record.items() : [record]) {
        const list = listIn(holder);
        if (!list) throw holder.error('expected an array of messages, or an object with "messages"');
        if (list.firstItem()) yield runOf(list.items(), holder, input.stem);
      }
    }
  },
};

function isMessage(span: JsonSpan | undefined): boolean {
  return span?.has("role") ?? false;
}

function listIn(holder: JsonSpan | undefined): JsonSpan | undefined {
  const list = holder?.isArray ? holder : holder?.get("messages");
  return list?.isArray ? list : undefined;
}

function runOf(messages: Iterable<JsonSpan>, holder: JsonSpan | undefined, stem: string): ImportedRun {
  return {
    name: null,
    build(run) {
      const conversation = new Conversation(run);
      conversation.readOutcome = commandOutcome;
      conversation.model = stringOf(holder?.value("model")) || null;
      conversation.tools = readChatTools(holder?.value("tools") ?? holder?.value("functions"));
      const system = anthropicParts(holder?.value("system"));
      if (system.length > 0) conversation.add({ role: "system", parts: system });
      addMessages(conversation, messages);
      conversation.end({ isFinished: true });
      run.name ??= stem;
    },
  };
}
