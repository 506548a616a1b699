import { listIn } from "../base/lists.ts";
import type { Scrubber } from "./scrubber.ts";
import { deltasByField, StreamScrubber } from "./stream-scrubber.ts";
import { type Substitution, substitute, withoutOverlaps } from "./substitution.ts";

/** A JSON message from a model's socket. `MessageDeltas.regroup` may change its text. */
export interface HeldMessage {
  text: string;
}

interface Delta {
  message: HeldMessage;
  /** Where its text starts in the message. */
  at: number;
  text: string;
}

const TYPE = /"type":\s*"([\w.]+)"/;
const END_OF_TURN = /"(response\.done|[\w.]+transcription\.completed|turnComplete)"/;

/**
 * Finds secrets that a model spells out over several messages. Each is moved whole into the message that began
 * it, where scrubbing that message alone then finds it. The deltas still add up to the same text.
 */
export class MessageDeltas {
  readonly #scrubber: Scrubber;
  /** By message type and field, since a transcript and a tool's arguments may arrive in turns. */
  readonly #deltas = new Map<string, Delta[]>();
  /** The texts whose last delta may be the beginning of a secret. */
  readonly #unsettled = new Map<string, StreamScrubber>();

  constructor(scrubber: Scrubber) {
    this.#scrubber = scrubber;
  }

  /** False while a later message may complete a secret. */
  get isSettled(): boolean {
    return this.#unsettled.size === 0;
  }

  add(message: HeldMessage): void {
    if (END_OF_TURN.test(message.text)) return this.#unsettled.clear();
    const type = TYPE.exec(message.text)?.[1] ?? "";
    if (type.endsWith("audio.delta")) return;
    for (const [field, fragments] of deltasByField(message.text)) {
      const key = `${type} ${field}`;
      const stream = this.#unsettled.get(key) ?? new StreamScrubber(this.#scrubber, "text");
      for (const fragment of fragments) {
        listIn(this.#deltas, key).push({ message, ...fragment });
        if (stream.push(Buffer.from(fragment.text)).held) this.#unsettled.set(key, stream);
        else this.#unsettled.delete(key);
      }
    }
  }

  /** Rewrites the messages that were added since the last call. */
  regroup(): void {
    const changes = new Map<HeldMessage, Substitution[]>();
    for (const deltas of this.#deltas.values()) {
      const joined = deltas.map(({ text }) => text).join("");
      const secrets = this.#scrubber.find(joined, 0, joined.length, { isJson: true, blobs: false });
      let [edge, taken] = [0, 0];
      for (const { message, at, text } of secrets.length > 0 ? deltas : []) {
        edge += text.length;
        const cutShort = secrets.find(
          ({ start, contextStart = start, end }) => contextStart < edge && edge < end,
        );
        const until = Math.max(taken, cutShort?.end ?? edge);
        listIn(changes, message).push({
          start: at,
          end: at + text.length,
          replacement: joined.slice(taken, until),
        });
        taken = until;
      }
    }
    for (const [message, own] of changes) message.text = substitute(message.text, withoutOverlaps(own));
    this.#deltas.clear();
    this.#unsettled.clear();
  }
}
