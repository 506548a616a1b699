import { getMaxListeners, setMaxListeners } from "node:events";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fork, record, replay } from "../../dist/index.js";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { serve } from "../support/server.js";

async function setUp() {
  const project = createProject();
  const server = await serve(({ body }, response) => response.end(`${body}#${server.requests.length} `));
  const ask = async (body) => (await fetch(server.url, { method: "POST", body })).text();
  return { project, store: { dir: project.store }, server, ask };
}

/** A stream that makes one call each time it is read, and none before. */
function pulled(ask, words, source = {}) {
  const left = [...words];
  async function pull(controller) {
    if (left.length === 0) controller.close();
    else controller.enqueue(Buffer.from(await ask(left.shift())));
  }
  return new ReadableStream({ pull, ...source }, { highWaterMark: 0 });
}

async function* generated(ask, words) {
  for (const word of words) yield await ask(word);
}

class Reply {
  constructor(body) {
    this.body = body;
  }
}

class PrivateReply {
  #body;
  constructor(body) {
    this.#body = body;
  }
  get body() {
    return this.#body;
  }
}

const WORDS = ["a", "b", "c"];
const DIVERGED = { code: "diverged" };

describe.each([
  ["a Response", (ask, words) => new Response(pulled(ask, words)), (response) => response.text()],
  ["a ReadableStream", pulled, text],
  ["a field of the result", (ask, words) => ({ body: pulled(ask, words) }), ({ body }) => text(body)],
  ["a Node stream", (ask, words) => Readable.from(generated(ask, words)), text],
  ["an async generator", generated, text],
  [
    "a nested field",
    (ask, words) => ({ data: { stream: generated(ask, words) } }),
    ({ data }) => text(data.stream),
  ],
  ["an array's item", (ask, words) => [generated(ask, words), {}], ([stream]) => text(stream)],
  ["an async iterable", (ask, words) => ({ [Symbol.asyncIterator]: () => generated(ask, words) }), text],
  ["a frozen result", (ask, words) => Object.freeze({ body: pulled(ask, words) }), ({ body }) => text(body)],
  ["a Map's value", (ask, words) => new Map([["body", pulled(ask, words)]]), (map) => text(map.get("body"))],
  ["a Set's member", (ask, words) => new Set([pulled(ask, words)]), ([body]) => text(body)],
  ["a nested instance", (ask, words) => [new Reply(pulled(ask, words))], ([{ body }]) => text(body)],
  [
    "a private field",
    (ask, words) => new PrivateReply(pulled(ask, words)),
    (reply) => reply.body && text(reply.body),
  ],
  [
    "a getter's new stream",
    (ask, words) => ({
      get body() {
        return generated(ask, words);
      },
    }),
    ({ body }) => text(body),
  ],
  [
    "a getter's getter",
    (ask, words) => new PrivateReply(new PrivateReply(pulled(ask, words))),
    ({ body }) => text(body.body),
  ],
  [
    "a piped field",
    (ask, words) => ({
      body: Readable.from(generated(ask, words)).pipe(new PassThrough({ highWaterMark: 0 })),
    }),
    ({ body }) => text(body),
  ],
])("work that reading %s drives", (_name, make, read) => {
  async function recorded() {
    const context = await setUp();
    const work = (words) => () => make(context.ask, words);
    const { runId, value } = await record(context.store, work(WORDS));
    expect(await read(value)).toBe("a#1 b#2 c#3 ");
    return { ...context, runId, work };
  }

  test("replays offline", async () => {
    const { runId, work, store, server } = await recorded();
    expect(await read((await replay(runId, work(WORDS), store)).value)).toBe("a#1 b#2 c#3 ");
    expect(server.requests).toHaveLength(3);
  });

  test("diverges where a later call is changed or added", async () => {
    const { runId, work, store, server } = await recorded();
    await expect(replay(runId, work(["a", "b", "x"]), store)).rejects.toMatchObject(DIVERGED);
    await expect(replay(runId, work([...WORDS, "d"]), store)).rejects.toMatchObject(DIVERGED);
    expect(server.requests).toHaveLength(3);
  });

  test("forks into a run that replays", async () => {
    const { runId, work, store } = await recorded();
    const forked = await fork(runId, { ...store, at: 2 }, work(WORDS));
    expect(await read(forked.value)).toBe("a#1 b#4 c#5 ");
    expect(await read((await replay(forked.runId, work(WORDS), store)).value)).toBe("a#1 b#4 c#5 ");
  });
});

test("a call that a client's cancelling causes is made again on replay", async () => {
  const { store, ask, server } = await setUp();
  const work = (note) => () => new Response(pulled(ask, WORDS, { cancel: () => ask(note) }));
  const { runId, value } = await record(store, work("left"));
  const reader = value.body.getReader();
  await reader.read();
  await reader.cancel();
  await replay(runId, work("left"), store);
  await expect(replay(runId, work("gone"), store)).rejects.toMatchObject(DIVERGED);
  expect(server.requests).toHaveLength(2);
});

test("a getter that nobody used when recorded is not called, and its stream makes no live call on replay", async () => {
  const { store, ask, server } = await setUp();
  const get = vi.fn(() => generated(ask, WORDS));
  const work = () => Object.defineProperty({}, "body", { get, configurable: true });
  const { value } = await replay((await record(store, work)).runId, work, store);
  expect(get).not.toHaveBeenCalled();
  expect(await text(value.body)).toContain("which the recording does not hold");
  expect(server.requests).toEqual([]);
});

test("a replay reads no further than the client did", async () => {
  const { store, ask, server } = await setUp();
  const work = () => new Response(pulled(ask, WORDS));
  const first = async ({ value }) => String(Buffer.from((await value.body.getReader().read()).value));
  const recorded = await record(store, work);
  await first(recorded);
  const replayed = await replay(recorded.runId, work, store);
  await sleep(20);
  expect(await first(replayed)).toBe("a#1 ");
  expect(server.requests).toHaveLength(1);
});

test("a stream that nobody read when recorded makes no live call on replay", async () => {
  const { store, ask, server } = await setUp();
  const work = () => new Response(pulled(ask, ["a"]));
  const { runId } = await record(store, work);
  await (await replay(runId, work, store)).value.text().catch(() => {});
  expect(server.requests).toEqual([]);
});

test("a call some time after the stream has ended belongs to the run", async () => {
  const { store, ask, server } = await setUp();
  let saved;
  const work = (note) => () => {
    const flush = () => {
      saved = sleep(200).then(() => ask(note));
    };
    return new Response(pulled(ask, ["a"]).pipeThrough(new TransformStream({ flush })));
  };
  const { runId, value } = await record(store, work("save"));
  await value.text();
  await saved;
  await replay(runId, work("save"), store);
  await expect(replay(runId, work("drop"), store)).rejects.toMatchObject(DIVERGED);
  expect(server.requests).toHaveLength(2);
});

test.each([
  ["a stream", "new Response(ReadableStream.from(answers()))", ""],
  ["a getter", "({ get reply() { return new Response(ReadableStream.from(answers())); } })", ".reply"],
])("withTape keeps the work behind %s that the test reads afterwards", async (_what, result, field) => {
  const project = createProject({
    "check.js": `
      import { withTape } from "retake/testing";
      async function* answers() {
        for (const body of ["a", process.env.LAST]) yield Buffer.from(await (await fetch(process.env.URL, { method: "POST", body })).text());
      }
      console.log(await (await withTape("stream", () => ${result}))${field}.text());`,
  });
  const { server } = await setUp();
  const check = (LAST) => project.node(["check.js"], { env: { URL: server.url, LAST } });
  expect(await check("b")).toMatchObject({ code: 0, stdout: "a#1 b#2 \n" });
  expect(await check("b")).toMatchObject({ code: 0, stdout: "a#1 b#2 \n" });
  expect((await check("x")).stderr).toContain("+ x");
  expect(server.requests).toHaveLength(2);
});

test("streamText's later steps belong to the run, whether its response or its result is returned", async () => {
  const turns = [{ toolCalls: [{ name: "stock", args: {} }] }, { toolCalls: [{ name: "stock", args: {} }] }];
  const model = await serveModel(({ turn }, index) => turns[turn] ?? `Answer ${index}`);
  const project = createProject({
    "app.js": `
      import { openai } from "@ai-sdk/openai";
      import { stepCountIs, streamText } from "ai";
      import { fork, record, replay, step } from "retake";
      import { z } from "zod";
      const tools = { stock: { inputSchema: z.object({}), execute: () => step("count", async () => 3) } };
      const start = (late) => streamText({
        model: openai.chat("gpt-4o"), prompt: "Hi", tools, stopWhen: stepCountIs(5), onError() {},
        prepareStep: ({ stepNumber }) => (stepNumber === 2 ? { temperature: late } : {}),
      });
      for (const [finish, read] of [
        [(result) => result.toTextStreamResponse(), (response) => response.text()],
        [(result) => result.toUIMessageStreamResponse(), async (response) => [...(await response.text()).matchAll(/"delta":"(.*?)"/g)].map((match) => match[1]).join("")],
        [(result) => result, (result) => result.text],
        [(result) => ({ result }), async ({ result }) => { let all = ""; for await (const part of result.textStream) all += part; return all; }],
      ]) {
        const work = (late) => () => finish(start(late));
        const { runId, value } = await record({}, work(0));
        const recorded = await read(value);
        const replayed = await read((await replay(runId, work(0))).value);
        const changed = await replay(runId, work(1)).catch(({ code }) => code);
        const forked = await read((await fork(runId, { at: 1 }, work(0))).value);
        console.log([recorded, replayed, changed, forked].join());
      }`,
  });
  const { stdout, stderr } = await project.node(["app.js"], { env: model.env });
  expect(stdout.trim().split("\n"), stderr).toEqual(
    [2, 8, 14, 20].map((index) => `Answer ${index},Answer ${index},diverged,Answer ${index + 3}`),
  );
});

describe.each([
  ["next", (word) => word],
  ["throw", (word) => new Error(word)],
])("what a caller passes to a generator's %s", (method, inputFor) => {
  async function replayed() {
    const { store, ask, server } = await setUp();
    async function* work() {
      let word;
      try {
        word = yield "Which?";
      } catch (error) {
        word = error.message;
      }
      yield await ask(word);
    }
    async function drive({ value }, word) {
      await value.next();
      const answer = await value[method](inputFor(word));
      await value.next();
      return answer.value;
    }
    const recorded = await record(store, work);
    await drive(recorded, "yes");
    return { server, answer: async (word) => drive(await replay(recorded.runId, work, store), word) };
  }

  test("replays offline", async () => {
    const { server, answer } = await replayed();
    expect([await answer("yes"), server.requests.length]).toEqual(["yes#1 ", 1]);
  });

  test("must be what was recorded", async () => {
    await expect((await replayed()).answer("no")).rejects.toThrow("another input");
  });
});

test("a replay keeps the recorded environment until its stream has ended", async () => {
  const { store } = await setUp();
  onTestFinished(() => vi.unstubAllEnvs());
  async function* work() {
    yield "SHOP_API_KEY" in process.env;
  }
  vi.stubEnv("SHOP_API_KEY", "a-key-of-some-length");
  const { runId } = await record(store, work);
  vi.stubEnv("SHOP_API_KEY", undefined);
  const seen = [];
  for await (const hasKey of (await replay(runId, work, store)).value) seen.push(hasKey);
  await sleep(0);
  expect([...seen, "SHOP_API_KEY" in process.env]).toEqual([true, false]);
});

test("a web stream whose work cannot be followed is refused on replay", async () => {
  const { store } = await setUp();
  const work = () => ({ [Symbol.toStringTag]: "ReadableStream" });
  const { runId } = await record(store, work);
  await expect(replay(runId, work, store)).rejects.toMatchObject({ code: "not_replayable" });
});

test("fetch leaves a signal's own listener limit alone", async () => {
  const { store, server } = await setUp();
  const { signal } = new AbortController();
  setMaxListeners(3, signal);
  await record(store, async () => (await fetch(server.url, { signal })).text());
  expect(getMaxListeners(signal)).toBe(3);
});

test("a body that fetch leaves compressed is redacted, and replays compressed", async () => {
  const { store } = await setUp();
  const server = await serve((_request, response) =>
    response.writeHead(200, { "content-encoding": "gzip, aws-chunked" }).end(gzipSync("cus_42 paid")),
  );
  const options = { ...store, redact: { id: "cus_[0-9]+" } };
  const texts = [];
  async function work() {
    texts.push(await text((await fetch(server.url)).body.pipeThrough(new DecompressionStream("gzip"))));
  }
  await replay((await record(options, work)).runId, work, options);
  expect(texts).toEqual(["cus_42 paid", expect.stringMatching(/^(?!cus_42).+ paid$/)]);
});
