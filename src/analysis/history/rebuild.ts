import type { WireReply } from "../../providers/types.ts";
import { ITEM_REFERENCE } from "../../providers/types.ts";
import type { Message, Part } from "../../tape/messages.ts";
import type { ContextChanges, MessageEdit } from "../types.ts";

/** Rebuilds a call's messages from edits. The web app imports this file, so it must not import Node modules. */

/** `splice` takes new items as arguments, and the number of arguments is limited. */
const SPLICED_AT_ONCE = 10_000;

export type CallEdits = Pick<ContextChanges, "previous" | "edits">;

/** The messages that model call `n` saw. `editsOf` gives the edits of that call and of each call before it. */
export function messagesAt(n: number, editsOf: (n: number) => CallEdits | undefined): Message[] {
  const chain = new Set<CallEdits>();
  let call = editsOf(n);
  for (; call && !chain.has(call); call = call.previous === null ? undefined : editsOf(call.previous)) {
    chain.add(call);
  }
  const messages: Message[] = [];
  for (const { at, removed, added } of [...chain].reverse().flatMap(({ edits }) => edits)) {
    messages.splice(at, removed.length, ...added.slice(0, SPLICED_AT_ONCE));
    for (let from = SPLICED_AT_ONCE; from < added.length; from += SPLICED_AT_ONCE) {
      messages.splice(at + from, 0, ...added.slice(from, from + SPLICED_AT_ONCE));
    }
  }
  return messages;
}

/** The output items of earlier replies, which a later request may refer to by id. */
export class ReplyItems {
  readonly #items = new Map<string, Part[]>();

  add({ items = new Map(), error }: WireReply): void {
    if (!error) for (const [id, parts] of items) this.#items.set(id, parts);
  }

  /** Replaces each reference to a known item with the item's parts. */
  resolve(messages: Message[]): Message[] {
    return messages.map((message) => {
      if (itemsReferredTo([message]).length === 0) return message;
      return {
        ...message,
        parts: message.parts.flatMap((part) => this.#items.get(itemIdOf(part) ?? "") ?? part),
      };
    });
  }

  resolveEdits(edits: MessageEdit[]): MessageEdit[] {
    return edits.map(({ at, removed, added }) => ({
      at,
      removed: this.resolve(removed),
      added: this.resolve(added),
    }));
  }
}

export function itemsReferredTo(messages: Message[]): string[] {
  return messages.flatMap(({ parts }) => parts.flatMap((part) => itemIdOf(part) ?? []));
}

function itemIdOf(part: Part): string | undefined {
  return part.type === "other" && part.label === ITEM_REFERENCE ? String(part.value) : undefined;
}
