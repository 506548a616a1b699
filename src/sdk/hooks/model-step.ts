import { tryParseJson } from "../../base/json.ts";
import {
  decodeReply,
  decodeRequest,
  mayBeModelCall,
  type Protocol,
  protocolOf,
  type WireReply,
} from "../../providers/index.ts";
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
  const { url, status, contentType } = step;
  const request = tryParseJson(step.requestBody ?? "");
  const protocol = protocolOf(step.method, url, request);
  if (!protocol) return undefined;
  const reply = decodeReply(protocol, { status, contentType, body: step.responseBody() });
  return { protocol, url, model: reply.model ?? decodeRequest(protocol, url, request).model, reply };
}
