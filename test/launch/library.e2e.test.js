import { execSync } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { connect } from "node:net";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { decide, fork, inspectRun, listRuns, record, replay, step, tool } from "../../dist/index.js";
import { createProject, ROOT } from "../support/project.js";
import { expectIdenticalReplay, record as recordProgram } from "../support/runs.js";
import { serve } from "../support/server.js";

const inNewStore = () => ({ dir: createProject().store });

test("outside a recording, wrappers just call through", () => {
  const counter = {
    count: 1,
    add: tool("add", function (a, b) {
      return this.count + a + b;
    }),
  };
  expect(counter.add(2, 3)).toBe(6);
  expect(step("read", () => "value")).toBe("value");
});

test("arguments in the wrong order get the right one, and make no run", async () => {
  const store = inNewStore();
  const work = () => step("read", () => 1);
  const { runId } = await record(store, work);
  await expect(record(store, Promise.resolve())).rejects.toThrow("record(options, fn)");
  await expect(replay(runId, store, work)).rejects.toThrow("replay(run, fn, options)");
  await expect(fork(runId, work, { ...store, at: 1 })).rejects.toThrow("fork(run, options, fn)");
  await expect(fork(runId, store, work)).rejects.toThrow("needs `at`");
  expect(await listRuns(store)).toHaveLength(1);
});

test("many recordings at once each get their own steps, and replay at once", async () => {
  const store = inNewStore();
  const server = await serve(({ url }) => ({ url }));
  const handle = (ticket) => async () => {
    const reply = await (await fetch(`${server.url}/${ticket}`)).json();
    return { reply, at: new Date(), drawn: await step("draw", async () => Math.random()) };
  };
  const tickets = Array.from({ length: 12 }, (_, index) => index);
  const runs = await Promise.all(
    tickets.map((ticket) => record({ ...store, name: `t${ticket}` }, handle(ticket))),
  );
  const replays = await Promise.all(tickets.map((ticket) => replay(`t${ticket}`, handle(ticket), store)));
  expect(replays).toEqual(runs);
  expect(server.requests).toHaveLength(12);
  expect(await listRuns(store)).toHaveLength(12);
});

test("a tool's shape, value and error come back as they were at that moment", async () => {
  class Declined extends Error {}
  let runs = 0;
  const counted = (name, run, options) => tool(name, (...args) => ++runs && run(...args), options);
  const cart = new Map();
  const tools = {
    sync: counted("sync", () => 10n),
    cart: counted("cart", async (item) => cart.set(item, new Date(0))),
    fails: counted("fails", async () => Promise.reject(new Declined("No")), { errors: [Declined] }),
    throws: counted("throws", () => JSON.parse("{")),
    counts: counted("counts", function* () {
      yield 1;
      yield 2;
    }),
    streams: counted("streams", async function* () {
      yield "a";
      yield await step("inner", async () => "b");
      throw new TypeError("Cut");
    }),
  };
  async function work() {
    const seen = [
      tools.sync(),
      [...(await tools.cart("tea")).keys()],
      [...(await tools.cart("jam")).keys()],
      [...tools.counts()],
    ];
    seen.push(await tools.fails().catch((error) => error instanceof Declined));
    expect(tools.throws).toThrow(SyntaxError);
    try {
      for await (const piece of tools.streams()) seen.push(piece);
    } catch (error) {
      seen.push(error instanceof TypeError);
    }
    for await (const piece of tools.streams()) if (seen.push(piece)) break;
    return seen;
  }

  const store = inNewStore();
  const { runId, value } = await record(store, work);
  expect(value).toEqual([10n, ["tea"], ["tea", "jam"], [1, 2], true, "a", "b", true, "a"]);
  runs = 0;
  expect((await replay(runId, work, store)).value).toEqual(value);
  expect(runs).toBe(0);
});

test('a tool with { replay: "run" } runs again, and the steps inside it are still served', async () => {
  const store = inNewStore();
  const server = await serve(() => "fetched");
  function work(options) {
    const notes = [];
    const remember = tool(
      "remember",
      async () => notes.push(await (await fetch(server.url)).json(), Math.random()),
      options,
    );
    return remember().then(() => notes);
  }
  const { runId, value } = await record(store, () => work({ replay: "run" }));
  expect((await replay(runId, () => work({ replay: "run" }), store)).value).toEqual(value);
  await expect(replay(runId, () => work(), store)).rejects.toMatchObject({ divergence: { reason: "value" } });
  expect(server.requests).toHaveLength(1);
});

test("a divergence rejects although the function swallows errors, and nothing after it reaches the world", async () => {
  const store = inNewStore();
  const server = await serve(() => ({}));
  let finished;
  const work = (body) => {
    finished = (async () => {
      for (const attempt of [1, 2])
        await fetch(server.url, { method: "POST", body: body + attempt }).catch(() => {});
    })();
    return finished;
  };
  const { runId } = await record(store, () => work("one"));
  const error = await replay(runId, () => work("two"), store).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "diverged", divergence: { step: 1, diff: "- one1\n+ two1" } });
  await finished;
  expect(server.requests).toHaveLength(2);
});

test("a command outside any tool is served", async () => {
  const project = createProject();
  const work = () => String(execSync("echo $$"));
  const { runId, value } = await record({ dir: project.store }, work);
  expect(await replay(runId, work, { dir: project.store })).toMatchObject({ value });
});

test("a connection that was open before the run is refused too", async () => {
  const store = inNewStore();
  const server = await serve(() => ({}));
  const pooled = connect(new URL(server.url).port, "127.0.0.1").on("error", () => {});
  await once(pooled, "connect");
  async function query() {
    pooled.write("GET / HTTP/1.1\r\nHost: pool\r\n\r\n");
    await once(pooled, "data");
  }
  const { runId } = await record(store, query);
  await expect(replay(runId, query, store)).rejects.toMatchObject({ code: "refused" });
  expect(server.requests).toHaveLength(1);
});

test('no run is named "last"', async () => {
  await expect(record({ ...inNewStore(), name: "last" }, () => {})).rejects.toMatchObject({
    code: "bad_usage",
  });
});

test("a hint names its run", async () => {
  const store = inNewStore();
  const { runId } = await record(store, () => step("one", () => 1));
  await expect(replay(runId, () => step("other", () => 1), store)).rejects.toThrow(`fork("${runId}", `);
});

test("a function that throws is a failed run, which its error names, and can be forked", async () => {
  const store = inNewStore();
  async function work() {
    if ((await step("stock", async () => 0)) === 0) throw new Error("Sold out");
    return step("ship", async () => "shipped");
  }
  const { runId } = await record(store, work).catch((error) => error);
  expect(await inspectRun(runId, store)).toMatchObject({ completed: false });
  await expect(replay(runId, work, store)).rejects.toThrow("Sold out");

  const forked = await fork(runId, { ...store, at: 1, result: 3 }, work);
  expect(await replay(forked.runId, work, store)).toEqual({ runId: forked.runId, value: "shipped" });
});

test("an outcome that is set after the run has ended is kept beside its tape", async () => {
  const project = createProject();
  let choice;
  await record({ dir: project.store }, () => {
    choice = decide({ options: ["a"], chosen: "a", rationale: "Only one" });
  });
  choice.setOutcome("It worked");
  expect((await project.json(["show", "last"])).decisions).toMatchObject([
    { chosen: "a", outcome: "It worked" },
  ]);
});

test("require() works, also of a copy that is not the preloaded one", async () => {
  const project = createProject({
    "agent.cjs": `
      const { record, tool } = require("./copy/dist/index.js");
      const charge = tool("charge", () => { console.error("charged"); return process.pid; });
      record({}, charge).then(({ value }) => console.log(value, typeof require("retake").step));`,
  });
  cpSync(`${ROOT}/dist`, project.path("copy/dist"), {
    recursive: true,
    filter: (path) => !/dist.(web|types)/.test(path),
  });
  project.write("copy/package.json", '{ "type": "module" }');
  project.link(`${ROOT}/node_modules`, "copy/node_modules");
  const recorded = await recordProgram(project, {}, "agent.cjs");
  expect(recorded.stderr).toContain("charged");
  expect((await expectIdenticalReplay(project, recorded)).stderr).not.toContain("charged");
});

test("a synchronous tool whose arguments have changed throws, and leaves no rejection behind", async () => {
  const store = inNewStore();
  const add = tool("add", (a, b) => a + b);
  const wait = tool("wait", async () => {});
  const work = (b) => async () => {
    const waiting = wait();
    const sum = add(1, b);
    await waiting;
    return sum;
  };
  const { runId } = await record(store, work(2));
  await expect(replay(runId, work(3), store)).rejects.toMatchObject({ divergence: { step: 2 } });
  await setImmediate();
});

test("a run has ended once its function has, though a step is still open", async () => {
  const store = inNewStore();
  const race = () => Promise.race([step("slow", () => new Promise(() => {})), step("fast", async () => 1)]);
  const { runId } = await record(store, race);
  expect(await inspectRun(runId, store)).toMatchObject({ completed: true });
  expect(await replay(runId, race, store)).toMatchObject({ value: 1 });
  await expect(replay(runId, async () => 1 + (await race()), store)).rejects.toMatchObject({
    divergence: { reason: "value" },
  });
});

test("a timeout that refreshes itself fires as often on replay", async () => {
  const store = inNewStore();
  const beat = () =>
    new Promise((resolve) => {
      let beats = 0;
      const timer = setTimeout(() => (++beats < 3 ? timer.refresh() : resolve(beats)), 1);
    });
  const { runId } = await record(store, beat);
  expect(await replay(runId, beat, store)).toMatchObject({ value: 3 });
});

test("reading a service's logs is the agent's own work, not telemetry", async () => {
  const store = inNewStore();
  const server = await serve(() => ({ lines: 2 }));
  const read = async () => (await fetch(`${server.url}/v1/logs`)).json();
  const { runId } = await record(store, read);
  expect(await replay(runId, read, store)).toMatchObject({ value: { lines: 2 } });
});
