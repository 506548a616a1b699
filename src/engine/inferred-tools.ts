import { isDeepStrictEqual } from "node:util";
import { type AskedCall, AskedCalls } from "../analysis/asked-calls.ts";
import { type AwaitedCall, carriedResults } from "../analysis/carried-results.ts";
import { asText } from "../analysis/values.ts";
import { messageOf } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import { callSafely } from "../base/warn.ts";
import { decodeReply, mayBeModelCall, type Protocol, polledReplyId } from "../providers/index.ts";
import type { ResultPart, ToolResult } from "../providers/tool-results.ts";
import { mayMentionTools } from "../providers/tool-shapes.ts";
import { type Annotation, headerOf } from "../tape/events.ts";
import { type ToolCall, toolCallsOf } from "../tape/messages.ts";
import type { Call, Delivery, Ending, HttpCall, NamedCall, ResponseHead } from "./boundary.ts";
import type { Clock } from "./clock.ts";
import { RequestReader } from "./request-reader.ts";

/** As much of a step as inference needs. */
interface Observed {
  n: number;
  call: Call;
  parent: Observed | undefined;
}

/** A tool call that nothing captured, and whose result a request is about to carry. */
export interface InferredCall<Step> {
  call: NamedCall;
  /** The step that asked for it. */
  reply: Step;
  carried: ResultPart;
}

interface OpenReply {
  head: ResponseHead;
  chunks: Uint8Array[];
  /** When its last chunk came. */
  at: number;
}

interface Waiting<Step> extends AskedCall, AwaitedCall {
  reply: Step;
  at: number;
}

/** More tool steps than this do not begin between one of them and the request with its result. */
const MAX_CAPTURED = 256;

type MadeCall = Parameters<AskedCalls<AskedCall>["takeFor"]>[0];

/**
 * Finds the tool calls that nothing captured. It reads the calls in each reply, and strikes out those that a tool
 * step, a verdict or an adapter accounts for. Requests are read only while some call is left.
 */
export class InferredTools<Step extends Observed> {
  readonly #clock: Clock;
  readonly #requests = new RequestReader();
  readonly #replies = new Map<Step, OpenReply>();
  readonly #asked = new AskedCalls<Waiting<Step>>();
  /** Calls that were made while a reply was still arriving, as an SDK does that runs tools from a stream. */
  #madeEarly: MadeCall[] = [];
  /** Tools that an adapter says need no step. */
  readonly #exempt = new Set<string>();
  /** The latest tool steps. Where conversations run at once, one may strike out another's call and leave its own. */
  readonly #captured: NamedCall[] = [];
  /** The background replies whose calls are known. Each later poll repeats them. */
  readonly #polled = new Set<string>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The number of the latest step whose reply may have started an uncaptured tool that is still running. */
  get asker(): number | undefined {
    let latest = this.#asked.waiting.at(-1)?.by.n;
    for (const [{ n }, { chunks }] of this.#replies) if (chunks.length > 0) latest = Math.max(latest ?? 0, n);
    return latest;
  }

  /** The tools that replies have asked for, and that nothing has accounted for yet. */
  get awaitedTools(): string[] {
    return this.#asked.waiting.map(({ call }) => call.name);
  }

  noteDelivery(step: Step, delivery: Delivery): void {
    if (delivery.type === "response" && delivery.status < 300 && mayGetReply(step.call))
      this.#replies.set(step, { head: delivery, chunks: [], at: 0 });
    const reply = this.#replies.get(step);
    if (reply && delivery.type === "end") this.#read(step, reply, { hasEnded: true });
    if (!reply || delivery.type !== "data") return;
    // Copied, since the stream that carries them to the program takes over their memory.
    reply.chunks.push(Buffer.from(delivery.bytes));
    reply.at = this.#clock.now();
  }

  /** The code of `tool`, or code in no tool, has made a call. */
  noteCall(call: Call, tool: Step | undefined): void {
    if (call.kind !== "tool" || !("name" in call)) return;
    if (!call.inferred && this.#captured.push(call) > MAX_CAPTURED) this.#captured.shift();
    this.#account(call, tool);
  }

  noteAnnotation(annotation: Annotation, tool: Step | undefined): void {
    if (annotation.type === "accounted") {
      for (const name of annotation.tools) this.#exempt.add(name);
      for (const asked of this.#asked.waiting)
        if (this.#exempt.has(asked.call.name)) this.#asked.remove(asked);
    }
    if (annotation.type !== "hook" || annotation.action === "continue") return;
    const { id, name, args } = annotation.call;
    // Under a policy the verdict is inside the tool's own step, which already counts.
    if (!tool || !("name" in tool.call) || tool.call.name !== name)
      this.#account({ name, args, callId: id }, tool);
  }

  /** Removes and returns the waiting calls whose results this request carries, in the order they were asked for. */
  carriedBy({ call: request, parent }: Step): InferredCall<Step>[] {
    // A program may act on a stream's last event without reading on to its end.
    for (const [step, reply] of this.#replies) this.#read(step, reply, { hasEnded: false });
    const waiting = this.#asked.waiting.filter(({ reply }) => reply.parent === parent);
    const inferred: InferredCall<Step>[] = [];
    if (waiting.length === 0 || !("url" in request)) return inferred;
    callSafely("a tool call could not be inferred", () => {
      for (const [asked, carried] of carriedResults(waiting, this.#requests.messagesOf(request))) {
        const { call, reply, at } = asked;
        this.#asked.remove(asked);
        if (this.#captured.some((made) => isCallOf(made, call))) continue;
        const ranMs = Math.round((this.#clock.now() - at) * 10) / 10;
        const fields = {
          name: call.name,
          args: call.args,
          callId: call.id,
          inferred: { askedBy: reply.n, ranMs },
        };
        inferred.push({ call: { kind: "tool", ...fields }, reply, carried });
      }
    });
    return inferred;
  }

  #account(
    { name, args, callId }: Pick<NamedCall, "name" | "args" | "callId">,
    tool: Step | undefined,
  ): void {
    const made = { name, args: args as Json, callId, parent: tool?.n ?? null };
    if (!this.#asked.takeFor(made) && this.#replies.size > 0) this.#madeEarly.push(made);
  }

  #read(step: Step, { head, chunks, at }: OpenReply, { hasEnded }: { hasEnded: boolean }): void {
    const body = Buffer.concat(chunks);
    const protocol = mayMentionTools(body) ? this.#protocolOf(step.call as HttpCall) : undefined;
    const contentType = headerOf(head.headers, "content-type");
    const reply = protocol && decodeReply(protocol, { status: head.status, contentType, body });
    if (!hasEnded && !reply?.complete) return;
    this.#replies.delete(step);

    const calls =
      reply && !reply.isPending && this.#isNew(step.call as HttpCall) ? toolCallsOf(reply.parts) : [];
    const by = { n: step.n, parent: step.parent?.n ?? null };
    for (const [index, call] of calls.entries()) {
      if (!this.#exempt.has(call.name))
        this.#asked.add({ call, index, by, replySize: calls.length, reply: step, at });
    }
    this.#madeEarly = this.#madeEarly.filter((made) => !this.#asked.takeFor(made) && this.#replies.size > 0);
  }

  #isNew({ method, url }: HttpCall): boolean {
    const id = polledReplyId(method, url);
    const isKnown = id !== undefined && this.#polled.has(id);
    if (id !== undefined) this.#polled.add(id);
    return !isKnown;
  }

  #protocolOf(call: HttpCall): Protocol | undefined {
    if (polledReplyId(call.method, call.url) === undefined) return this.#requests.protocolOf(call);
    return call.url.includes("/interactions/") ? "gemini-interactions" : "openai-responses";
  }
}

function isCallOf({ name, args, callId }: NamedCall, asked: ToolCall): boolean {
  return name === asked.name && (callId === asked.id || isDeepStrictEqual(args, asked.args));
}

function mayGetReply(call: Call): boolean {
  return "url" in call && (mayBeModelCall(call.method, call.url) || !!polledReplyId(call.method, call.url));
}

export function endingOf({ result, isError }: ToolResult): Ending {
  if (!isError) return { type: "end", outcome: "ok", value: result, sync: true };
  const error = Object.assign(new Error(asText(result)), { name: "ToolError" });
  delete error.stack;
  return { type: "end", outcome: "error", value: error, sync: true };
}

export function resultOf({ outcome, value }: Ending): ToolResult {
  return outcome === "ok" ? { result: (value ?? null) as Json } : { result: messageOf(value), isError: true };
}
