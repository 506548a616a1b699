import { LRUCache } from "lru-cache";
import { readContext } from "../../analysis/context.ts";
import type { ScannedCall } from "../../analysis/scanner.ts";
import { ITEM_REFERENCE } from "../../providers/types.ts";
import type { Message } from "../../tape/messages.ts";
import type { Tape } from "../../tape/tape.ts";
import { writePart } from "./messages.ts";

/** Past this, repeating the history on every span makes an export quadratic, and backends cut the attribute. */
const MAX_REPEATED_CHARACTERS = 256 * 1024;
const HISTORIES_KEPT = 64;

export interface Prompt {
  /** The value of `gen_ai.input.messages`. */
  json: string;
  /** Set where `json` holds only what followed that step's messages and reply. */
  continues?: number;
}

/** Builds the prompt attribute of each model call. Calls must be given in order. */
export class Prompts {
  readonly #tape: Tape;
  /** The size of each answered call's whole prompt. */
  readonly #sizes = new Map<number, number>();
  /** The whole prompts of recent calls, so that history held by a provider is not read again for each. */
  readonly #histories = new LRUCache<number, Message[]>({ max: HISTORIES_KEPT });

  constructor(tape: Tape) {
    this.#tape = tape;
  }

  of(n: number, call: ScannedCall): Prompt {
    const { previous } = call.changes;
    const sizeBefore = previous === null ? undefined : this.#sizes.get(previous);
    const appended = appendedIn(call);
    const isAnswered = call.reply.parts.length > 0 && !call.reply.error;

    if (previous !== null && appended && sizeBefore !== undefined && sizeBefore > MAX_REPEATED_CHARACTERS) {
      if (isAnswered) this.#sizes.set(n, sizeBefore);
      return { json: this.#jsonOf(appended.slice(1)), continues: previous };
    }

    const messages = this.#wholePrompt(n, call, appended);
    const json = this.#jsonOf(messages);
    if (isAnswered) this.#sizes.set(n, json.length);
    if (json.length <= MAX_REPEATED_CHARACTERS) this.#histories.set(n, messages);
    return { json };
  }

  #wholePrompt(n: number, { request, messageCount, changes }: ScannedCall, appended: Message[] | undefined) {
    if (!request.messages.some(refersToItem)) {
      if (request.messages.length === messageCount) return request.messages;
      const earlier = this.#histories.get(changes.previous ?? 0);
      if (earlier && appended) return earlier.concat(appended);
    }
    return readContext(this.#tape, n, { lazyBlobs: true }).messages;
  }

  #jsonOf(messages: Message[]): string {
    return this.#tape.expand(
      JSON.stringify(messages.map(({ role, parts }) => ({ role, parts: parts.map(writePart) }))),
    );
  }
}

/** The previous reply and what followed it, where nothing else changed. */
function appendedIn({ changes: { edits }, messageCount }: ScannedCall): Message[] | undefined {
  const [edit] = edits;
  if (edit === undefined || edits.length > 1 || edit.removed.length > 0) return undefined;
  const isAtEnd = edit.at + edit.added.length === messageCount;
  return isAtEnd && edit.added[0]?.role === "assistant" ? edit.added : undefined;
}

function refersToItem({ parts }: Message): boolean {
  return parts.some((part) => part.type === "other" && part.label === ITEM_REFERENCE);
}
