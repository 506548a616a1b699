import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { decodeRequest } from "../../src/providers/index.ts";
import { ROOT } from "../support/project.js";
import { decodeJson } from "./support.js";

/**
 * Every kind of item that the SDKs' type definitions let a reply hold, under the type of part that it is read as.
 * An upgrade that adds one fails here until it is placed. A `tool_call` is for the client to run.
 */

function definitions(path) {
  return readFileSync(join(ROOT, "test/sdks/node_modules", path), "utf8").replace(/\/\*\*.*?\*\//gs, "");
}

function membersOf(source, union) {
  return new RegExp(`^(?:export|declare) type ${union} = ([^;]+);`, "m").exec(source)[1].split(" | ");
}

/** The text between the braces of an interface or object type. `A.B` is the interface B in the namespace A. */
function bodyOf(source, name) {
  const [own, space] = name.split(".").reverse();
  const scope = space ? source.slice(source.indexOf(`namespace ${space} {`)) : source;
  const [, indent, parent, body] = new RegExp(
    `^( *)(?:export )?(?:declare )?(?:interface|type) ${own} (?:extends (\\w+) |= )?\\{(.*?)^\\1\\}`,
    "ms",
  ).exec(scope);
  const fields = body.split("\n").filter((line) => new RegExp(`^${indent} {4}\\w`).test(line));
  return fields.join("\n") + (parent ? bodyOf(source, parent) : "");
}

function typesOf(path, union) {
  const source = definitions(path);
  return membersOf(source, union).map((name) => /^ *type: ['"](\w+)/m.exec(bodyOf(source, name))[1]);
}

const text = [{ type: "text", text: "a" }];

const SDKS = {
  "OpenAI Responses": {
    listed: () => [
      ...typesOf("openai/resources/responses/responses.d.ts", "ResponseOutputItem"),
      ...typesOf("openai/resources/beta/responses/responses.d.ts", "BetaResponseOutputItem"),
    ],
    decode: (type) =>
      decodeJson("openai-responses", {
        output: [{ type, content: text, result: "AAAA", execution: "client" }],
      }),
    placed: {
      text: "message",
      reasoning: "reasoning",
      media: "image_generation_call",
      tool_call: `function_call custom_tool_call computer_call local_shell_call shell_call apply_patch_call
        tool_search_call video_metadata_call video_read_call`,
      other: `web_search_call file_search_call code_interpreter_call clock_call clock_call_output program program_output
        mcp_call mcp_list_tools mcp_approval_request mcp_approval_response multi_agent_call multi_agent_call_output
        agent_message additional_tools compaction reasoning_deadline current_time_reminder function_call_output
        custom_tool_call_output computer_call_output local_shell_call_output shell_call_output apply_patch_call_output
        tool_search_output video_metadata_call_output video_read_call_output`,
    },
  },
  "OpenAI chat": {
    listed: () =>
      typesOf("openai/resources/chat/completions/completions.d.ts", "ChatCompletionMessageToolCall"),
    decode: (type) =>
      decodeJson("openai-chat", { choices: [{ message: { tool_calls: [{ type, [type]: {} }] } }] }),
    placed: { tool_call: "function custom" },
  },
  Anthropic: {
    listed: () => [
      ...typesOf("@anthropic-ai/sdk/resources/messages/messages.d.ts", "ContentBlock"),
      ...typesOf("@anthropic-ai/sdk/resources/beta/messages/messages.d.ts", "BetaContentBlock"),
    ],
    decode: (type) => decodeJson("anthropic-messages", { content: [{ type, text: "a", thinking: "a" }] }),
    placed: {
      text: "text",
      reasoning: "thinking redacted_thinking",
      tool_call: "tool_use",
      other: `server_tool_use web_search_tool_result web_fetch_tool_result advisor_tool_result code_execution_tool_result
        bash_code_execution_tool_result text_editor_code_execution_tool_result tool_search_tool_result mcp_tool_use
        mcp_tool_result mcp_tool_listing container_upload compaction fallback`,
    },
  },
  Gemini: {
    listed: () => bodyOf(definitions("@google/genai/dist/genai.d.ts"), "Part").match(/\w+(?=\??:)/g),
    decode(field) {
      const part = { text: { text: "a" }, thought: { text: "a", thought: true } }[field] ?? {
        [field]: { name: "a" },
      };
      return decodeJson("gemini", { candidates: [{ content: { parts: [part] } }] });
    },
    placed: {
      text: "text",
      reasoning: "thought thoughtSignature",
      media: "inlineData fileData",
      tool_call: "functionCall",
      tool_result: "functionResponse",
      other: `toolCall toolResponse executableCode codeExecutionResult audioTranscription mediaResolution mediaProcessing
        videoMetadata partMetadata speechMetadata documentMetadata spreadsheetMetadata audioMetadata`,
    },
  },
  "Gemini Interactions": {
    listed: () => typesOf("@google/genai/dist/genai.d.ts", "Step"),
    decode: (type) => decodeJson("gemini-interactions", { steps: [{ type, content: text, summary: text }] }),
    placed: {
      text: "model_output",
      reasoning: "thought",
      tool_call: "function_call",
      nothing: "user_input function_result",
      other:
        "code_execution file_search google_maps google_search mcp_server_tool processing retrieval tool_search url_context".replace(
          /\w+/g,
          "$&_call $&_result",
        ),
    },
  },
  Bedrock: {
    listed: () =>
      membersOf(
        definitions("@aws-sdk/client-bedrock-runtime/dist-types/models/models_0.d.ts"),
        "ContentBlock",
      )
        .filter((name) => !name.includes("$Unknown"))
        .map((name) => name.replace(/^\w+\.(.)(\w+)Member$/, (_, first, rest) => first.toLowerCase() + rest)),
    decode(type) {
      const value = { content: text, reasoningText: text[0], source: { bytes: "AAAA" } };
      const content = [{ [type]: type === "text" ? "a" : value }];
      return decodeJson("bedrock-converse", { output: { message: { content } } });
    },
    placed: {
      text: "text citationsContent",
      reasoning: "reasoningContent",
      media: "image audio video document",
      tool_call: "toolUse",
      tool_result: "toolResult",
      nothing: "cachePoint",
      other: "guardContent searchResult toolAddition toolRemoval",
    },
  },
};

test.each(Object.entries(SDKS))("every item of %s is read as the part that it is placed under", (_, sdk) => {
  const placed = Object.entries(sdk.placed).flatMap(([part, types]) =>
    types.split(/\s+/).map((type) => [type, part]),
  );
  const read = sdk.listed().map((type) => [type, sdk.decode(type).parts[0]?.type ?? "nothing"]);
  expect(Object.fromEntries(read)).toEqual(Object.fromEntries(placed));
});

test("every kind of iteration in Anthropic's usage is one that is priced", () => {
  const source = definitions("@anthropic-ai/sdk/resources/beta/messages/messages.d.ts").replaceAll(
    /Array<(.*)>;/g,
    "$1;",
  );
  const types = membersOf(source, "BetaIterationsUsage").map(
    (name) => /type: '(\w+)/.exec(bodyOf(source, name))[1],
  );
  expect(types.sort()).toEqual(["advisor_message", "compaction", "fallback_message", "message"]);
});

describe("a Responses tool that either side can run", () => {
  const partsOf = (...input) =>
    decodeRequest("openai-responses", "/v1/responses", { input }).messages.flatMap(({ parts }) => parts);

  test("is a call and its result where the client runs it", () => {
    const call = { type: "tool_search_call", call_id: "a", execution: "client", arguments: { query: "q" } };
    const video = { type: "video_read_call", id: "v", call_id: "b", execution: "client", file_id: "f" };
    expect(
      partsOf(call, video, { type: "tool_search_output", call_id: "a", execution: "client", tools: [] }),
    ).toEqual([
      { type: "tool_call", id: "a", name: "tool_search", args: { query: "q" } },
      { type: "tool_call", id: "b", name: "video_read", args: { file_id: "f" } },
      { type: "tool_result", id: "a", result: [] },
    ]);
  });

  test.each([
    { type: "tool_search_call", execution: "server" },
    { type: "tool_search_output", execution: "server" },
    { type: "shell_call", environment: { type: "container_reference" } },
    { type: "clock_call_output", call_id: "a" },
  ])("is neither where the provider runs it: %j", (item) => {
    expect(partsOf(item)).toMatchObject([{ type: "other", label: item.type }]);
  });
});
