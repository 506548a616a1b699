import { tryParseJson } from "../../base/json.ts";
import {
  decodeReply,
  decodeRequest,
  mayBeModelCall,
  type Protocol,
  polledReplyId,
  protocolOf,
  type WireReply,
} from "../../providers/index.ts";
import { headerOf } from "../../tape/events.ts";
import type { FinishedStep } from "../host.ts";

export interface ModelStep {
  protocol: Protocol;
  url: string;
  model: string | null;
  reply: WireReply;
}

/** A finished step as a model call, or `undefined` if it was something else. */
export function asModelStep(step: FinishedStep): ModelStep | undefined {
  if (step.kind !== "http" || !mayBeModelCall(step.method, step.url)) return undefined;
  const { url } = step;
  const request = tryParseJson(step.requestBody ?? "");
  const protocol = protocolOf(step.method, url, request);
  if (!protocol) return undefined;
  const reply = replyIn(step, protocol);
  return { protocol, url, model: reply.model ?? decodeRequest(protocol, url, request).model, reply };
}

/** Follows background calls, whose usage arrives in a later request. */
export class CompletedCalls {
  readonly #pending = new Map<string | null | undefined, ModelStep>();

  /** The model call that this step completes: its own, or the background call whose reply it fetched. */
  after(step: FinishedStep): ModelStep | undefined {
    if (step.kind !== "http") return undefined;
    const earlier =
      this.#pending.size > 0 ? this.#pending.get(polledReplyId(step.method, step.url)) : undefined;
    const call = earlier ? { ...earlier, reply: replyIn(step, earlier.protocol) } : asModelStep(step);
    if (!call?.reply.isPending) {
      this.#pending.delete(call?.reply.id);
      return call;
    }
    this.#pending.set(call.reply.id, call);
    return undefined;
  }
}

function replyIn(step: FinishedStep & { kind: "http" }, protocol: Protocol): WireReply {
  const { status, headers } = step;
  const contentType = headerOf(headers, "content-type");
  return decodeReply(protocol, { status, contentType, headers, body: step.responseBody() });
}
