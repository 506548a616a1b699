import { describe, expect, test } from "vitest";
import {
  decodeRequest,
  frameReply,
  mayBeModelCall,
  patchRequest,
  protocolOf,
  providerOfHost,
} from "../../src/providers/index.ts";
import { isRoutingHeader } from "../../src/redaction/credentials.ts";
import { textOf } from "../../src/tape/messages.ts";
import { ProviderHistory } from "../support/provider-history.js";
import { decodeFramed, STREAMED, WHOLE } from "./support.js";

const messages = [{ role: "user", content: "Hi" }];
const VERTEX = "/v1/projects/p/locations/l/publishers/anthropic/models";
const transcript = (list) => list.map(({ role, parts }) => `${role}: ${textOf(parts)}`);

describe("recognising a model call", () => {
  test.each([
    ["/openai/deployments/my-gpt/chat/completions?api-version=1", { messages }, "openai-chat", "my-gpt"],
    ["/v1/embeddings/", { model: "e", input: ["a"] }, "openai-embeddings", "e"],
    [
      `${VERTEX}/claude@1:streamRawPredict`,
      { anthropic_version: "v", messages },
      "anthropic-messages",
      "claude@1",
    ],
    [
      "/model/us.claude-v1%3A0/invoke",
      { anthropic_version: "v", messages },
      "anthropic-messages",
      "us.claude-v1:0",
    ],
    ["/model/arn%3Aaws%2Fprofile/converse-stream", { messages }, "bedrock-converse", "arn:aws/profile"],
    ...[...WHOLE, ...STREAMED].map(([, protocol, url, body]) => [url, body, protocol, "m"]),
  ])("%s", (url, body, protocol, model) => {
    expect(mayBeModelCall("post", url)).toBe(true);
    expect(protocolOf("POST", url, body)).toBe(protocol);
    expect(decodeRequest(protocol, url, body, [["ai-language-model-id", "m"]]).model).toBe(model);
  });

  test.each([
    ["/v1/messages/count_tokens", { model: "m", messages }],
    [`${VERTEX}/count-tokens:rawPredict`, { anthropic_version: "v", messages }],
    ["/v1/messages/batches", { requests: [] }],
    ["/v1/responses/input_tokens", { model: "m", input: "Hi" }],
    ["/v1beta/models/m:countTokens", { contents: [] }],
    ["/v1/threads/t/messages", { role: "user", content: "Hi" }],
    ["/surveys/7/responses", { answers: [] }],
    ["/api/chat", { messages }],
    ["/search?next=/chat/completions", { model: "m", messages }],
    ["/v1/chat/completions", undefined],
  ])("%s is not one", (url, body) => {
    expect(protocolOf("POST", url, body)).toBeNull();
  });
});

describe("one conversation in each protocol", () => {
  const image = "<blob:0123abcd>";
  const dataUrl = `data:image/png;base64,${image}`;
  const parameters = { type: "object" };
  const tool = { name: "look", description: "Looks", parameters };
  const BODIES = {
    "openai-chat": {
      tools: [{ type: "function", function: tool }],
      messages: [
        { role: "developer", content: "Be brief" },
        { role: "user", content: [{ type: "image_url", image_url: { url: dataUrl } }] },
        {
          role: "assistant",
          content: "On it",
          tool_calls: [{ id: "c", function: { name: "look", arguments: '{"a":1}' } }],
        },
        { role: "tool", tool_call_id: "c", content: "a cat" },
      ],
    },
    "openai-responses": {
      instructions: "Be brief",
      tools: [{ type: "function", ...tool }],
      input: [
        { role: "user", content: [{ type: "input_image", image_url: dataUrl }] },
        { type: "message", role: "assistant", content: [{ type: "output_text", text: "On it" }] },
        { type: "function_call", call_id: "c", name: "look", arguments: '{"a":1}' },
        { type: "function_call_output", call_id: "c", output: "a cat" },
      ],
    },
    "anthropic-messages": {
      system: [{ type: "text", text: "Be brief" }],
      tools: [{ name: "look", description: "Looks", input_schema: parameters }],
      messages: [
        {
          role: "user",
          content: [{ type: "image", source: { type: "base64", media_type: "image/png", data: image } }],
        },
        {
          role: "assistant",
          content: [
            { type: "text", text: "On it" },
            { type: "tool_use", id: "c", name: "look", input: { a: 1 } },
          ],
        },
        {
          role: "user",
          content: [{ type: "tool_result", tool_use_id: "c", content: [{ type: "text", text: "a cat" }] }],
        },
      ],
    },
    gemini: {
      system_instruction: { parts: { text: "Be brief" } },
      tools: [{ functionDeclarations: [tool] }],
      contents: [
        { parts: [{ inline_data: { mime_type: "image/png", data: image } }] },
        {
          role: "model",
          parts: [{ text: "On it" }, { functionCall: { id: "c", name: "look", args: { a: 1 } } }],
        },
        { role: "user", parts: [{ functionResponse: { id: "c", name: "look", response: "a cat" } }] },
      ],
    },
    "ai-gateway": {
      tools: [{ type: "function", name: "look", description: "Looks", inputSchema: parameters }],
      prompt: [
        { role: "system", content: "Be brief" },
        {
          role: "user",
          content: [{ type: "file", mediaType: "image/png", data: { type: "data", data: image } }],
        },
        {
          role: "assistant",
          content: [
            { type: "text", text: "On it" },
            { type: "tool-call", toolCallId: "c", toolName: "look", input: { a: 1 } },
          ],
        },
        {
          role: "tool",
          content: [{ type: "tool-result", toolCallId: "c", output: { type: "text", value: "a cat" } }],
        },
      ],
    },
    "bedrock-converse": {
      system: [{ text: "Be brief" }, { cachePoint: {} }],
      toolConfig: {
        tools: [{ toolSpec: { name: "look", description: "Looks", inputSchema: { json: parameters } } }],
      },
      messages: [
        { role: "user", content: [{ image: { format: "png", source: { bytes: image } } }] },
        {
          role: "assistant",
          content: [{ text: "On it" }, { toolUse: { toolUseId: "c", name: "look", input: { a: 1 } } }],
        },
        { role: "user", content: [{ toolResult: { toolUseId: "c", content: [{ text: "a cat" }] } }] },
      ],
    },
  };

  test.each(Object.entries(BODIES))("%s reads the same", (protocol, body) => {
    const request = decodeRequest(protocol, "/", { ...body, seed: 7 });
    expect(request.settings).toEqual({ seed: 7 });
    expect(request.tools).toEqual([tool]);
    expect(request.messages).toMatchObject([
      { role: "system", parts: [{ type: "text", text: "Be brief" }] },
      { role: "user", parts: [{ type: "media", mediaType: "image/png", url: dataUrl }] },
      {
        role: "assistant",
        parts: [{ text: "On it" }, { type: "tool_call", id: "c", name: "look", args: { a: 1 } }],
      },
      { role: "tool", parts: [{ type: "tool_result", id: "c", result: "a cat" }] },
    ]);
  });

  test.each(Object.entries(BODIES))(
    "%s gives identical objects for what did not change",
    (protocol, body) => {
      const list = ["messages", "input", "contents", "prompt"].find((key) => key in body);
      const first = decodeRequest(protocol, "/", body);
      const second = decodeRequest(protocol, "/", {
        ...body,
        [list]: [...body[list], { role: "user", content: "More" }],
      });
      expect(second.messages.map((message) => first.messages.indexOf(message))).toEqual([0, 1, 2, 3, -1]);
      expect(second.tools).toBe(first.tools);
    },
  );
});

describe("history that the provider holds", () => {
  function conversation(protocol) {
    const history = new ProviderHistory();
    return (body, text) => {
      const entry = history.begin(decodeRequest(protocol, "/", body));
      const reply = decodeFramed(protocol, frameReply(protocol, { url: "/", body }, { text }));
      entry.end(reply);
      return { reply, context: entry.context };
    };
  }

  test("previous_response_id brings the turns, but not the instructions, and may branch", () => {
    const call = conversation("openai-responses");
    const { id } = call({ instructions: "Old", input: "1" }, "one").reply;
    const left = call({ instructions: "New", input: "2", previous_response_id: id }, "two");
    const right = call({ input: "3", previous_response_id: id }, "three");
    expect(transcript(left.context().messages)).toEqual([
      "system: New",
      "user: 1",
      "assistant: one",
      "user: 2",
    ]);
    expect(transcript(right.context().messages)).toEqual(["user: 1", "assistant: one", "user: 3"]);
  });

  test("a stored conversation grows, and an earlier call's context does not", () => {
    const call = conversation("openai-responses");
    const first = call({ input: "1", conversation: "conv" }, "one");
    const second = call({ input: "2", conversation: { id: "conv" } }, "two");
    expect(transcript(second.context().messages)).toEqual(["user: 1", "assistant: one", "user: 2"]);
    expect(transcript(first.context().messages)).toEqual(["user: 1"]);
  });

  test("an item reference is the item", () => {
    const call = conversation("openai-responses");
    const [id] = call({ input: messages }, "one").reply.items.keys();
    const { context } = call({ input: [...messages, { type: "item_reference", id }] }, "two");
    expect(transcript(context().messages)).toEqual(["user: Hi", "assistant: one"]);
  });

  test("a thread of 5,000 turns keeps its system prompt and tools", () => {
    const call = conversation("anthropic-messages");
    let last = call(
      { system: "Be brief", tools: [{ name: "look" }], messages, thread: { type: "create" } },
      "0",
    );
    for (let turn = 1; turn <= 5000; turn++) {
      last = call(
        { messages, thread: { type: "continue", previous_message_id: last.reply.id } },
        String(turn),
      );
    }
    const context = last.context();
    expect(context).toMatchObject({ tools: [{ name: "look" }], partial: false });
    expect(context.messages).toHaveLength(10_002);
    expect(transcript([context.messages[0], context.messages.at(-2)])).toEqual([
      "system: Be brief",
      "assistant: 4999",
    ]);
  });

  test("continuing from a reply outside the run is marked", () => {
    const call = conversation("openai-responses");
    expect(call({ input: "2", previous_response_id: "elsewhere" }, "two").context().partial).toBe(true);
  });
});

describe("patching a request", () => {
  test.each([...WHOLE, ...STREAMED])(
    "%s takes a model and a system prompt",
    (_label, protocol, url, body) => {
      const headers = [["ai-language-model-id", "m"]];
      const once = patchRequest(protocol, { url, headers, body: JSON.stringify(body) }, { system: "First" });
      const twice = patchRequest(protocol, once, { model: "vendor.big:1", system: 'Say "$&"' });
      const request = decodeRequest(protocol, twice.url, JSON.parse(twice.body), twice.headers);
      expect(protocolOf("POST", twice.url, JSON.parse(twice.body))).toBe(protocol);
      expect(request.model).toBe("vendor.big:1");
      expect(transcript(request.messages)).toEqual(['system: Say "$&"', "user: Hi"]);
      expect(twice.url.split("?")[1]).toBe(url.split("?")[1]);
    },
  );

  test("every other value keeps its exact text", () => {
    const rest = '"seed":18446744073709551615,"messages":[ {"signature":"a\\/b\\u003d\\\\","9":1.0,"1":[]} ]';
    const request = { url: "/v1/messages", body: `{"model":"a",${rest}}` };
    expect(patchRequest("anthropic-messages", request, { model: "b" }).body).toBe(`{"model":"b",${rest}}`);
  });

  test("a system prompt sent as the first Responses item is replaced", () => {
    const body = JSON.stringify({ input: [{ role: "developer", content: "Old" }, ...messages] });
    const patched = patchRequest("openai-responses", { url: "/v1/responses", body }, { system: "New" });
    expect(JSON.parse(patched.body)).toEqual({ input: messages, instructions: "New" });
  });

  test("embeddings are left alone", () => {
    const request = { url: "/v1/embeddings", body: '{"model":"e","input":"a"}' };
    expect(patchRequest("openai-embeddings", request, { model: "chat", system: "x" })).toEqual(request);
  });
});

test("the type of a WebSocket message is not a setting", () => {
  const body = { type: "response.create", model: "m", input: "Hi", temperature: 0 };
  const { settings } = decodeRequest("openai-responses", "wss://api.openai.com/v1/responses", body);
  expect(settings).toEqual({ temperature: 0 });
});

test("a model header is patched in any letter case", () => {
  const request = { url: "/language-model", headers: [["AI-Language-Model-Id", "a"]], body: '{"prompt":[]}' };
  const { url, headers } = patchRequest("ai-gateway", request, { model: "b" });
  expect(decodeRequest("ai-gateway", url, {}, headers).model).toBe("b");
  expect(isRoutingHeader(headers[0][0].toLowerCase())).toBe(true);
});

test.each([
  ["https://api.openai.com/v1/responses", "openai"],
  ["wss://eu.API.openai.com:443/v1/responses", "openai"],
  ["https://user:<secret:KEY>@api.anthropic.com/v1/messages", "anthropic"],
  ["https://team.openai.azure.com/openai/v1/responses", "azure"],
  ["https://us-east5-aiplatform.googleapis.com/v1", "google"],
  ["https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse", "aws"],
  ["https://s3.eu-west-1.amazonaws.com/bucket", undefined],
  ["https://api.openai.com.example.org/v1", undefined],
  ["https://notopenrouter.ai/v1", undefined],
  ["https://example.org/api.openai.com", undefined],
  ["http://127.0.0.1:11434/api/chat", undefined],
  ["/v1/responses", undefined],
])("the provider of %s is %s", (url, provider) => {
  expect(providerOfHost(url)).toBe(provider);
});
