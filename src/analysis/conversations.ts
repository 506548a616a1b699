import type { WireReply, WireRequest } from "../providers/index.ts";
import { type Message, type ModelRequest, type ToolDefinition, toolCallsOf } from "../tape/messages.ts";
import { changesBetween, messageEdits } from "./context-changes.ts";
import { type CallShape, findPrevious, KINSHIP } from "./kinship.ts";
import { replyMessages } from "./model-call.ts";
import { Recent } from "./recent.ts";
import type { ContextChanges, MessageEdit } from "./types.ts";

/** A model call's place in its conversation. */
export interface Standing {
  changes: ContextChanges;
  /** How many messages the model saw, those that its provider held included. */
  messageCount: number;
  /** The tools on offer, inherited ones included. */
  tools: ToolDefinition[];
}

/** As much of a call as the next one needs. */
export interface EarlierCall extends ModelRequest, CallShape {
  n: number;
  /** Empty where the provider held part of them, so that a long chain is never in memory. */
  messages: Message[];
  messageCount: number;
  instructions: Message[];
  reply?: WireReply;
}

/** Follows the conversations of a run through its calls, given in order. */
export class Conversations {
  readonly #recent = new Recent<EarlierCall>();
  /** The step that each id of a reply or of a stored conversation leads to. */
  readonly #stepById = new Map<string, number>();
  readonly #recall: (n: number) => EarlierCall | undefined;

  /** `recall` reads a call again from the tape, once it is no longer recent. */
  constructor(recall: (n: number) => EarlierCall | undefined) {
    this.#recall = recall;
  }

  /** `characters` is the size of the request, by which memory is bounded. */
  begin(n: number, parent: number | null, request: WireRequest, characters: number): Standing {
    const { link, ...own } = request;
    const instructions = own.messages.slice(0, link?.instructions ?? 0);
    const call: EarlierCall = {
      ...own,
      n,
      parent,
      instructions,
      messageCount: own.messages.length,
      asked: [],
    };
    const held = this.#heldBy(link?.after ?? link?.conversation);
    const changes = held ? this.#continue(held, call, link?.inherits ?? false) : this.#resend(call);
    this.#recent.add(n, call, characters);
    return { changes, messageCount: call.messageCount, tools: call.tools };
  }

  /** `ids` are those by which later requests may continue from this reply. */
  end(n: number, reply: WireReply, ids: string[]): void {
    for (const id of ids) this.#stepById.set(id, n);
    const call = this.#recent.get(n);
    if (!call) return;
    call.reply = reply;
    call.asked = toolCallsOf(reply.parts).map(({ id }) => id);
  }

  #heldBy(id: string | undefined): EarlierCall | undefined {
    const n = id === undefined ? undefined : this.#stepById.get(id);
    return n === undefined ? undefined : (this.#recent.get(n) ?? this.#recall(n));
  }

  /** The request holds only what is new. */
  #continue(earlier: EarlierCall, call: EarlierCall, inherits: boolean): ContextChanges {
    const added = [...replyMessages(earlier.reply), ...call.messages.slice(call.instructions.length)];
    if (inherits && call.instructions.length === 0) call.instructions = earlier.instructions;
    if (inherits && call.tools.length === 0) call.tools = earlier.tools;
    const at = earlier.messageCount - earlier.instructions.length + call.instructions.length;
    const edits: MessageEdit[] = messageEdits(earlier.instructions, call.instructions);
    if (added.length > 0) edits.push({ at, removed: [], added });
    call.messages = [];
    call.messageCount = at + added.length;
    this.#recent.retire(earlier.n);
    return changesBetween(earlier, call, edits);
  }

  /** The request holds its whole history. */
  #resend(call: EarlierCall): ContextChanges {
    const { call: earlier, kinship = KINSHIP.none } = findPrevious(call, this.#recent.current()) ?? {};
    const edits = messageEdits(earlier?.messages ?? [], call.messages);
    // Two calls with one prompt may each grow into a conversation, unless the second is only a retry.
    const isTwin = edits.length === 0 && earlier?.reply?.complete !== false && !earlier?.reply?.error;
    if (earlier && kinship >= KINSHIP.answersItsCalls && !isTwin) this.#recent.retire(earlier.n);
    return changesBetween(earlier, call, edits);
  }
}
