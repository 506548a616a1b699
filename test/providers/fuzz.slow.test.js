import fc from "fast-check";
import { expect, test } from "vitest";
import { parseRawObject, rawObjectText } from "../../src/base/json-text.ts";
import { decodeReply, decodeRequest, frameReply, patchRequest } from "../../src/providers/index.ts";
import { costOf } from "../../src/providers/prices.ts";
import { readResponseBody } from "../../src/providers/response-body.ts";
import { damagedBytes, misshapen } from "../support/mutate.js";
import { ProviderHistory } from "../support/provider-history.js";
import { decodeEvents, decodeJson, PLAIN, STREAMED, TWO_CALLS, WHOLE } from "./support.js";

const SEEDED = { seed: 20_260_101, numRuns: 200 };
const REPLY = { text: "Hello", reasoning: "Hm", toolCalls: [TWO_CALLS[0]], usage: { inputTokens: 3 } };

function isSoundPart(part) {
  const texts = {
    text: ["text"],
    reasoning: ["text"],
    tool_call: ["id", "name"],
    tool_result: ["id"],
    media: ["url"],
    other: ["label"],
  };
  return texts[part.type].every((key) => typeof part[key] === "string");
}

function isSoundReply({ parts, usage, model }) {
  const { billing, ...tokens } = usage ?? {};
  const { costUsd } = costOf({ model: "gpt-4o", usage, at: new Date("2026-12-01") });
  const counts = [...Object.values({ ...tokens, ...billing?.units }), costUsd ?? 0];
  return parts.every(isSoundPart) && counts.every((count) => count >= 0) && typeof (model ?? "") === "string";
}

test.each([...WHOLE, ...STREAMED, ...PLAIN])("%s replies survive damage", (_label, protocol, url, body) => {
  const bytes = Buffer.concat(frameReply(protocol, { url, body }, REPLY).chunks);
  fc.assert(
    fc.property(damagedBytes(bytes), fc.constantFrom(200, 500), (damaged, status) =>
      isSoundReply(decodeReply(protocol, { status, body: damaged })),
    ),
    SEEDED,
  );
  const { document, events } = readResponseBody(bytes);
  const decode = document ? decodeJson : decodeEvents;
  for (const odd of misshapen(document ?? events)) {
    if (!isSoundReply(decode(protocol, document ? odd : [odd].flat()))) expect.fail(JSON.stringify(odd));
  }
});

test.each(WHOLE)("%s requests survive any shape", (_label, protocol, url, body) => {
  const block = { type: "tool_result", content: [{ text: "a" }], functionCall: { name: "f" }, toolUse: {} };
  const message = {
    role: "assistant",
    content: [block],
    parts: [block],
    tool_calls: [{ function: { name: "f" } }],
  };
  const list = [{ role: "system", content: "s" }, message, { type: "function_call", name: "f" }];
  const full = {
    ...body,
    system: "s",
    tools: [{ name: "f" }],
    thread: {},
    messages: list,
    input: list,
    contents: list,
  };
  for (const odd of misshapen(full)) {
    const { messages } = new ProviderHistory().begin(decodeRequest(protocol, url, odd)).context();
    if (!messages.every(({ parts }) => parts.every(isSoundPart))) expect.fail(JSON.stringify(odd));
    JSON.parse(patchRequest(protocol, { url, body: JSON.stringify(odd) }, { model: "m", system: "s" }).body);
  }
});

test("an object split into raw members and joined again is the same object", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), fc.constantFrom(0, 2), (object, indent) => {
      const text = JSON.stringify(object, null, indent);
      expect(JSON.parse(rawObjectText(parseRawObject(text)))).toEqual(JSON.parse(text));
    }),
    SEEDED,
  );
});
