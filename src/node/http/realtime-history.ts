import { isRecord } from "../../base/json.ts";
import type { Value } from "../../engine/boundary.ts";
import { fieldsOf, recordsOf } from "../../providers/fields.ts";
import { RealtimeResponses } from "./realtime-responses.ts";
import { eventOf } from "./response-calls.ts";
import type { Message } from "./websocket-frames.ts";

type Event = Record<string, unknown>;

const REALTIME_URL = /\/realtime\/?(\?|$)/;
const ITEM_ADDED = /^conversation\.item\.(created|added)$/;
const ITEM_ECHO = /^conversation\.item\.(created|added|done)$/;

/**
 * OpenAI's Realtime server keeps a session only for its connection. When a fork opens a new one, this rebuilds
 * the settings and the conversation, without asking for a finished response again. Speech is rebuilt as its transcript.
 */
export class RealtimeHistory {
  /** The events that rebuild the session, under the id of their item, or else the message that they came from. */
  readonly #events = new Map<unknown, Event>();
  /** The program's items that the server has not confirmed, in order. */
  readonly #unconfirmed = new Map<object, Event>();
  readonly #responses = new RealtimeResponses();
  readonly #restoredIds = new Set<unknown>();
  #isRestored = false;
  #expectedUpdates = 0;

  /** `undefined` for any other socket. */
  static at(url: string): RealtimeHistory | undefined {
    return REALTIME_URL.test(url) ? new RealtimeHistory() : undefined;
  }

  sent(outgoing: Value): void {
    const event = this.#isRestored ? {} : eventOf(outgoing.value as Message);
    if (event.type === "conversation.item.create") this.#unconfirmed.set(outgoing, event);
    else if (event.type === "response.create") this.#responses.asked(outgoing, event);
    else if (/^(session\.update|conversation\.item\.delete)$/.test(String(event.type))) {
      this.#events.set(outgoing, event);
    }
  }

  /** The message is really sent, and so must not be sent again as history. */
  forget(outgoing: object): void {
    this.#events.delete(outgoing);
    this.#unconfirmed.delete(outgoing);
    this.#responses.forget(outgoing);
  }

  received(message: Message): void {
    const event = this.#isRestored ? {} : eventOf(message);
    // The server's account also has what a skipped tool had sent, and gives each item its id and its place.
    const isAdded = ITEM_ADDED.test(String(event.type)) && isRecord(event.item);
    const item = isAdded ? this.#confirmed(event.item as Event) : completedItem(event);
    if (item) this.#events.set(item.id ?? item, { type: "conversation.item.create", item });
    this.#responses.received(event, isAdded ? undefined : item);
  }

  /** The messages that come first on the new connection. */
  restore(): { toServer: string[]; toProgram: string[] } {
    this.#isRestored = true;
    const { toServer: requests, toProgram } = this.#responses.finish();
    const complete = [...this.#events.values()].filter(({ item }) => fieldsOf(item).status !== "in_progress");
    const toServer = [...complete, ...this.#unconfirmed.values(), ...requests].map((event, index) => {
      if (event.type === "session.update") this.#expectedUpdates++;
      if (!isRecord(event.item)) return JSON.stringify(event);
      const id = event.item.id ?? `item_restored_${index}`;
      this.#restoredIds.add(id);
      return JSON.stringify({ ...event, item: { ...event.item, id } });
    });
    return { toServer, toProgram: toProgram.map((event) => JSON.stringify(event)) };
  }

  /** Whether a message only confirms what `restore` sent. The program has had that from the tape. */
  isEcho(message: Message): boolean {
    const { type, item } = eventOf(message);
    if (type === "session.updated") return this.#expectedUpdates-- > 0;
    if (type === "session.created") return true;
    return ITEM_ECHO.test(String(type)) && isRecord(item) && this.#restoredIds.has(item.id);
  }

  /** The program's own form of an item is preferred, since the server's leaves out audio and images. */
  #confirmed(item: Event): Event {
    for (const [outgoing, { item: own }] of this.#unconfirmed) {
      if (!isRecord(own) || (own.id ? own.id !== item.id : shapeOf(own) !== shapeOf(item))) continue;
      this.#unconfirmed.delete(outgoing);
      return { ...own, id: item.id };
    }
    return withoutAudio(item);
  }
}

/** The conversation item that a server event completes. */
function completedItem(event: Event): Event | undefined {
  const { type, item, item_id: id, transcript, name, call_id } = event;
  if (type === "response.function_call_arguments.done" && name) {
    return { id, type: "function_call", status: "completed", name, call_id, arguments: event.arguments };
  }
  if (type === "conversation.item.input_audio_transcription.completed") {
    return { id, type: "message", role: "user", content: [{ type: "input_text", text: transcript }] };
  }
  return type === "response.output_item.done" && isRecord(item) ? withoutAudio(item) : undefined;
}

function shapeOf({ type, role, call_id, content }: Event): string {
  return JSON.stringify([type, role, call_id, recordsOf(content).map((part) => part.type)]);
}

/** Server events hold no audio for an item, and a client cannot create an assistant's. */
function withoutAudio(item: Event): Event {
  if (!Array.isArray(item.content)) return item;
  const content = recordsOf(item.content).map((part) => {
    const type = String(part.type);
    return type.endsWith("audio")
      ? { type: type.replace("audio", "text"), text: part.transcript ?? "" }
      : part;
  });
  return { ...item, content };
}
