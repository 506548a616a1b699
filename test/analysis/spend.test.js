import { describe, expect, test } from "vitest";
import { readContext } from "../../src/analysis/context.ts";
import { OutlineBuilder, readOutline, summarize } from "../../src/analysis/outline.ts";
import { scanSteps } from "../../src/analysis/scanner.ts";
import { readStep } from "../../src/analysis/step-detail.ts";
import { messageText } from "../../src/analysis/values.ts";
import { CompletedCalls } from "../../src/sdk/hooks/model-step.ts";
import { tapeOf } from "./tapes.js";

const RESPONSES = "https://api.openai.com/v1/responses";

describe("a background response", () => {
  const request = { model: "gpt-4o", input: "Go", background: true };
  const queued = { id: "resp_1", model: "gpt-4o", status: "queued", background: true, output: [] };
  const output = [{ type: "function_call", call_id: "c", name: "search", arguments: "{}" }];
  const done = { ...queued, status: "completed", output, usage: { input_tokens: 1000, output_tokens: 100 } };
  const EXCHANGES = [
    ["POST", RESPONSES, request, queued],
    ...[{ ...queued, status: "in_progress" }, done, done].map((each) => [
      "GET",
      `${RESPONSES}/resp_1`,
      undefined,
      each,
    ]),
  ];
  const polled = (count) => (run) => {
    for (const exchange of EXCHANGES.slice(0, 1 + count)) run.http(...exchange);
  };

  test("is one call with the reply and cost that a poll fetched, however often", () => {
    const tape = tapeOf(polled(3));
    const views = Array.from(scanSteps(tape), ({ view }) => view);
    expect(views.map(({ kind }) => kind)).toEqual(["model", "http", "http", "http"]);
    expect(views[0]).toMatchObject({ toolCalls: [{ name: "search" }], costUsd: 0.0035 });
    expect(readStep(tape, 1)).toEqual(views[0]);
    expect(summarize(tape).totals).toMatchObject({ modelCalls: 1, inputTokens: 1000, unpricedCalls: 0 });
  });

  test("has an unknown cost while no poll has fetched it", () => {
    const { summary, rows } = readOutline(tapeOf(polled(1)));
    expect(rows.map(({ status }) => status)).toEqual(["ok", "ok"]);
    expect(summary.totals).toMatchObject({ costUsd: null, unpricedCalls: 1, uncountedCalls: 1 });
  });

  test("gets its cost when a live tape gets the poll", () => {
    const [early, late] = [tapeOf(polled(0)), tapeOf(polled(2))];
    const builder = new OutlineBuilder(early);
    const seen = [...early.events()].slice(0, -1);
    for (const event of seen) builder.push(event);
    expect(builder.outline().summary.totals.costUsd).toBeNull();
    builder.scanner.tape = late;
    for (const event of [...late.events()].slice(seen.length)) builder.push(event);
    expect(builder.outline().summary.totals.costUsd).toBe(0.0035);
  });

  test("is part of the history of the call that continues it", () => {
    const tape = tapeOf((run) => {
      polled(2)(run);
      run.model({ model: "gpt-4o", input: "More", previous_response_id: "resp_1" }, {}, { url: RESPONSES });
    });
    expect(readContext(tape, 4).messages.map(messageText)).toEqual([
      "Go",
      expect.stringContaining("search"),
      "More",
    ]);
  });

  test("is reported to a policy once", () => {
    const calls = new CompletedCalls();
    const usages = EXCHANGES.map(([method, url, body, response]) => {
      const responseBody = () => Buffer.from(JSON.stringify(response));
      const step = {
        kind: "http",
        method,
        url,
        requestBody: JSON.stringify(body),
        status: 200,
        responseBody,
      };
      return calls.after(step)?.reply.usage.inputTokens;
    });
    expect(usages).toEqual([undefined, undefined, 1000, undefined]);
  });
});

describe("a live session", () => {
  const REALTIME = "wss://api.openai.com/v1/realtime?model=gpt-realtime";
  const usage = {
    input_tokens: 1000,
    output_tokens: 100,
    input_token_details: { audio_tokens: 600 },
    output_token_details: { audio_tokens: 100 },
  };
  const RESPONSE_USD = (400 * 4 + 600 * 32 + 100 * 64) / 1e6;
  const created = (id) => ({ type: "response.created", response: { id } });
  const response = (id) => [created(id), { type: "response.done", response: { id, usage } }];

  function summaryOf(name, messages) {
    const tape = tapeOf((run) => {
      const n = run.start({ kind: "websocket", name, args: { protocols: [] } });
      run.event({ type: "step.response", n, status: 101, headers: [] });
      for (const message of messages) run.event({ type: "step.receive", n, value: JSON.stringify(message) });
      run.end(n);
    });
    return summarize(tape);
  }

  test("is one call that costs what its responses cost", () => {
    const { totals, models } = summaryOf(REALTIME, [...response("a"), ...response("b")]);
    expect(models).toEqual(["gpt-realtime"]);
    expect(totals).toMatchObject({ modelCalls: 1, inputTokens: 2000, unpricedCalls: 0, uncountedCalls: 0 });
    expect(totals.costUsd).toBeCloseTo(2 * RESPONSE_USD, 10);
  });

  test.each([
    ["a response that was cut off", created("b")],
    [
      "a transcription billed by the second",
      { type: "conversation.item.input_audio_transcription.completed", usage: { seconds: 3 } },
    ],
  ])("is a lower bound with %s", (_, last) => {
    const { totals } = summaryOf(REALTIME, [...response("a"), last]);
    expect(totals).toMatchObject({ costUsd: expect.closeTo(RESPONSE_USD, 10), unpricedCalls: 1 });
  });

  test("of Gemini takes its model from the set-up message", () => {
    const url = "wss://generativelanguage.googleapis.com/ws/GenerativeService.BidiGenerateContent";
    const usageMetadata = { promptTokenCount: 1000, responseTokenCount: 100 };
    const { totals } = summaryOf(url, [{ setup: { model: "models/gemini-2.5-flash" } }, { usageMetadata }]);
    expect(totals.costUsd).toBeCloseTo(0.00055, 10);
  });

  test("with no response is no call", () => {
    expect(summaryOf(REALTIME, [{ type: "session.created", session: {} }]).totals.modelCalls).toBe(0);
  });
});

test.each([
  ["https://api.openai.com/v1/images/generations", 1],
  ["http://127.0.0.1:1/v1/audio/speech", 1],
  ["https://api.anthropic.com/v1/messages/batches", 1],
  ["https://api.anthropic.com/v1/messages/count_tokens", 0],
  ["https://shop.example/v1/batches", 0],
])("a request to %s is %i unpriced calls", (url, unpricedCalls) => {
  const tape = tapeOf((run) => run.http("POST", url, { size: 1 }, {}));
  expect(summarize(tape).totals).toMatchObject({ modelCalls: unpricedCalls, unpricedCalls });
});

test("a step lists the choices after the first", () => {
  const call = { id: "c", function: { name: "search", arguments: "{}" } };
  const choices = [{ content: "one" }, { content: "two" }, { tool_calls: [call] }].map((message, index) => ({
    index,
    message,
    finish_reason: "stop",
  }));
  const tape = tapeOf((run) => run.http("POST", "/v1/chat/completions", { messages: [], n: 3 }, { choices }));
  expect(readStep(tape, 1)).toMatchObject({
    text: "one",
    otherChoices: [{ text: "two" }, { toolCalls: [{ name: "search" }], finishReason: "tool_calls" }],
  });
});
