import type { WireReply, WireRequest } from "../../providers/index.ts";
import { type Message, type ModelRequest, toolCallsOf } from "../../tape/messages.ts";
import { replyMessages } from "../model-call.ts";
import type { ContextChanges } from "../types.ts";
import { changesBetween, messageEdits } from "./changes.ts";
import { type CallShape, CONTINUATION, findPrevious } from "./continuation.ts";

/**
 * Conversation history. `placeCall` finds the call that a model call follows, and the edits that lead from that
 * call's messages to its own. `rebuild.ts` applies those edits. Neither reads a tape: a scan supplies the earlier
 * calls from memory (`call-index.ts`), and a look-up of one step reads them from the tape (`context.ts`).
 */

export interface NewCall {
  n: number;
  parent: number | null;
  request: WireRequest;
}

/** What placing a later call needs to know about this one. */
export interface PlacedCall extends ModelRequest, CallShape {
  n: number;
  /** Empty if the provider held part of the messages, so that a long chain of calls is never in memory. */
  messages: Message[];
  /** How many messages the model saw, including those that the provider held. */
  messageCount: number;
  instructions: Message[];
  /** The request continued an earlier call by id. */
  isContinuation: boolean;
  reply?: WireReply;
}

export interface EarlierCalls {
  /** The call that the request continues by id, if it is in this run. */
  continued: PlacedCall | undefined;
  /** The calls that a request with its whole history may follow, newest first. */
  candidates(): Iterable<PlacedCall>;
  /** Call `n` with all its messages. */
  whole(n: number): PlacedCall | undefined;
}

export interface Placement {
  call: PlacedCall;
  changes: ContextChanges;
  /** The conversation has moved on from the previous call, which is unlikely to be followed again. */
  supersedesPrevious: boolean;
}

export function placeCall(call: NewCall, earlier: EarlierCalls): Placement {
  return earlier.continued ? placeContinuation(call, earlier.continued) : placeResent(call, earlier);
}

/** Places a call that follows no other. */
export function placeFirst(call: NewCall): Placement {
  return placeResent(call, { continued: undefined, candidates: () => [], whole: () => undefined });
}

/** Places a request that holds only what is new since `earlier`. */
export function placeContinuation(newCall: NewCall, earlier: PlacedCall): Placement {
  const call = unplaced(newCall);
  const added = [...replyMessages(earlier.reply), ...call.messages.slice(call.instructions.length)];
  if (newCall.request.link?.inherits) {
    if (call.instructions.length === 0) call.instructions = earlier.instructions;
    if (call.tools.length === 0) call.tools = earlier.tools;
  }
  const at = earlier.messageCount - earlier.instructions.length + call.instructions.length;
  const edits = messageEdits(earlier.instructions, call.instructions);
  if (added.length > 0) edits.push({ at, removed: [], added });
  return {
    call: { ...call, messages: [], messageCount: at + added.length, isContinuation: true },
    changes: changesBetween(earlier, call, edits),
    supersedesPrevious: true,
  };
}

/** Places a request that holds its whole history. */
function placeResent(newCall: NewCall, { candidates, whole }: EarlierCalls): Placement {
  const call = unplaced(newCall);
  const { call: found, score = CONTINUATION.none } = findPrevious(call, candidates()) ?? {};
  const earlier = found?.isContinuation ? whole(found.n) : found;
  const edits = messageEdits(earlier?.messages ?? [], call.messages);
  // Two calls with the same prompt may each start a conversation, unless the second retries a failed first.
  const isDuplicate = edits.length === 0 && earlier?.reply?.complete !== false && !earlier?.reply?.error;
  return {
    call,
    changes: changesBetween(earlier, call, edits),
    supersedesPrevious: score >= CONTINUATION.answersToolCalls && !isDuplicate,
  };
}

/** A call as its own request describes it, without the history that a provider may hold. */
export function unplaced({ n, parent, request: { link, ...request } }: NewCall): PlacedCall {
  const instructions = request.messages.slice(0, link?.instructions ?? 0);
  const messageCount = request.messages.length;
  return { ...request, n, parent, instructions, messageCount, isContinuation: false, asked: [] };
}

export function setReply(call: PlacedCall, reply: WireReply): PlacedCall {
  call.reply = reply;
  call.asked = toolCallsOf(reply.parts).map(({ id }) => id);
  return call;
}

/** The id of the reply or stored conversation that a request continues, if any. */
export function continuedId({ link }: WireRequest): string | undefined {
  return link?.after ?? link?.conversation;
}
