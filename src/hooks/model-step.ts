import type { FinishedStep } from "../events/host.ts";
import { tryParseJson } from "../events/json.ts";
import {
  decodeReply,
  decodeRequest,
  mayBeModelCall,
  type Protocol,
  protocolOf,
  type WireReply,
} from "../wire/index.ts";

export interface ModelStep {
  protocol: Protocol;
  url: string;
  model: string | null;
  reply: WireReply;
}

/** A finished step as a model call, or `undefined` if it was something else. */
export function asModelStep(step: FinishedStep): ModelStep | undefined {
  if (step.kind !== "http" || !mayBeModelCall(step.method, step.url)) return undefined;
  const { url, status, contentType } = step;
  const request = tryParseJson(step.requestBody ?? "");
  const protocol = protocolOf(step.method, url, request);
  if (!protocol) return undefined;
  const reply = decodeReply(protocol, { status, contentType, body: step.responseBody() });
  return { protocol, url, model: reply.model ?? decodeRequest(protocol, url, request).model, reply };
}
