import { fieldsOf, listOf, recordsOf, stringOf } from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";

/** A message is written again whenever it changes, and `span` is its latest copy. */
export interface SavedMessage {
  span: JsonSpan;
}

/** A message of the history, with the patches that it had by then. */
export interface SentMessage extends SavedMessage {
  patches: Fields[];
}

export type Entry =
  | { type: "message"; message: SavedMessage }
  /** From here on the model sees these messages. */
  | { type: "rewind" | "compaction" | "edit"; history: SentMessage[] };

export interface ChatLog {
  /** The session's own fields, such as `sessionId` and `summary`. */
  session: Fields;
  /** Every message that was ever in the history, since those that were dropped were paid for too. */
  entries: Entry[];
}

const SESSION_FIELDS = ["sessionId", "startTime", "kind", "summary", "projectHash"];

/** Reads either form of a session: one document, or lines that each change it. */
export function indexChat(input: Input): ChatLog {
  const log: ChatLog = { session: {}, entries: [] };
  const messages = new Map<unknown, SavedMessage>();
  const patches = new Map<unknown, Fields[]>();
  let history: unknown[] = [];
  let isEdited = false;

  function addHistory(type: "rewind" | "compaction" | "edit"): void {
    const sent = history.flatMap((id) => {
      const message = messages.get(id);
      return message ? { span: message.span, patches: patches.get(id) ?? [] } : [];
    });
    log.entries.push({ type, history: sent });
    isEdited = false;
  }

  function addMessage(span: JsonSpan): void {
    const id = span.value("id");
    if (typeof id !== "string" || !span.has("type")) throw span.error('a message needs an "id" and a "type"');
    const type = span.value("type");
    // A note of a new type can be left out, but not a reply.
    if (type !== "gemini" && (span.has("tokens") || span.has("toolCalls"))) {
      throw span.error(`a reply's "type" is ${JSON.stringify(type).slice(0, 40)}, and must be "gemini"`);
    }
    const known = messages.get(id);
    if (known) {
      known.span = span;
      return;
    }
    if (isEdited && type === "gemini") addHistory("edit");
    const message = { span };
    messages.set(id, message);
    history.push(id);
    log.entries.push({ type: "message", message });
  }

  function replaceHistory(type: "rewind" | "compaction", ids: unknown[]): void {
    const kept = new Set(ids);
    // The notes that the program shows to its user were never in the model's context.
    const wasSent = (id: unknown) =>
      ["user", "gemini"].includes(stringOf(messages.get(id)?.span.value("type")));
    const isShorter = history.some((id) => !kept.has(id) && wasSent(id));
    history = [...kept];
    if (isShorter) addHistory(type);
  }

  function readSession(fields: JsonSpan): void {
    for (const name of SESSION_FIELDS) log.session[name] = fields.value(name) ?? log.session[name];
    if (!fields.has("messages")) return;
    // A later list repeats messages with their content masked, so only its new ones are taken.
    const listed = Array.from(fields.list("messages"), (span) => ({ span, id: span.value("id") }));
    for (const { span, id } of listed) if (!messages.has(id)) addMessage(span);
    replaceHistory(
      "compaction",
      listed.map(({ id }) => id),
    );
  }

  for (const record of input.items()) {
    if (record.has("$rewindTo")) {
      replaceHistory("rewind", history.slice(0, Math.max(0, history.indexOf(record.value("$rewindTo")))));
    } else if (record.has("$patch")) {
      const { removeIds, orderIds, updates, ...update } = fieldsOf(record.value("$patch"));
      for (const patch of [update, ...recordsOf(updates)].filter(({ id }) => messages.has(id))) {
        patches.set(patch.id, [...(patches.get(patch.id) ?? []), patch]);
        isEdited = true;
      }
      const ordered = listOf(orderIds);
      const moved = new Set([...listOf(removeIds), ...ordered]);
      replaceHistory("compaction", [...history.filter((id) => !moved.has(id)), ...ordered]);
    } else if (record.has("$set") || record.has("sessionId")) {
      readSession(record.get("$set") ?? record);
    } else {
      addMessage(record);
    }
  }
  return log;
}

/** A patch replaces a message's content or the results of its calls, as when a long output is masked. */
export function readPatched({ span, patches }: SentMessage): Fields {
  const message: Fields = { ...span.object("a message") };
  for (const { content = message.content, toolCalls } of patches) {
    const changes = new Map(recordsOf(toolCalls).map((call) => [call.id, call]));
    message.content = content;
    message.toolCalls = recordsOf(message.toolCalls).map((call) => ({ ...call, ...changes.get(call.id) }));
  }
  return message;
}
