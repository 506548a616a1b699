import { newRunId } from "../base/ids.ts";
import { isRecord, tryParseJson } from "../base/json.ts";
import { parseRawObject, rawObjectText } from "../base/json-text.ts";
import { type HeaderList, headerOf, type Patches } from "../tape/events.ts";
import {
  asInvokeDocument,
  asInvokeStream,
  INVOKE_PATH,
  isInvokeStream,
  streamedInvokeUsage,
  withInvokeHeaders,
} from "./bedrock-invoke.ts";
import { emptyReply, errorOf, fieldsOf, recordsOf, stringOf, usageOf } from "./fields.ts";
import { jsonResponse } from "./frames.ts";
import { aiGateway } from "./protocols/ai-gateway.ts";
import { anthropicMessages } from "./protocols/anthropic-messages.ts";
import { bedrockConverse } from "./protocols/bedrock-converse.ts";
import { cohereChat } from "./protocols/cohere-chat.ts";
import { cohereChatV1 } from "./protocols/cohere-chat-v1.ts";
import { gemini } from "./protocols/gemini.ts";
import { geminiInteractions } from "./protocols/gemini-interactions.ts";
import { ollamaChat } from "./protocols/ollama-chat.ts";
import { openAiChat } from "./protocols/openai-chat.ts";
import { openAiEmbeddings } from "./protocols/openai-embeddings.ts";
import { openAiResponses } from "./protocols/openai-responses.ts";
import { textCompletions } from "./protocols/text-completions.ts";
import { type ResponseBody, readResponseBody, valuesIn } from "./response-body.ts";
import type {
  Answer,
  Call,
  Codec,
  Fields,
  FramedResponse,
  Protocol,
  ScriptedReply,
  WireReply,
  WireRequest,
} from "./types.ts";
import { withBilling } from "./usage.ts";

export { providerOfHost } from "./hosts.ts";
export type { FramedResponse, Protocol, ScriptedReply, WireReply, WireRequest } from "./types.ts";

/** Where several codecs have the same path, the first that accepts a request reads it. */
const CODECS: Record<Protocol, Codec> = {
  "anthropic-messages": anthropicMessages,
  "bedrock-converse": bedrockConverse,
  "openai-chat": openAiChat,
  "openai-responses": openAiResponses,
  "openai-embeddings": openAiEmbeddings,
  gemini,
  "gemini-interactions": geminiInteractions,
  "cohere-chat": cohereChat,
  "cohere-chat-v1": cohereChatV1,
  "text-completions": textCompletions,
  "ollama-chat": ollamaChat,
  "ai-gateway": aiGateway,
};
export const protocols = Object.keys(CODECS) as Protocol[];
const ERROR_TEXT_LENGTH = 500;
/** No provider gives more choices than this. */
const MAX_CHOICES = 128;

/** Checks only the method and path, so that callers can skip parsing the bodies of other requests. */
export function mayBeModelCall(method: string, url: string): boolean {
  return protocolByPath(method, url) !== undefined;
}

/** The protocol of a model call, from its path and parsed JSON body, whatever the host. */
export function protocolOf(method: string, url: string, body: unknown): Protocol | null {
  if (method.toUpperCase() !== "POST" || !isRecord(body)) return null;
  const call = callOf(url, body);
  return protocols.find((each) => CODECS[each].path.test(call.path) && CODECS[each].accepts(call)) ?? null;
}

/** The id of the background reply that a request fetches or cancels, if it does. */
export function polledReplyId(method: string, url: string): string | undefined {
  const [, id, cancel] = /\/(?:responses|interactions)\/([^/]+)(\/cancel)?$/.exec(pathOf(url)) ?? [];
  return method.toUpperCase() === (cancel ? "POST" : "GET") ? id : undefined;
}

/** Never throws. Messages and tool lists are memoised by the identity of the objects in `body`. */
export function decodeRequest(
  protocol: Protocol,
  url: string,
  body: unknown,
  headers: HeaderList = [],
): WireRequest {
  const codec = CODECS[protocol];
  const call = callOf(url, body);
  const inHeader = codec.modelHeader && headerOf(headers, codec.modelHeader);
  return { model: inHeader ?? modelOf(codec, call), ...codec.readRequest(call.body) };
}

interface RecordedResponse {
  status: number | undefined;
  contentType?: string | null | undefined;
  headers?: HeaderList | undefined;
  body: Uint8Array;
}

/** Never throws. A stream that was cut off keeps the text that arrived, and its usage is unknown. */
export function decodeReply(protocol: Protocol, response: RecordedResponse): WireReply {
  const { status = 0, headers = [] } = response;
  const body = readResponseBody(response.body, response.contentType ?? "");
  if (status >= 400) return { ...emptyReply(), finishReason: "error", error: httpError(status, body) };
  if (body.kind === "unreadable") return { ...emptyReply(), complete: false };

  const codec = CODECS[protocol];
  const values = valuesIn(body);
  const reply = readChoice(codec, body.kind, values);
  const metered = streamedInvokeUsage(values.at(-1));
  reply.complete ||= metered !== null || (body.kind === "stream" && body.closed);
  const failure = values.find(({ error }) => error);
  if (failure) reply.error = errorOf(failure);
  if (reply.error) return { ...reply, complete: true, finishReason: "error" };

  const statedUsd = Number(headerOf(headers, "x-litellm-response-cost")) || undefined;
  const usage = withInvokeHeaders(reply.usage ?? metered, headers);
  reply.usage = reply.complete ? withBilling(usage, { statedUsd }) : null;
  const otherChoices = laterChoices(codec, values).map((choice) => readChoice(codec, body.kind, choice));
  return otherChoices.length > 0 ? { ...reply, otherChoices } : reply;
}

function readChoice(codec: Codec, kind: "document" | "stream", values: Fields[]): WireReply {
  const reply = { ...emptyReply(), complete: kind === "document", streamed: kind === "stream" };
  if (kind === "document") codec.readDocument(fieldsOf(values[0]), reply);
  else codec.readStream(values, reply);
  const calledTools = reply.parts.some((part) => part.type === "tool_call");
  if (calledTools && reply.finishReason === "stop") reply.finishReason = "tool_calls";
  return reply;
}

/** For each choice after the first, the values of a response that would have it as its only choice. */
function laterChoices({ choices: field }: Codec, values: Fields[]): Fields[][] {
  if (field === undefined) return [];
  const byIndex: Fields[][] = [];
  for (const { index, ...choice } of values.flatMap((value) =>
    recordsOf(value[field]).filter(({ index }) => index),
  )) {
    if (typeof index !== "number" || index >= MAX_CHOICES) continue;
    byIndex[index] ??= [];
    byIndex[index].push({ [field]: [choice] });
  }
  return byIndex.filter(Boolean);
}

/** A response that the protocol's clients accept as the answer to `request`, streamed if it asked for that. */
export function frameReply(
  protocol: Protocol,
  request: { url: string; body: unknown },
  reply: ScriptedReply,
): FramedResponse {
  const codec = CODECS[protocol];
  const call = callOf(request.url, request.body);
  const id = newRunId();
  const answer: Answer = {
    id,
    model: modelOf(codec, call) ?? "unknown",
    // `Date.now()` is avoided because the recorder would store it as a clock read by the program.
    createdSeconds: Math.floor(performance.timeOrigin / 1000),
    text: reply.text ?? "",
    reasoning: reply.reasoning ?? "",
    toolCalls: (reply.toolCalls ?? []).map((toolCall, index) => ({
      id: toolCall.id ?? `call_${id}${index}`,
      name: toolCall.name,
      args: toolCall.args ?? {},
    })),
    usage: usageOf(reply.usage ?? {}),
  };
  if (!INVOKE_PATH.test(call.path)) return codec.frame(answer, call);
  if (!isInvokeStream(call.path)) return asInvokeDocument(codec.frame(answer, call), answer.usage);
  return asInvokeStream(codec.frame(answer, { ...call, body: { ...call.body, stream: true } }), answer.usage);
}

export function frameError(protocol: Protocol, status: number, message: string): FramedResponse {
  return jsonResponse(CODECS[protocol].errorBody(status, message), status);
}

interface RawRequest {
  url: string;
  headers?: HeaderList | undefined;
  body: string;
}

/** The request with another model or system prompt. The text of every other value stays as it was. */
export function patchRequest(
  protocol: Protocol,
  request: RawRequest,
  { model, system }: Patches,
): RawRequest {
  const codec = CODECS[protocol];
  const unpatched = model === undefined && system === undefined;
  // A model that writes text could not serve an embedding request.
  if (unpatched || codec === openAiEmbeddings || !isRecord(tryParseJson(request.body))) return request;

  const body = parseRawObject(request.body);
  let { url, headers } = request;
  if (system !== undefined) codec.setSystem?.(body, system);
  if (model !== undefined && codec.modelHeader) {
    headers = headers?.map(([name, value]) => [
      name,
      name.toLowerCase() === codec.modelHeader ? model : value,
    ]);
  } else if (model !== undefined) {
    const path = pathOf(url);
    const inPath = codec.modelInPath?.test(path);
    if (codec.modelInPath && inPath) {
      const name = encodeURIComponent(model.replace(/^models\//, "")).replaceAll("%40", "@");
      url = path.replace(codec.modelInPath, name) + url.slice(path.length);
    }
    if (!inPath || body.has("model")) body.set("model", JSON.stringify(model));
  }
  return { url, headers, body: rawObjectText(body) };
}

export function protocolByPath(method: string, url: string): Protocol | undefined {
  if (method.toUpperCase() !== "POST") return undefined;
  // Fast path: each call is asked about several times, and an agent calls one address again and again.
  if (url !== lastLookup.url) {
    const path = pathOf(url);
    lastLookup = { url, protocol: protocols.find((protocol) => CODECS[protocol].path.test(path)) };
  }
  return lastLookup.protocol;
}

/** Every protocol that a request to this address may be in. */
export function protocolsByPath(url: string): Protocol[] {
  const path = pathOf(url);
  return protocols.filter((protocol) => CODECS[protocol].path.test(path));
}

let lastLookup: { url: string; protocol: Protocol | undefined } = { url: "", protocol: undefined };

/**
 * The URL without its query or trailing slash. `URL` is not used, because a recorded URL may be relative or hold a
 * placeholder.
 */
function pathOf(url: string): string {
  return url.replace(/\/?(?:[?#].*)?$/s, "");
}

function callOf(url: string, body: unknown): Call {
  return { url, path: pathOf(url), body: fieldsOf(body) };
}

function modelOf(codec: Codec, { path, body }: Call): string | null {
  const inPath = codec.modelInPath?.exec(path)?.[0];
  const inBody = stringOf(body.model) || null;
  // The name of an Azure deployment is arbitrary, so a model named in the body takes precedence.
  if (inPath === undefined || (inBody && path.includes("/deployments/"))) return inBody;
  try {
    return decodeURIComponent(inPath);
  } catch {
    return inPath;
  }
}

function httpError(status: number, body: ResponseBody): { name: string; message: string } {
  const fallback = `HTTP ${status}`;
  const stated =
    body.kind === "unreadable" ? { message: body.text.slice(0, ERROR_TEXT_LENGTH) } : valuesIn(body)[0];
  const { name, message } = errorOf(stated, fallback);
  return { name, message: message || fallback };
}
