import type { WireReply } from "../providers/index.ts";
import type { StepStart } from "../tape/events.ts";
import { type Message, toolCallsOf } from "../tape/messages.ts";
import type { Tape } from "../tape/tape.ts";
import {
  continuedId,
  type NewCall,
  type PlacedCall,
  placeCall,
  placeContinuation,
  placeFirst,
  setReply,
  unplaced,
} from "./history/place-call.ts";
import { type CallEdits, itemsReferredTo, messagesAt, ReplyItems } from "./history/rebuild.ts";
import {
  type DecodedRequest,
  isConversational,
  mayHoldModelCall,
  readReply,
  readRequest,
  replyMessages,
} from "./model-call.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import type { ContextChanges, StepContext } from "./types.ts";
import { readRecord, readStart, requireStart } from "./view-record.ts";

/** The context of one step. The tape's index finds the earlier calls that it depends on, so no scan is needed. */

/** How many earlier calls are searched for the one that a call follows. */
const CALLS_SEARCHED = 64;

interface Call extends DecodedRequest, NewCall {
  start: StepStart;
  reply: WireReply;
}

export function readContext(tape: Tape, n: number, options: ViewOptions = {}): StepContext {
  const start = requireStart(tape, n);
  const own = readCall(tape, start);
  const call = own ?? callLeadingTo(tape, start);
  if (!call) return { step: null, model: null, messages: [], tools: [], settings: {}, partial: false };
  const { model, messages, tools, settings, partial } = wholeCall(tape, call);
  const seen = findItems(tape, call, messages).resolve(messages);
  const shown = own ? seen : [...seen, ...replyMessages(call.reply)];
  return withBlobs(tape, { step: call.n, model, messages: shown, tools, settings, partial }, options);
}

/** What changed since the previous call of the same conversation. `null` unless step `n` is a model call. */
export function readChanges(tape: Tape, n: number, options: ViewOptions = {}): ContextChanges | null {
  const call = readCall(tape, requireStart(tape, n));
  if (!call) return null;
  const continued = continuedCall(tape, call);
  const { changes } = placeCall(call, {
    continued: continued && wholeCall(tape, continued),
    candidates: () => (isConversational(call) ? candidatesBefore(tape, n) : []),
    whole: (earlier) => readWholeCall(tape, earlier),
  });
  const edited = changes.edits.flatMap(({ removed, added }) => [...removed, ...added]);
  return withBlobs(
    tape,
    { ...changes, edits: findItems(tape, call, edited).resolveEdits(changes.edits) },
    options,
  );
}

/** Model call `n` with all its messages, including those that its provider held. */
export function readWholeCall(tape: Tape, n: number): PlacedCall | undefined {
  const call = readCall(tape, readStart(tape, n));
  return call && wholeCall(tape, call);
}

function wholeCall(tape: Tape, last: Call): PlacedCall & { partial: boolean } {
  const chain: Call[] = [];
  for (let call: Call | undefined = last; call; call = continuedCall(tape, call)) chain.push(call);
  const edits = new Map<number, CallEdits>();
  let placed: PlacedCall | undefined;
  for (const call of chain.toReversed()) {
    const placement = placed ? placeContinuation(call, placed) : placeFirst(call);
    placed = setReply(placement.call, call.reply);
    edits.set(call.n, placement.changes);
  }
  const partial = chain.at(-1)?.request.link?.after !== undefined;
  return { ...(placed as PlacedCall), messages: messagesAt(last.n, (n) => edits.get(n)), partial };
}

/** Pass `known` if the reply has been read already. */
function readCall(tape: Tape, start: StepStart | undefined, known?: WireReply): Call | undefined {
  const decoded = start && readRequest(tape, start);
  if (!start || !decoded) return undefined;
  const reply = known ?? readReply(tape, readRecord(tape, start, true), decoded.protocol);
  return { ...decoded, n: start.n, parent: start.parent ?? null, start, reply };
}

/** The steps before `n` that may be model calls, newest first. */
function* startsBefore(tape: Tape, n: number): Generator<StepStart> {
  for (let earlier = n - 1; earlier > 0; earlier--) {
    const start = readStart(tape, earlier);
    if (start && mayHoldModelCall(start)) yield start;
  }
}

/** The replies before `call`, newest first. Their requests are not read, because rebuilding one is slow. */
function* repliesBefore(
  tape: Tape,
  { n, protocol }: Call,
): Generator<{ start: StepStart; reply: WireReply }> {
  for (const start of startsBefore(tape, n)) {
    yield { start, reply: readReply(tape, readRecord(tape, start, true), protocol) };
  }
}

function* candidatesBefore(tape: Tape, n: number): Generator<PlacedCall> {
  let searched = 0;
  for (const start of startsBefore(tape, n)) {
    const call = readCall(tape, start);
    if (call && isConversational(call)) {
      const placed = setReply(unplaced(call), call.reply);
      yield continuedId(call.request) === undefined
        ? placed
        : { ...placed, messages: [], isContinuation: true };
    }
    if (++searched === CALLS_SEARCHED) return;
  }
}

/** The call that asked for this step. Failing that, the latest call with the same parent, or before that parent. */
function callLeadingTo(tape: Tape, step: StepStart): Call | undefined {
  const callId = "callId" in step ? step.callId : undefined;
  let latest: Call | undefined;
  let searched = 0;
  for (const start of startsBefore(tape, step.n)) {
    if (start.n < (step.parent ?? 0)) break;
    const call = start.parent === step.parent ? readCall(tape, start) : undefined;
    if (!call || !isConversational(call)) continue;
    if (callId === undefined || toolCallsOf(call.reply.parts).some(({ id }) => id === callId)) return call;
    latest ??= call;
    if (++searched === CALLS_SEARCHED) break;
  }
  const enclosing = step.parent !== undefined && step.parent < step.n && readStart(tape, step.parent);
  return latest ?? (enclosing ? callLeadingTo(tape, enclosing) : undefined);
}

/** The call that `call` continues by id. */
function continuedCall(tape: Tape, call: Call): Call | undefined {
  if (call.start.kind === "model") {
    const { continues = call.n } = call.start;
    return continues < call.n ? readCall(tape, readStart(tape, continues)) : undefined;
  }
  if (continuedId(call.request) === undefined) return undefined;
  const { after, conversation } = call.request.link ?? {};
  for (const { start, reply } of repliesBefore(tape, call)) {
    if (reply.error || (after !== undefined && reply.id !== after)) continue;
    const earlier = readCall(tape, start, reply);
    if (earlier?.protocol !== call.protocol) continue;
    if (after !== undefined || earlier.request.link?.conversation === conversation) return earlier;
  }
  return undefined;
}

/** Reads the replies before `call` until it has every item that `messages` refer to by id. */
function findItems(tape: Tape, call: Call, messages: Message[]): ReplyItems {
  const items = new ReplyItems();
  const missing = new Set(call.protocol ? itemsReferredTo(messages) : []);
  if (missing.size === 0) return items;
  for (const { reply } of repliesBefore(tape, call)) {
    items.add(reply);
    for (const id of reply.items?.keys() ?? []) missing.delete(id);
    if (missing.size === 0) break;
  }
  return items;
}
