import type { Message, Part, ToolDefinition } from "../tape/messages.ts";
import type { WireReply, WireRequest } from "./types.ts";

/** The label of a part that refers to an output item of an earlier reply. Its value is the item's id. */
export const ITEM_REFERENCE = "item_reference";

/** Everything that the model saw in one call. */
export interface Context {
  messages: Message[];
  tools: ToolDefinition[];
  /** The request continues from a reply that is not in this run, so earlier messages are missing. */
  partial: boolean;
}

export interface HistoryEntry {
  /** The context of this call. Later calls do not change it. */
  context(): Context;
  /** Lets later requests continue from this call. */
  end(reply: WireReply): void;
}

/** Conversations are linked lists, newest first, so that all the calls of one share its messages. */
interface Link {
  message: Message;
  before: Link | undefined;
}

interface Held {
  instructions: Message[];
  last: Link | undefined;
  tools: ToolDefinition[];
  partial: boolean;
}

/** Rebuilds what a provider holds between the calls of one run. Give it each request and reply in order. */
export class ProviderHistory {
  readonly #byReply = new Map<string, Held>();
  readonly #byConversation = new Map<string, Held>();
  readonly #items = new Map<string, Part[]>();
  readonly #links = new WeakMap<Message, Link>();
  readonly #resolved = new WeakMap<Message, Message>();

  begin(request: WireRequest): HistoryEntry {
    if (request.link === undefined) return selfContained(request);
    const { after, conversation } = request.link;
    const earlier = after ? this.#byReply.get(after) : this.#byConversation.get(conversation ?? "");
    const inherited = request.link.inherits ? earlier : undefined;
    const instructions = request.messages.slice(0, request.link.instructions);
    return this.#entry(conversation, {
      instructions: instructions.length > 0 ? instructions : (inherited?.instructions ?? []),
      last: this.#extend(earlier?.last, request.messages.slice(instructions.length)),
      tools: request.tools.length > 0 ? request.tools : (inherited?.tools ?? request.tools),
      partial: earlier?.partial ?? after !== undefined,
    });
  }

  #entry(conversation: string | undefined, held: Held): HistoryEntry {
    return {
      context: () => contextOf(held),
      end: (reply) => {
        if (reply.error) return;
        for (const [id, parts] of reply.items ?? []) this.#items.set(id, parts);
        const message: Message = { role: "assistant", parts: reply.parts };
        const answered = { ...held, last: { message, before: held.last } };
        if (reply.id) this.#byReply.set(reply.id, answered);
        if (conversation) this.#byConversation.set(conversation, answered);
      },
    };
  }

  #extend(start: Link | undefined, messages: Message[]): Link | undefined {
    let last = start;
    for (const message of messages) {
      let link = this.#links.get(message);
      if (link === undefined || link.before !== last) {
        link = { message: this.#resolve(message), before: last };
        this.#links.set(message, link);
      }
      last = link;
    }
    return last;
  }

  #resolve(message: Message): Message {
    if (!message.parts.some((part) => this.#referredTo(part))) return message;
    const resolved = this.#resolved.get(message) ?? {
      role: message.role,
      parts: message.parts.flatMap((part) => this.#referredTo(part) ?? part),
    };
    this.#resolved.set(message, resolved);
    return resolved;
  }

  #referredTo(part: Part): Part[] | undefined {
    if (part.type !== "other" || part.label !== ITEM_REFERENCE) return undefined;
    return typeof part.value === "string" ? this.#items.get(part.value) : undefined;
  }
}

function selfContained({ messages, tools }: WireRequest): HistoryEntry {
  return { context: () => ({ messages, tools, partial: false }), end() {} };
}

function contextOf({ instructions, last, tools, partial }: Held): Context {
  const messages: Message[] = [];
  for (let link = last; link; link = link.before) messages.push(link.message);
  return { messages: instructions.concat(messages.reverse()), tools, partial };
}
