import { isRecord } from "../../base/json.ts";
import type { Value } from "../../engine/boundary.ts";
import { eventOf } from "./response-calls.ts";
import type { Message } from "./websocket-frames.ts";

type Event = Record<string, unknown>;

const REALTIME_URL = /\/realtime\/?(\?|$)/;
const ITEM_ECHO = /^conversation\.item\.(created|added|done)$/;

/**
 * OpenAI's Realtime server keeps a session only for its connection. When a fork opens a new one, this rebuilds
 * the settings and the conversation, without asking for any response again. Speech is rebuilt as its transcript.
 */
export class RealtimeHistory {
  /** The events that rebuild the session, each under the message that it came from. */
  readonly #events = new Map<object, Event>();
  readonly #restoredIds = new Set<unknown>();
  #isRestored = false;
  #expectedUpdates = 0;

  /** `undefined` for any other socket. */
  static at(url: string): RealtimeHistory | undefined {
    return REALTIME_URL.test(url) ? new RealtimeHistory() : undefined;
  }

  sent(outgoing: Value): void {
    const event = this.#isRestored ? {} : eventOf(outgoing.value as Message);
    if (/^(session\.update|conversation\.item\.(create|delete))$/.test(String(event.type))) {
      this.#events.set(outgoing, event);
    }
  }

  /** The message is really sent, and so must not be sent again as history. */
  forget(outgoing: object): void {
    this.#events.delete(outgoing);
  }

  received(message: Message): void {
    const event = this.#isRestored ? {} : eventOf(message);
    const item = itemIn(event);
    if (item) this.#events.set(event, { type: "conversation.item.create", item });
  }

  /** The messages to send first on the new connection. */
  restore(): string[] {
    this.#isRestored = true;
    return [...this.#events.values()].map((event, index) => {
      if (event.type === "session.update") this.#expectedUpdates++;
      if (!isRecord(event.item)) return JSON.stringify(event);
      const id = event.item.id ?? `item_restored_${index}`;
      this.#restoredIds.add(id);
      return JSON.stringify({ ...event, item: { ...event.item, id } });
    });
  }

  /** Whether a message only confirms what `restore` sent. The program has had that from the tape. */
  isEcho(message: Message): boolean {
    const { type, item } = eventOf(message);
    if (type === "session.updated") return this.#expectedUpdates-- > 0;
    if (type === "session.created") return true;
    return ITEM_ECHO.test(String(type)) && isRecord(item) && this.#restoredIds.has(item.id);
  }
}

/** The conversation item that a server event completes. */
function itemIn({ type, item, item_id: id, transcript }: Event): Event | undefined {
  if (type === "conversation.item.input_audio_transcription.completed") {
    return { id, type: "message", role: "user", content: [{ type: "input_text", text: transcript }] };
  }
  if (type !== "response.output_item.done" || !isRecord(item)) return undefined;
  return Array.isArray(item.content) ? { ...item, content: item.content.map(withoutAudio) } : item;
}

/** A client cannot create an assistant's audio. */
function withoutAudio(part: unknown): unknown {
  if (!isRecord(part) || !String(part.type).endsWith("audio")) return part;
  return { type: String(part.type).replace("audio", "text"), text: part.transcript ?? "" };
}
