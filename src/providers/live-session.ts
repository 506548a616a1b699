import { tryParseJson } from "../base/json.ts";
import type { Usage } from "../tape/messages.ts";
import { fieldsOf, stringOf } from "./fields.ts";
import type { Fields } from "./types.ts";
import { geminiUsage, responsesUsage } from "./usage.ts";

/** OpenAI's Realtime API, and Gemini's Live API. */
const LIVE_SESSION_URL = /\/realtime\/?(?:\?|$)|BidiGenerateContent/;
/** Fast path: most messages are pieces of audio, and hold none of these. */
const MAY_MATTER = /"(?:usage|usageMetadata|setup|session|serverContent|response\.created)"/;

/** One response or transcription of a session. `usage` is `null` where it was not reported. */
export interface SessionTurn {
  model: string | null;
  usage: Usage | null;
}

/** Reads the messages of a socket on which a model holds a whole conversation, for what each response used. */
export class LiveSession {
  #model: string | null;
  #transcriber: string | null = null;
  readonly #turns: SessionTurn[] = [];
  /** The responses that have begun and have reported no usage yet, by id. */
  readonly #unfinished = new Set<unknown>();

  /** `undefined` for any other socket. */
  static at(url: string): LiveSession | undefined {
    return LIVE_SESSION_URL.test(url) ? new LiveSession(url) : undefined;
  }

  private constructor(url: string) {
    this.#model = new URLSearchParams(url.split("?")[1]).get("model");
  }

  get model(): string | null {
    return this.#model;
  }

  /** A response began, and the socket closed before its usage arrived. */
  get isCutOff(): boolean {
    return this.#unfinished.size > 0;
  }

  /** Takes a message of either direction. */
  add(text: string): void {
    if (!MAY_MATTER.test(text)) return;
    const message = fieldsOf(tryParseJson(text));
    if (typeof message.type === "string") this.#addRealtime(message);
    else this.#addGemini(message);
  }

  turns(): SessionTurn[] {
    return [...this.#turns, ...Array.from(this.#unfinished, () => ({ model: this.#model, usage: null }))];
  }

  #addRealtime({ type, ...message }: Fields): void {
    const session = fieldsOf(message.session);
    const transcription =
      session.input_audio_transcription ?? fieldsOf(fieldsOf(session.audio).input).transcription;
    this.#model = stringOf(session.model) || this.#model;
    this.#transcriber = stringOf(fieldsOf(transcription).model) || this.#transcriber;

    const { id, usage } = fieldsOf(message.response);
    if (type === "response.created") {
      this.#unfinished.add(id);
    } else if (type === "response.done") {
      this.#unfinished.delete(id);
      this.#turns.push({ model: this.#model, usage: responsesUsage(fieldsOf(usage)) });
    } else if (type === "conversation.item.input_audio_transcription.completed") {
      this.#turns.push({ model: this.#transcriber, usage: responsesUsage(fieldsOf(message.usage)) });
    }
  }

  #addGemini({ setup, serverContent, usageMetadata }: Fields): void {
    this.#model = stringOf(fieldsOf(setup).model).replace(/^.*\//, "") || this.#model;
    if (fieldsOf(serverContent).modelTurn) this.#unfinished.add("turn");
    const usage = geminiUsage(fieldsOf(usageMetadata));
    if (!usage) return;
    this.#unfinished.clear();
    this.#turns.push({ model: this.#model, usage });
  }
}
