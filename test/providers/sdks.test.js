import { describe, expect, test } from "vitest";
import { frameReply } from "../../src/providers/index.ts";
import { InjectedReplies } from "../../src/providers/injected.ts";
import { textOf, toolCallsOf } from "../../src/tape/messages.ts";
import { serveModel } from "../support/model.js";
import { sdk, TWO_CALLS } from "./support.js";

const { OpenAI } = sdk("openai");
const { Anthropic } = sdk("@anthropic-ai/sdk");
const { GoogleGenAI } = sdk("@google/genai");
const { Ollama } = sdk("ollama");
const ai = sdk("ai");

const TEXT = "Checking both 🌦 cities.";
const USAGE = { inputTokens: 30, outputTokens: 7 };
const messages = [{ role: "user", content: "Weather?" }];
const schema = { type: "object", properties: { city: { type: "string" } } };

const openAi = (url, options) =>
  new OpenAI({ baseURL: `${url}/v1`, apiKey: "key", maxRetries: 0, ...options });
const anthropic = (url) => new Anthropic({ baseURL: url, apiKey: "key", maxRetries: 0 });
const google = (url) =>
  new GoogleGenAI({ apiKey: "key", httpOptions: { baseUrl: url, retryOptions: { attempts: 1 } } });
const aiOpenAi = (url, options) =>
  sdk("@ai-sdk/openai").createOpenAI({ baseURL: `${url}/v1`, apiKey: "key", ...options });

async function collect(stream) {
  const items = [];
  for await (const item of await stream) items.push(item);
  return items;
}

function fromChat({ choices: [{ message }], usage }) {
  const calls = message.tool_calls.map(({ id, function: f }) => ({
    id,
    name: f.name,
    args: JSON.parse(f.arguments),
  }));
  return [message.content, calls, usage.prompt_tokens];
}

function fromResponse({ output, usage }) {
  const calls = output.filter(({ type }) => type === "function_call");
  const text = output.find(({ type }) => type === "message").content[0].text;
  return [
    text,
    calls.map((call) => ({ id: call.call_id, name: call.name, args: JSON.parse(call.arguments) })),
    usage.input_tokens,
  ];
}

function fromAnthropic({ content, usage }) {
  const calls = content
    .filter(({ type }) => type === "tool_use")
    .map(({ id, name, input }) => ({ id, name, args: input }));
  return [content.find(({ type }) => type === "text").text, calls, usage.input_tokens];
}

function fromGemini(chunks) {
  const parts = chunks
    .flatMap(({ candidates }) => candidates[0].content.parts)
    .filter(({ thought }) => !thought);
  const last = chunks.at(-1);
  return [parts.map(({ text }) => text).join(""), last.functionCalls, last.usageMetadata.promptTokenCount];
}

function fromOllama(lines) {
  const calls = lines.flatMap(({ message }) => message.tool_calls ?? []);
  const text = lines.map(({ message }) => message.content).join("");
  return [
    text,
    calls.map(({ id, function: f }) => ({ id, name: f.name, args: f.arguments })),
    lines.at(-1).prompt_eval_count,
  ];
}

function fromInteraction({ steps, output_text, usage }) {
  const calls = steps.filter(({ type }) => type === "function_call");
  const text = output_text || steps.find(({ type }) => type === "model_output").content[0].text;
  return [text, calls.map(({ id, name, arguments: args }) => ({ id, name, args })), usage.total_input_tokens];
}

async function withAiSdk(generate, model, ai = sdk("ai")) {
  let failure;
  const onError = ({ error }) => {
    failure = error;
  };
  const tools = { weather: ai.tool({ inputSchema: ai.jsonSchema(schema) }) };
  const result = await ai[generate]({ model, messages, tools, maxRetries: 0, maxOutputTokens: 99, onError });
  await result.consumeStream?.();
  if (failure) throw failure;
  const calls = (await result.toolCalls).map((call) => ({
    id: call.toolCallId,
    name: call.toolName,
    args: call.input,
  }));
  return [await result.text, calls, (await result.usage).inputTokens];
}

const AI_SDK_MODELS = {
  "OpenAI chat": (url) => aiOpenAi(url).chat("m"),
  "OpenAI Responses": (url) => aiOpenAi(url).responses("m"),
  Anthropic: (url) => sdk("@ai-sdk/anthropic").createAnthropic({ baseURL: `${url}/v1`, apiKey: "key" })("m"),
  Bedrock: (url) =>
    sdk("@ai-sdk/amazon-bedrock").createAmazonBedrock({ baseURL: url, apiKey: "key", region: "local" })("m"),
};

const GATEWAY_PATHS = { ai: "/v4/ai", "ai-5": "/v1/ai" };

const chat = { model: "m", messages };
const CLIENTS = [
  ["openai chat", (url) => openAi(url).chat.completions.create(chat).then(fromChat)],
  [
    "openai chat stream",
    (url) =>
      openAi(url)
        .chat.completions.stream({ ...chat, stream_options: { include_usage: true } })
        .finalChatCompletion()
        .then(fromChat),
  ],
  ["openai responses", (url) => openAi(url).responses.create({ model: "m", input: "Hi" }).then(fromResponse)],
  [
    "openai responses stream",
    (url) => openAi(url).responses.stream({ model: "m", input: "Hi" }).finalResponse().then(fromResponse),
  ],
  [
    "anthropic",
    (url) =>
      anthropic(url)
        .messages.create({ ...chat, max_tokens: 9 })
        .then(fromAnthropic),
  ],
  [
    "anthropic stream",
    (url) =>
      anthropic(url)
        .messages.stream({ ...chat, max_tokens: 9 })
        .finalMessage()
        .then(fromAnthropic),
  ],
  [
    "google",
    async (url) => fromGemini([await google(url).models.generateContent({ model: "m", contents: "Hi" })]),
  ],
  [
    "google stream",
    (url) =>
      collect(google(url).models.generateContentStream({ model: "m", contents: "Hi" })).then(fromGemini),
  ],
  [
    "google interactions",
    (url) =>
      google(url).interactions.create({ model: "m", input: "Hi" }, { maxRetries: 0 }).then(fromInteraction),
  ],
  ["ollama", async (host) => fromOllama([await new Ollama({ host }).chat({ ...chat })])],
  ["ollama stream", (host) => collect(new Ollama({ host }).chat({ ...chat, stream: true })).then(fromOllama)],
  ...Object.entries(AI_SDK_MODELS).flatMap(([name, modelAt]) =>
    ["generateText", "streamText"].map((generate) => [
      `${generate} on ${name}`,
      (url) => withAiSdk(generate, modelAt(url)),
    ]),
  ),
  ...Object.entries(GATEWAY_PATHS).flatMap(([name, path]) =>
    ["generateText", "streamText"].map((generate) => [
      `${generate} of ${name} on the AI Gateway`,
      (url) =>
        withAiSdk(
          generate,
          sdk(name).createGateway({ baseURL: url + path, apiKey: "key" })("a/m"),
          sdk(name),
        ),
    ]),
  ),
];

describe.each(CLIENTS)("%s", (_name, call) => {
  test("accepts a framed reply", async () => {
    const { url } = await serveModel(() => ({
      text: TEXT,
      reasoning: "Hm.",
      toolCalls: TWO_CALLS,
      usage: USAGE,
    }));
    expect(await call(url)).toEqual([TEXT, TWO_CALLS, 30]);
  });

  test("throws a framed error", async () => {
    const { url } = await serveModel(() => ({ status: 429, message: "Slow down" }));
    await expect(call(url)).rejects.toThrow("Slow down");
  });
});

test("openai accepts framed embeddings", async () => {
  const { url } = await serveModel(() => "[0.5, -1]");
  const { data } = await openAi(url).embeddings.create({ model: "e", input: ["a", "b"] });
  expect(data.map(({ embedding }) => [...embedding])).toEqual([
    [0.5, -1],
    [0.5, -1],
  ]);
});

const askThenAnswer = ({ turn }) => (turn === 0 ? { toolCalls: [TWO_CALLS[0]] } : "Sunny");

test("the thread of Anthropic's tool runner is rebuilt", async () => {
  const { url, requests } = await serveModel(askThenAnswer);
  const weather = { name: "weather", input_schema: schema, parse: (input) => input, run: () => "21°C" };
  await anthropic(url).beta.messages.toolRunner({
    ...chat,
    max_tokens: 9,
    system: "Be brief",
    tools: [weather],
  });
  expect(requests[1].raw.thread.type).toBe("continue");
  expect(requests[1].messages.map(({ role }) => role)).toEqual(["system", "user", "assistant", "tool"]);
  expect(requests[1].tools).toMatchObject([{ name: "weather" }]);
});

describe("after an injected Responses reply, the provider sees all of it", () => {
  /** A fetch that answers call number `at` itself, as a fork does. */
  function forkingFetch(at, reply, protocol = "openai-responses") {
    const injected = new InjectedReplies();
    let calls = 0;
    return (url, init) => {
      if (calls++ !== at) return fetch(url, { ...init, body: injected.inline(protocol, init.body) });
      const { headers, chunks } = frameReply(
        protocol,
        { url: String(url), body: JSON.parse(init.body) },
        reply,
      );
      injected.add(protocol, init.body, Buffer.concat(chunks));
      return Promise.resolve(new Response(Buffer.concat(chunks), { headers }));
    };
  }

  test("when the client continues by previous_response_id", async () => {
    const { url, requests } = await serveModel(() => "real");
    const { responses } = openAi(url, { fetch: forkingFetch(1, { text: "made up", reasoning: "Hm." }) });
    let previous_response_id;
    for (const input of ["1", "2", "3"]) {
      previous_response_id = (await responses.create({ model: "m", input, previous_response_id })).id;
    }
    expect(requests[1].messages.map(({ parts }) => textOf(parts))).toEqual([
      "1",
      "real",
      "2",
      "made up",
      "3",
    ]);
  });

  test("when the client continues an interaction", async () => {
    const { url, requests } = await serveModel(() => "real");
    const send = forkingFetch(1, { text: "made up", reasoning: "Hm." }, "gemini-interactions");
    let previous_interaction_id;
    for (const input of ["1", "2", [{ type: "text", text: "3" }]]) {
      const body = JSON.stringify({ model: "m", input, previous_interaction_id });
      const response = await send(`${url}/v1beta/interactions`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
      });
      previous_interaction_id = (await response.json()).id;
    }
    expect(requests[1].messages.map(({ parts }) => textOf(parts))).toEqual([
      "1",
      "real",
      "2",
      "made up",
      "3",
    ]);
  });

  test("when the client refers to its items", async () => {
    const { url, requests } = await serveModel(askThenAnswer);
    const model = aiOpenAi(url, { fetch: forkingFetch(0, { text: "made up", toolCalls: [TWO_CALLS[1]] }) })(
      "m",
    );
    const tools = { weather: ai.tool({ inputSchema: ai.jsonSchema(schema), execute: () => "21°C" }) };
    await ai.streamText({ model, messages, tools, stopWhen: ai.stepCountIs(2) }).consumeStream();
    const { parts } = requests[0].messages[1];
    expect([textOf(parts), toolCallsOf(parts)]).toEqual(["made up", [TWO_CALLS[1]]]);
    expect(requests[0].body).not.toMatch(/"(?:msg|fc)_/);
  });
});
