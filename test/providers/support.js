import { createRequire } from "node:module";
import { join } from "node:path";
import { decodeReply } from "../../src/providers/index.ts";
import { ROOT } from "../support/project.js";

export const sdk = createRequire(join(ROOT, "test/sdks/package.json"));

const HOST = "http://127.0.0.1:1";
const messages = [{ role: "user", content: "Hi" }];
const contents = [{ role: "user", parts: [{ text: "Hi" }] }];
const blocks = [{ role: "user", content: [{ text: "Hi" }] }];
const prompt = [{ role: "user", content: [{ type: "text", text: "Hi" }] }];
const withUsage = { stream: true, stream_options: { include_usage: true } };

/** Every way to ask for a reply: `[label, protocol, url, body]`. */
export const WHOLE = [
  ["OpenAI chat", "openai-chat", `${HOST}/v1/chat/completions`, { model: "m", messages }],
  ["Responses", "openai-responses", `${HOST}/v1/responses`, { model: "m", input: "Hi" }],
  ["Anthropic", "anthropic-messages", `${HOST}/v1/messages`, { model: "m", messages }],
  ["Gemini", "gemini", `${HOST}/v1beta/models/m:generateContent`, { contents }],
  ["Bedrock", "bedrock-converse", `${HOST}/model/m/converse`, { messages: blocks }],
  ["Ollama", "ollama-chat", `${HOST}/api/chat`, { model: "m", messages, stream: false }],
  ["AI Gateway", "ai-gateway", `${HOST}/v4/ai/language-model`, { prompt }],
  ["Interactions", "gemini-interactions", `${HOST}/v1beta/interactions`, { model: "m", input: "Hi" }],
  ["Cohere", "cohere-chat", `${HOST}/v2/chat`, { model: "m", messages }],
  ["Nova on Bedrock", "bedrock-converse", `${HOST}/model/m/invoke`, { messages: blocks }],
  ["OpenAI chat on Bedrock", "openai-chat", `${HOST}/model/m/invoke`, { messages }],
];

export const STREAMED = [
  [
    "OpenAI chat stream",
    "openai-chat",
    `${HOST}/v1/chat/completions`,
    { model: "m", messages, ...withUsage },
  ],
  ["Responses stream", "openai-responses", `${HOST}/v1/responses`, { model: "m", input: "Hi", stream: true }],
  [
    "Responses over a WebSocket",
    "openai-responses",
    "ws://127.0.0.1:1/v1/responses",
    { type: "response.create", model: "m", input: "Hi" },
  ],
  ["Anthropic stream", "anthropic-messages", `${HOST}/v1/messages`, { model: "m", messages, stream: true }],
  [
    "Anthropic stream on Bedrock",
    "anthropic-messages",
    `${HOST}/model/m/invoke-with-response-stream`,
    { anthropic_version: "bedrock-2023-05-31", messages },
  ],
  ["Gemini events", "gemini", `${HOST}/v1beta/models/m:streamGenerateContent?alt=sse`, { contents }],
  ["Gemini array", "gemini", `${HOST}/v1beta/models/m:streamGenerateContent`, { contents }],
  ["Bedrock stream", "bedrock-converse", `${HOST}/model/m/converse-stream`, { messages: blocks }],
  ["Ollama stream", "ollama-chat", `${HOST}/api/chat`, { model: "m", messages }],
  ["AI Gateway stream", "ai-gateway", `${HOST}/v1/ai/language-model`, { prompt, includeRawChunks: false }],
  [
    "Interactions stream",
    "gemini-interactions",
    `${HOST}/v1beta/interactions`,
    { model: "m", input: "Hi", stream: true },
  ],
  ["Cohere stream", "cohere-chat", `${HOST}/v2/chat`, { model: "m", messages, stream: true }],
  ["Nova stream", "bedrock-converse", `${HOST}/model/m/invoke-with-response-stream`, { messages: blocks }],
  [
    "OpenAI chat stream on Bedrock",
    "openai-chat",
    `${HOST}/model/m/invoke-with-response-stream`,
    { messages },
  ],
];

/** The ways to ask that have no reasoning and no call ids. Each is listed whole, and then streamed. */
export const PLAIN = [
  ["Completions", "text-completions", "/v1/completions", { model: "m", prompt: "Hi" }],
  ["Cohere v1", "cohere-chat-v1", "/v1/chat", { model: "command-r", message: "Hi" }],
  ["Command R on Bedrock", "cohere-chat-v1", "/model/cohere.command-r-v1:0/invoke", { message: "Hi" }],
  ["Titan", "text-completions", "/model/amazon.titan-text-lite-v1/invoke", { inputText: "Hi" }],
  ...[
    "meta.llama3-8b-instruct-v1:0",
    "mistral.mistral-7b-instruct-v0:2",
    "us.deepseek.r1-v1:0",
    "anthropic.claude-v2",
    "cohere.command-text-v14",
  ].map((model) => [model, "text-completions", `/model/${model}/invoke`, { prompt: "Hi" }]),
].flatMap(([label, protocol, path, body]) => [
  [label, protocol, HOST + path, body],
  path.endsWith("/invoke")
    ? [`${label} stream`, protocol, `${HOST}${path}-with-response-stream`, body]
    : [`${label} stream`, protocol, HOST + path, { ...body, stream: true }],
]);

export const TWO_CALLS = [
  { id: "call_a", name: "weather", args: { city: "Zürich" } },
  { id: "call_b", name: "weather", args: { city: "東京" } },
];

export function decodeFramed(protocol, { status, headers, chunks }) {
  return decodeReply(protocol, { status, contentType: headers[0][1], headers, body: Buffer.concat(chunks) });
}

export function decodeJson(protocol, document, status = 200) {
  return decodeReply(protocol, { status, body: Buffer.from(JSON.stringify(document)) });
}

export function decodeEvents(protocol, events) {
  const text = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
  return decodeReply(protocol, { status: 200, body: Buffer.from(text) });
}
