import { newRunId } from "../base/ids.ts";
import { isRecord, tryParseJson } from "../base/json.ts";
import { parseRawObject, rawObjectText } from "../base/json-text.ts";
import { type HeaderList, headerOf, type Patches } from "../tape/events.ts";
import { emptyReply, errorOf, fieldsOf, stringOf, usageOf } from "./fields.ts";
import { jsonResponse } from "./frames.ts";
import { aiGateway } from "./protocols/ai-gateway.ts";
import { anthropicMessages } from "./protocols/anthropic-messages.ts";
import { bedrockConverse } from "./protocols/bedrock-converse.ts";
import { gemini } from "./protocols/gemini.ts";
import { ollamaChat } from "./protocols/ollama-chat.ts";
import { openAiChat } from "./protocols/openai-chat.ts";
import { openAiEmbeddings } from "./protocols/openai-embeddings.ts";
import { openAiResponses } from "./protocols/openai-responses.ts";
import { type ResponseBody, readResponseBody } from "./response-body.ts";
import type {
  Answer,
  Call,
  Codec,
  FramedResponse,
  Protocol,
  ScriptedReply,
  WireReply,
  WireRequest,
} from "./types.ts";

export { providerOfHost } from "./hosts.ts";
export type { FramedResponse, Protocol, ScriptedReply, WireReply, WireRequest } from "./types.ts";

const CODECS: Record<Protocol, Codec> = {
  "openai-chat": openAiChat,
  "openai-responses": openAiResponses,
  "openai-embeddings": openAiEmbeddings,
  "anthropic-messages": anthropicMessages,
  gemini,
  "bedrock-converse": bedrockConverse,
  "ollama-chat": ollamaChat,
  "ai-gateway": aiGateway,
};
const PROTOCOLS = Object.keys(CODECS) as Protocol[];
const ERROR_TEXT_LENGTH = 500;

/** The request headers that name a model, in lower case. The AI Gateway uses `ai-model-id` for other than chat. */
export const modelHeaders: readonly string[] = [
  ...Object.values(CODECS).flatMap(({ modelHeader }) => modelHeader ?? []),
  "ai-model-id",
];

/** Checks only the method and path, so that callers can skip parsing the bodies of other requests. */
export function mayBeModelCall(method: string, url: string): boolean {
  return protocolByPath(method, url) !== undefined;
}

/** The protocol of a model call, from its path and parsed JSON body, whatever the host. */
export function protocolOf(method: string, url: string, body: unknown): Protocol | null {
  const protocol = protocolByPath(method, url);
  return protocol && isRecord(body) && CODECS[protocol].accepts(callOf(url, body)) ? protocol : null;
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

/** Never throws. A stream that was cut off keeps the text that arrived, and its usage is unknown. */
export function decodeReply(
  protocol: Protocol,
  response: { status: number | undefined; contentType?: string | null | undefined; body: Uint8Array },
): WireReply {
  const body = readResponseBody(response.body, response.contentType ?? "");
  const reply = { ...emptyReply(), complete: body.kind === "document" };
  const status = response.status ?? 0;
  if (status >= 400)
    return { ...reply, complete: true, finishReason: "error", error: httpError(status, body) };
  if (body.kind === "unreadable") return reply;

  if (body.kind === "document") {
    CODECS[protocol].readDocument(body.document, reply);
  } else {
    reply.streamed = true;
    CODECS[protocol].readStream(body.events, reply);
    reply.complete ||= body.closed;
  }
  const failure = valuesIn(body).find(({ error }) => error);
  if (failure) reply.error = errorOf(failure);
  if (reply.error) return { ...reply, complete: true, finishReason: "error" };

  if (!reply.complete) reply.usage = null;
  const calledTools = reply.parts.some((part) => part.type === "tool_call");
  if (calledTools && reply.finishReason === "stop") reply.finishReason = "tool_calls";
  return reply;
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
  return codec.frame(answer, call);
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
  // A protocol without a system prompt is not a conversation, and a chat model could not serve it.
  if (unpatched || !codec.setSystem || !isRecord(tryParseJson(request.body))) return request;

  const body = parseRawObject(request.body);
  let { url, headers } = request;
  if (system !== undefined) codec.setSystem(body, system);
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
    lastLookup = { url, protocol: PROTOCOLS.find((protocol) => CODECS[protocol].path.test(path)) };
  }
  return lastLookup.protocol;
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

function valuesIn(body: Exclude<ResponseBody, { kind: "unreadable" }>) {
  return body.kind === "document" ? [body.document] : body.events;
}

function httpError(status: number, body: ResponseBody): { name: string; message: string } {
  const fallback = `HTTP ${status}`;
  const stated =
    body.kind === "unreadable" ? { message: body.text.slice(0, ERROR_TEXT_LENGTH) } : valuesIn(body)[0];
  const { name, message } = errorOf(stated, fallback);
  return { name, message: message || fallback };
}
