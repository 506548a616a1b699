import { fieldsOf, stringOf } from "../../providers/fields.ts";
import { Conversation } from "../conversation.ts";
import type { Importer } from "../format.ts";
import type { JsonSpan } from "../input/json-span.ts";
import type { ImportedRun } from "../run-builder.ts";
import { identityOf, metaOf } from "../values.ts";
import { readActionEvents } from "./action-events.ts";
import { readSdkEvents } from "./sdk-events.ts";

/** OpenHands: a list of events, or evaluation output with such a list on each line. */
export const openHands: Importer = {
  name: "openhands",
  detect: ({ firstItem: item }) =>
    item !== undefined &&
    (isEvent(item) || item.has("instance_id", "history", "metadata") || isEvent(eventsIn(item).next().value)),

  *read(input) {
    const { firstItem } = input;
    if (firstItem && isEvent(firstItem)) {
      yield runOf(() => input.items(), undefined, input.stem);
      return;
    }
    for (const result of input.items()) {
      if (!result.has("history")) throw result.error('expected an event, or a result with a "history"');
      yield runOf(() => eventsIn(result), result, input.stem);
    }
  },
};

function isEvent(span: JsonSpan | undefined): boolean {
  return (
    span?.has("source", "action", "args") ||
    span?.has("source", "observation") ||
    span?.has("source", "kind", "id") ||
    false
  );
}

/** Early versions saved pairs of an action and its observation. */
function* eventsIn(result: JsonSpan): Generator<JsonSpan, undefined> {
  for (const item of result.get("history")?.items() ?? []) yield* item.isArray ? item.items() : [item];
}

function runOf(events: () => Generator<JsonSpan>, result: JsonSpan | undefined, stem: string): ImportedRun {
  const first: JsonSpan | undefined = events().next().value;
  const name = stringOf(result?.value("instance_id"));
  const error = result?.value("error");
  const timestamp = first?.value("timestamp");
  return {
    identity: timestamp ? identityOf(name, first?.parse()) : undefined,
    name: name || null,
    meta: metaOf({
      error,
      testResult: result?.value("test_result"),
      resolved: result?.get("report")?.value("resolved"),
    }),
    build(run) {
      const conversation = new Conversation(run);
      conversation.model = stringOf(result?.get("metadata")?.get("llm_config")?.value("model")) || null;
      const read = first?.has("kind") ? readSdkEvents : readActionEvents;
      read(conversation, events(), fieldsOf(result?.value("metrics")));
      conversation.end({ isFinished: result !== undefined });
      if (error) run.status = "failed";
      run.name ??= stem;
    },
  };
}
