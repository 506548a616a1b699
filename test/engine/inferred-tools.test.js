import { describe, expect, test } from "vitest";
import { readOutline } from "../../src/analysis/outline.ts";
import { firstLiveWith, outsideCallOf } from "../../src/engine/replay/tool-window.ts";
import { decodeRequest } from "../../src/providers/index.ts";
import { resultsIn } from "../../src/providers/tool-results.ts";
import { at, follow, LIVE_MODEL, load, record, replay, startsOf } from "./harness.js";

const HOST = "http://service.test";
const CONTAINED = { rerunsTools: true };
const CALLS = [
  { id: "call_a", name: "weather", args: { city: "Bern" } },
  { id: "call_b", name: "weather", args: { city: "Oslo" } },
];

const chatCall = ({ id, name, args }) => ({ id, function: { name, arguments: JSON.stringify(args) } });
const chatTurn = (calls) => [
  { role: "assistant", tool_calls: calls.map(chatCall) },
  ...calls.map(({ id, result }) => ({ role: "tool", tool_call_id: id, content: result })),
];
const blockTurn =
  (key, call, result, role = "user") =>
  (calls) => [
    { role: "assistant", [key]: calls.map(call) },
    { role, [key]: calls.map(result) },
  ];
const responsesCall = ({ id, name, args }) => ({
  type: "function_call",
  call_id: id,
  name,
  arguments: JSON.stringify(args),
});
const responsesResult = ({ id, result }) => ({ type: "function_call_output", call_id: id, output: result });
const geminiTurn = (idOf) =>
  blockTurn(
    "parts",
    ({ name, args }) => ({ functionCall: { name, args } }),
    ({ id, name, result }) => ({ functionResponse: { id: idOf(id), name, response: { output: result } } }),
  );

/** By client: its protocol, its path, the field of its history, and the items that one turn adds there. */
const CLIENTS = {
  "OpenAI chat": ["openai-chat", "/v1/chat/completions", "messages", chatTurn],
  "a client that replaces ids": [
    "openai-chat",
    "/v1/chat/completions",
    "messages",
    (calls) => chatTurn(calls.map((call) => ({ ...call, id: `own_${call.id}` }))),
  ],
  "results in another order": [
    "openai-chat",
    "/v1/chat/completions",
    "messages",
    (calls) => chatTurn(calls.toReversed()),
  ],
  Cohere: ["cohere-chat", "/v2/chat", "messages", chatTurn],
  Ollama: [
    "ollama-chat",
    "/api/chat",
    "messages",
    (calls) => [
      {
        role: "assistant",
        tool_calls: calls.map(({ name, args }) => ({ function: { name, arguments: args } })),
      },
      ...calls.map(({ result }) => ({ role: "tool", content: result })),
    ],
  ],
  Responses: [
    "openai-responses",
    "/v1/responses",
    "input",
    (calls) => calls.flatMap((call) => [responsesCall(call), responsesResult(call)]),
  ],
  "Responses by previous_response_id": [
    "openai-responses",
    "/v1/responses",
    "input",
    (calls) => calls.map(responsesResult),
  ],
  Anthropic: [
    "anthropic-messages",
    "/v1/messages",
    "messages",
    blockTurn(
      "content",
      ({ id, name, args }) => ({ type: "tool_use", id, name, input: args }),
      ({ id, result }) => ({
        type: "tool_result",
        tool_use_id: id,
        content: [{ type: "text", text: result }],
      }),
    ),
  ],
  Gemini: ["gemini", "/v1beta/models/m:generateContent", "contents", geminiTurn(() => undefined)],
  "Gemini with ids of the client's": [
    "gemini",
    "/v1beta/models/m:generateContent",
    "contents",
    geminiTurn((id) => `own_${id}`),
  ],
  Interactions: [
    "gemini-interactions",
    "/v1beta/interactions",
    "input",
    (calls) => calls.map(({ id, name, result }) => ({ type: "function_result", call_id: id, name, result })),
  ],
  Bedrock: [
    "bedrock-converse",
    "/model/m/converse",
    "messages",
    blockTurn(
      "content",
      ({ id, name, args }) => ({ toolUse: { toolUseId: id, name, input: args } }),
      ({ id, result }) => ({ toolResult: { toolUseId: id, content: [{ text: result }] } }),
    ),
  ],
  "AI Gateway": [
    "ai-gateway",
    "/v4/ai/language-model",
    "prompt",
    blockTurn(
      "content",
      ({ id, name, args }) => ({ type: "tool-call", toolCallId: id, toolName: name, input: args }),
      ({ id, name, result }) => ({
        type: "tool-result",
        toolCallId: id,
        toolName: name,
        output: { type: "text", value: result },
      }),
      "tool",
    ),
  ],
  "Cohere v1": [
    "cohere-chat-v1",
    "/v1/chat",
    "chat_history",
    (calls) => [
      { role: "CHATBOT", tool_calls: calls.map(({ name, args }) => ({ name, parameters: args })) },
      {
        role: "TOOL",
        tool_results: calls.map(({ name, result }) => ({ call: { name }, outputs: [{ result }] })),
      },
    ],
  ],
};

/** A hand-written loop. The model asks for each list of `turns`, and `run` gives a call's result. */
function loop({ client = "OpenAI chat", turns = [CALLS], task = "Hi", run }) {
  const [protocol, path, field, itemsOf] = CLIENTS[client];
  return async (io) => {
    const history = [];
    for (const toolCalls of [...turns, []]) {
      const body = { model: "command", message: task, [field]: history };
      await io.ask(protocol, HOST + path, body, () => ({ text: "Hm", toolCalls }));
      const ran = [];
      for (const call of toolCalls) ran.push({ ...call, result: await run(call, io) });
      history.push(...itemsOf(ran));
    }
  };
}

const giving =
  (word) =>
  ({ args }) =>
    `${word} in ${args.city}`;
const toolsOf = (outcome) => readOutline(load(outcome).tape).rows.filter(({ kind }) => kind === "tool");

function resultsSent({ live }, client = "OpenAI chat") {
  const [protocol, path] = CLIENTS[client];
  return resultsIn(decodeRequest(protocol, HOST + path, live.at(-1)).messages).map(
    ({ result, isError }) => (isError ? "failed: " : "") + JSON.stringify(result),
  );
}

describe.each(Object.keys(CLIENTS))("with %s", (client) => {
  const recorded = () => record(loop({ client, run: giving("rain") }));

  test("each of two parallel calls is a step with its own result", async () => {
    expect(toolsOf(await recorded())).toMatchObject([
      { n: 2, inferred: true, input: '{"city":"Bern"}', output: expect.stringContaining("rain in Bern") },
      { n: 3, inferred: true, input: '{"city":"Oslo"}', output: expect.stringContaining("rain in Oslo") },
    ]);
  });

  test("a replay matches although the results differ", async () => {
    const { mismatch, live } = await replay(
      await recorded(),
      loop({ client, run: giving("sun") }),
      CONTAINED,
    );
    expect([mismatch, live]).toEqual([undefined, []]);
  });

  test("a fork's live request carries the given result and the tape's", async () => {
    const answer = { step: 2, result: "snow" };
    const fork = await follow(
      await recorded(),
      { ...at(2), isAnswered: true },
      loop({ client, run: giving("sun") }),
      { ...CONTAINED, answer },
    );
    expect(resultsSent(fork, client).sort()).toEqual(
      expect.arrayContaining([expect.stringContaining("snow"), expect.stringContaining("rain in Oslo")]),
    );
  });
});

describe("a recording", () => {
  test("times an inferred step from its reply to the request with its result", async () => {
    const run = (_call, io) => io.delay(40).then(() => "done");
    expect(toolsOf(await record(loop({ turns: [[CALLS[0]]], run })))).toMatchObject([
      { startMs: 10, durationMs: 40 },
    ]);
  });

  test("infers only the call that no tool step made", async () => {
    const run = ({ name, args }, io) => (args.city === "Oslo" ? io.tool(name, { args }) : "rain");
    const tools = toolsOf(await record(loop({ run })));
    expect(tools.map(({ input, inferred }) => [input, inferred])).toEqual([
      ['{"city":"Oslo"}', undefined],
      ['{"city":"Bern"}', true],
    ]);
  });

  test("has one step for a captured call that was paired with another conversation's", async () => {
    const url = `${HOST}/v1/chat/completions`;
    const ask = (io, messages, toolCalls) =>
      io.ask("openai-chat", url, { model: "m", messages }, () => ({ toolCalls }));
    const [mine, theirs] = ["mine", "theirs"].map((id) => ({ ...CALLS[0], id }));
    const recorded = await record(async (io) => {
      await ask(io, [], [theirs]);
      await ask(io, [], [mine]);
      const result = await io.tool(mine.name, { args: mine.args });
      await ask(io, chatTurn([{ ...mine, result }]), []);
    });
    expect(startsOf(recorded).filter(({ kind }) => kind === "tool")).toHaveLength(1);
  });

  test("has a step for each time that a call without an id is repeated", async () => {
    let count = 0;
    const turns = [[CALLS[0]], [CALLS[0]], [CALLS[0]]];
    const tools = toolsOf(await record(loop({ client: "Ollama", turns, run: () => `${++count}` })));
    expect(tools.map(({ output }) => output)).toEqual(["1", "2", "3"]);
  });

  test("keeps apart a sub-agent's call that has its caller's id", async () => {
    const inner = loop({ turns: [[CALLS[0]]], run: giving("rain") });
    const turns = [[{ ...CALLS[0], name: "task" }]];
    const tools = toolsOf(await record(loop({ turns, run: (_call, io) => inner(io).then(() => "report") })));
    expect(tools.map(({ label, output }) => `${label} ${output}`)).toEqual([
      "weather rain in Bern",
      "task report",
    ]);
  });

  test("takes no earlier result that a side conversation resends", async () => {
    const run = async ({ args }, io) => {
      const contents = geminiTurn(() => undefined)([{ ...CALLS[0], result: "old" }]);
      if (args.city === "Oslo")
        await io.ask("gemini", HOST + CLIENTS.Gemini[1], { contents }, () => ({ text: "Title" }));
      return args.city;
    };
    const tools = toolsOf(await record(loop({ client: "Gemini", turns: CALLS.map((call) => [call]), run })));
    expect(tools.map(({ output }) => output)).toEqual(['{"output":"Bern"}', '{"output":"Oslo"}']);
  });
});

describe("a fork at an inferred step also takes in", () => {
  const lasting = (ms, call) =>
    loop({ task: call.id, turns: [[call]], run: (_call, io) => io.delay(ms).then(() => "done") });

  test.each([
    ["an earlier call of the same reply", loop({ run: giving("rain") }), 3, 2],
    [
      "a running tool of another conversation",
      (io) => Promise.all([lasting(50, CALLS[0])(io), lasting(5, CALLS[1])(io)]),
      5,
      3,
    ],
    ["no tool that had ended", loop({ turns: CALLS.map((call) => [call]), run: giving("rain") }), 4, 4],
  ])("%s", async (_claim, program, step, first) => {
    expect(firstLiveWith(load(await record(program)), step)).toBe(first);
  });
});

test.each([
  ["nothing", giving("rain"), 3, undefined],
  ["a request", ({ args }, io) => io.request(args.city), 5, "step 2 (POST /Bern)"],
  ["a connection", ({ args }, io) => `${io.attempt("socket", args.city)}`, 3, "a connection to Bern"],
])("the tape shows where one of two parallel tools made %s", async (_what, run, step, expected) => {
  const tape = load(await record(loop({ run })));
  expect(outsideCallOf(tape, tape.steps.get(step))).toBe(expected);
});

describe("on OpenAI Responses", () => {
  const send = (io, input, url = `${HOST}/v1/responses`, toolCalls = []) =>
    io.ask("openai-responses", url, { type: "response.create", model: "m", input }, () => ({ toolCalls }));
  const replying = (...output) => ({ answer: JSON.stringify({ id: "resp_1", status: "completed", output }) });
  const result = responsesResult({ id: "call_a", result: "rain" });

  test("a call over the WebSocket is a step", async () => {
    const url = "ws://service.test/v1/responses";
    const program = (io) => send(io, "Hi", url, [CALLS[0]]).then(() => send(io, [result], url));
    expect(toolsOf(await record(program))).toMatchObject([{ label: "weather", output: "rain" }]);
  });

  test("a call in a background reply is one step, however often it is polled", async () => {
    const poll = (io) =>
      io.request("v1/responses/resp_1", { method: "GET", ...replying(responsesCall(CALLS[0])) });
    const program = async (io) => {
      for (let turn = 0; turn < 2; turn++) await poll(io).then(() => send(io, [result]));
    };
    expect(toolsOf(await record(program))).toMatchObject([{ label: "weather", output: "rain" }]);
  });

  test.each([
    [
      "apply_patch",
      { operation: { type: "delete_file", path: "a" } },
      { status: "completed" },
      { status: "failed", output: "No" },
    ],
    [
      "shell",
      { action: { commands: ["ls"] } },
      { output: [{ stdout: "a" }] },
      { output: [{ stderr: "No", outcome: { exit_code: 1 } }] },
    ],
  ])("a built-in %s call is a step that a fork can fail", async (name, call, output, failure) => {
    const program = async (io) => {
      const body = JSON.stringify({ model: "m", input: "Hi" });
      await io.request("v1/responses", {
        body,
        ...replying({ type: `${name}_call`, call_id: "c", ...call }),
      });
      await send(io, [{ type: `${name}_call_output`, call_id: "c", ...output }]);
    };
    const recorded = await record(program);
    expect(toolsOf(recorded)).toMatchObject([{ label: name, status: "ok" }]);
    const options = { ...CONTAINED, answer: { step: 2, fail: "No" } };
    expect((await follow(recorded, { ...at(2), isAnswered: true }, program, options)).live).toMatchObject([
      { input: [failure] },
    ]);
  });
});

describe("a run that follows inferred steps", () => {
  const turns = CALLS.map((call) => [call]);
  const recorded = () => record(loop({ turns, run: giving("rain") }));
  const changed = loop({ turns, run: giving("sun") });

  test.each([
    ["is refused where its tools are not contained", changed, {}, "uncaptured"],
    ["diverges at another result with --run-tools", changed, { runTools: true }, "changed"],
    [
      "matches the same result with --run-tools",
      loop({ turns, run: giving("rain") }),
      { runTools: true },
      undefined,
    ],
    ["diverges at another task", loop({ turns, task: "Bye", run: giving("sun") }), CONTAINED, "changed"],
  ])("%s", async (_claim, program, options, reason) => {
    expect((await replay(await recorded(), program, options)).mismatch?.reason).toBe(reason);
  });

  test("still compares the result of a captured tool beside an inferred one", async () => {
    const program = (word) =>
      loop({
        run: async ({ name, args }, io) =>
          args.city === "Oslo" ? word + (await io.tool(name, { args })) : word,
      });
    const { mismatch } = await replay(await record(program("a")), program("b"), CONTAINED);
    expect(mismatch).toMatchObject({ step: 4, reason: "changed" });
  });

  test("sees a change in a part of the history that had matched", async () => {
    const program = (word, lastCity) => async (io) => {
      const call = { ...CALLS[0], result: word };
      const ask = (messages, toolCalls) =>
        io.ask("openai-chat", `${HOST}/v1/chat/completions`, { model: "m", messages }, () => ({ toolCalls }));
      await ask([], [CALLS[0]]);
      for (const city of ["Bern", "Bern", lastCity]) await ask(chatTurn([{ ...call, args: { city } }]), []);
    };
    const { mismatch } = await replay(
      await record(program("rain", "Bern")),
      program("sun", "Rome"),
      CONTAINED,
    );
    expect(mismatch).toMatchObject({ step: 5, reason: "changed" });
  });

  test("makes no step where an older tape has none", async () => {
    const { events } = await record(loop({ turns: [[CALLS[0]]], run: giving("rain") }));
    const older = events
      .filter(({ n }) => n !== 2)
      .map((event) => (event.n === 3 ? { ...event, n: 2 } : event));
    const program = loop({ turns: [[CALLS[0]]], run: giving("rain") });
    expect((await replay({ events: older }, program, { runTools: true })).mismatch).toBeUndefined();
  });

  test("runs the tool of its cut live, and gives the model the tape's result before it", async () => {
    const run = ({ args }, io) => (io.attempt("socket", args.city) ? "reached" : "refused");
    const fork = await follow(await recorded(), at(4), loop({ turns, run }), CONTAINED);
    expect([fork.cutAt, fork.live[0], resultsSent(fork)]).toEqual([
      4,
      "socket Oslo",
      ['"rain in Bern"', '"reached"'],
    ]);
  });

  test("sends again the requests of the tool at its cut", async () => {
    const program = loop({ turns, run: ({ args }, io) => io.request(args.city) });
    const fork = await follow(await record(program), at(6), program, CONTAINED);
    expect([fork.cutAt, resultsSent(fork)]).toEqual([5, ['"Bern:old"', '"Oslo:new"']]);
  });

  test.each([
    ["serves a request that the program also makes between tools", () => "busy", 4],
    ["sends again such a request if it holds an argument", ({ city }) => `city=${city}`, 3],
  ])("%s", async (_claim, bodyOf, cutAt) => {
    const run = ({ args }, io) => io.request("status", { body: bodyOf(args) });
    const program = (io) => io.request("status").then(() => loop({ turns: [[CALLS[0]]], run })(io));
    expect((await follow(await record(program), at(4), program, CONTAINED)).cutAt).toBe(cutAt);
  });

  test("serves a captured tool that ran beside the one at its cut", async () => {
    const program = loop({
      run: ({ name, args }, io) => (args.city === "Bern" ? io.tool(name, { args }) : io.request("Oslo")),
    });
    const fork = await follow(await record(program), at(4), program);
    expect(resultsSent(fork)).toEqual(['"weather:old"', '"Oslo:new"']);
  });

  test("gives the model a failure in place of a result", async () => {
    const program = loop({ client: "Anthropic", turns, run: giving("rain") });
    const options = { ...CONTAINED, answer: { step: 4, fail: "Down" } };
    const fork = await follow(await record(program), { ...at(4), isAnswered: true }, program, options);
    expect(resultsSent(fork, "Anthropic")).toEqual(['"rain in Bern"', 'failed: "Down"']);
  });

  test("writes a fork that replays with yet other results", async () => {
    const fork = await follow(await recorded(), at(5), changed, CONTAINED);
    const header = { forkedFrom: { run: "parent", step: 5 } };
    expect(startsOf(fork)).toHaveLength(5);
    const { mismatch } = await replay({ ...fork, header }, loop({ turns, run: giving("rain") }), CONTAINED);
    expect(mismatch).toBeUndefined();
  });

  test("keeps the order of the tape's results for calls that now all give the same", async () => {
    let count = 0;
    const program = (run) => loop({ client: "Ollama", turns: [[CALLS[0]], [CALLS[0]]], run });
    const fork = await follow(
      await record(program(() => `${++count}`)),
      at(5),
      program(() => "offline"),
      CONTAINED,
    );
    expect(resultsSent(fork, "Ollama")).toEqual(['"1"', '"2"']);
  });

  describe.each([
    ["a suite", LIVE_MODEL],
    ["a fork", { ...at(1), live: "model" }],
  ])("with the model alone live in %s", (_where, mode) => {
    test("takes results from the tape", async () => {
      const outcome = await follow(
        await recorded(),
        mode,
        loop({ turns: turns.toReversed(), run: giving("sun") }),
        CONTAINED,
      );
      expect([outcome.mismatch, resultsSent(outcome)]).toEqual([
        undefined,
        ['"rain in Oslo"', '"rain in Bern"'],
      ]);
    });

    test.each([
      ["other arguments", { args: { city: "Rome" } }],
      ["another tool", { name: "launch" }],
    ])("is refused at a call with %s", async (_what, change) => {
      const program = loop({ turns: [[{ ...CALLS[0], ...change }]], run: giving("sun") });
      const { mismatch, live } = await follow(await recorded(), mode, program, CONTAINED);
      expect([mismatch?.reason, live.length]).toEqual(["uncaptured", 1]);
    });
  });
});
