import { ITEM_REFERENCE, ProviderHistory } from "../providers/history.ts";
import type { WireReply, WireRequest } from "../providers/index.ts";
import { type Message, toolCallsOf } from "../tape/messages.ts";
import type { Tape } from "../tape/tape.ts";
import { changesBetween, messageEdits } from "./context-changes.ts";
import type { EarlierCall } from "./conversations.ts";
import { findPrevious } from "./kinship.ts";
import {
  type DecodedRequest,
  importedReplyId,
  isConversational,
  mayHoldModelCall,
  readReply,
  readRequest,
  replyMessages,
} from "./model-call.ts";
import { type ViewOptions, withBlobs } from "./options.ts";
import type { StepRecord } from "./step-record.ts";
import type { ContextChanges, StepContext } from "./types.ts";
import { readRecord as read, readStart, requireStart } from "./view-record.ts";

/** The context of any one step, read backward from it through the tape's index. */

/** How many earlier calls are searched for the one that a call follows. */
const CALLS_SEARCHED = 64;

interface Call extends DecodedRequest {
  record: StepRecord;
  reply: WireReply;
}

export function readContext(tape: Tape, n: number, options: ViewOptions = {}): StepContext {
  const record = requireRecord(tape, n);
  const own = callOf(tape, record);
  const call = own ?? callLeadingTo(tape, record);
  if (!call) return { step: null, model: null, messages: [], tools: [], settings: {}, partial: false };
  const { model, messages, tools, settings, partial } = wholeCall(tape, call);
  const said = own ? messages : [...messages, ...replyMessages(call.reply)];
  return withBlobs(
    tape,
    { step: call.record.start.n, model, messages: said, tools, settings, partial },
    options,
  );
}

/** What changed since the previous call of the same conversation. `null` unless step `n` is a model call. */
export function readChanges(tape: Tape, n: number, options: ViewOptions = {}): ContextChanges | null {
  const call = callOf(tape, requireRecord(tape, n));
  if (!call) return null;
  const later = wholeCall(tape, call);
  const earlier = isConversational(call) ? previousCall(tape, call, later) : undefined;
  const edits = messageEdits(earlier?.messages ?? [], later.messages);
  return withBlobs(tape, changesBetween(earlier, later, edits), options);
}

export function recallCall(tape: Tape, n: number): EarlierCall | undefined {
  const record = readRecord(tape, n);
  const call = record && callOf(tape, record);
  return call && wholeCall(tape, call);
}

function requireRecord(tape: Tape, n: number): StepRecord {
  const start = requireStart(tape, n);
  return read(tape, start, mayHoldModelCall(start));
}

function readRecord(tape: Tape, n: number): StepRecord | undefined {
  return readStart(tape, n) && requireRecord(tape, n);
}

/** Lets `history` resolve references to the items of this reply. */
export function rememberItems(history: ProviderHistory, reply: WireReply): void {
  history.begin(asRequest([])).end(reply);
}

export function resolveItems(history: ProviderHistory, messages: Message[]): Message[] {
  return itemsReferredTo(messages).length > 0
    ? history.begin(asRequest(messages)).context().messages
    : messages;
}

function asRequest(messages: Message[]): WireRequest {
  return { model: null, messages, tools: [], settings: {}, link: { instructions: 0 } };
}

function callOf(tape: Tape, record: StepRecord): Call | undefined {
  const decoded = readRequest(tape, record.start);
  return decoded && { ...decoded, record, reply: readReply(tape, record, decoded.protocol) };
}

/** The steps before `n` that may be model calls, newest first. */
function* recordsBefore(tape: Tape, n: number): Generator<StepRecord> {
  for (let earlier = n - 1; earlier > 0; earlier--) {
    const record = readRecord(tape, earlier);
    if (record && mayHoldModelCall(record.start)) yield record;
  }
}

function* callsBefore(tape: Tape, n: number): Generator<Call> {
  let searched = 0;
  for (const record of recordsBefore(tape, n)) {
    const call = callOf(tape, record);
    if (call && isConversational(call)) yield call;
    if (++searched === CALLS_SEARCHED) return;
  }
}

/** The call that asked for this step, else the latest one beside it or beside a step that encloses it. */
function callLeadingTo(tape: Tape, { start }: StepRecord): Call | undefined {
  const callId = start.kind === "tool" ? start.callId : undefined;
  let latest: Call | undefined;
  let searched = 0;
  for (const record of recordsBefore(tape, start.n)) {
    if (record.start.n < (start.parent ?? 0)) break;
    const call = record.start.parent === start.parent ? callOf(tape, record) : undefined;
    if (!call || !isConversational(call)) continue;
    if (callId === undefined || toolCallsOf(call.reply.parts).some(({ id }) => id === callId)) return call;
    latest ??= call;
    if (++searched === CALLS_SEARCHED) break;
  }
  const enclosing = start.parent !== undefined && start.parent < start.n && readRecord(tape, start.parent);
  return latest ?? (enclosing ? callLeadingTo(tape, enclosing) : undefined);
}

function previousCall(tape: Tape, call: Call, later: EarlierCall): EarlierCall | undefined {
  const held = continuedCall(tape, call);
  if (held) return wholeCall(tape, held);
  function* candidates() {
    for (const earlier of callsBefore(tape, later.n)) {
      const { after, conversation } = earlier.request.link ?? {};
      if (after === undefined && conversation === undefined) yield wholeCall(tape, earlier);
    }
  }
  return findPrevious(later, candidates())?.call;
}

/** The call with all that its provider held filled in. */
function wholeCall(tape: Tape, call: Call): EarlierCall & { partial: boolean } {
  const chain: Call[] = [];
  for (let link: Call | undefined = call; link; link = continuedCall(tape, link)) chain.push(link);
  const history = new ProviderHistory();
  findItems(tape, call, chain, history);
  for (const { protocol, record, request, reply } of chain.slice(1).reverse()) {
    const id = importedReplyId(record.start.n);
    history.begin(request).end(protocol ? reply : { ...reply, id, error: undefined });
  }

  const { request, reply, record } = call;
  const { tools, partial, ...context } = history.begin(request).context();
  // An imported call that failed has no reply to stand in the history.
  const isEmptyReply = ({ role, parts }: Message) => role === "assistant" && parts.length === 0;
  const messages = chain.length > 1 ? context.messages.filter((one) => !isEmptyReply(one)) : context.messages;
  return {
    n: record.start.n,
    parent: record.start.parent ?? null,
    model: request.model,
    settings: request.settings,
    messages,
    messageCount: messages.length,
    instructions: request.messages.slice(0, request.link?.instructions ?? 0),
    tools,
    partial,
    reply,
    asked: toolCallsOf(reply.parts).map(({ id }) => id),
  };
}

/** The call whose messages and reply this one takes as read. */
function continuedCall(tape: Tape, { record: { start }, request, protocol }: Call): Call | undefined {
  if (start.kind === "model") {
    const record =
      start.continues !== undefined && start.continues < start.n && readRecord(tape, start.continues);
    return record ? callOf(tape, record) : undefined;
  }
  const { after, conversation } = request.link ?? {};
  if (after === undefined && conversation === undefined) return undefined;
  for (const record of recordsBefore(tape, start.n)) {
    const reply = readReply(tape, record, protocol);
    if (reply.error || (after !== undefined && reply.id !== after)) continue;
    const call = callOf(tape, record);
    if (call && (after !== undefined || call.request.link?.conversation === conversation)) return call;
  }
  return undefined;
}

/** Reads earlier replies until every item that the chain refers to by id has been seen. */
function findItems(tape: Tape, call: Call, chain: Call[], history: ProviderHistory): void {
  const missing = new Set(
    chain.flatMap(({ request }) => (request.link ? itemsReferredTo(request.messages) : [])),
  );
  if (missing.size === 0) return;
  for (const record of recordsBefore(tape, call.record.start.n)) {
    const reply = readReply(tape, record, call.protocol);
    rememberItems(history, reply);
    for (const id of reply.items?.keys() ?? []) missing.delete(id);
    if (missing.size === 0) return;
  }
}

function itemsReferredTo(messages: Message[]): string[] {
  return messages.flatMap(({ parts }) =>
    parts.flatMap((part) =>
      part.type === "other" && part.label === ITEM_REFERENCE ? String(part.value) : [],
    ),
  );
}
