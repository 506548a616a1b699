import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { serveModel } from "../support/model.js";
import { CLI, createProject } from "../support/project.js";
import { expectIdenticalReplay, record } from "../support/runs.js";
import { serve } from "../support/server.js";

async function untilPrinted({ child, output }, text) {
  while (!output.stdout.includes(text)) await once(child.stdout, "data");
}

test("the clock, randomness and time zone come back, also after edits elsewhere", async () => {
  const source = (extra) => `
    import nodeCrypto, { randomBytes, randomInt, randomUUID } from "node:crypto";
    import { promisify } from "node:util";
    import { nanoid } from "nanoid";
    import { today } from "./lib/today.js";
    import { v4, v7 } from "uuid";
    import { step } from "retake";
    ${extra}
    const stamp = () => [Date.now(), new Date().toString(), Date(), performance.now(), process.hrtime.bigint()];
    await step("reads the same clock", async () => stamp());
    console.log(stamp(), Math.random(), randomUUID(), crypto.randomUUID(), nodeCrypto.randomUUID(), v4(), v7(), nanoid());
    console.log(randomBytes(4), randomInt(1e9), crypto.getRandomValues(new Uint32Array(2)));
    console.log(await promisify(randomBytes)(4), nodeCrypto.getRandomValues(new Uint32Array(2)), today());
    console.time("took");
    console.timeEnd("took");
    console.log(new Date() instanceof Date, new Date(0).constructor === Date, new (class extends Date {})().getTime());`;
  const project = createProject({
    "agent.js": source(""),
    "lib/today.js": "export const today = () => new Date();",
  });
  const recorded = await record(project, { env: { TZ: "Asia/Kathmandu" } });
  expect(recorded.stdout).toMatch(/GMT\+0545[\s\S]*true true/);
  project.write("agent.js", source("\n\nfunction added() { return Date.now() + Math.random(); }\nadded();"));
  await expectIdenticalReplay(project, recorded, { env: { TZ: "UTC" } });
  const fromAnotherFolder = ["--", process.execPath, "../agent.js"];
  await expectIdenticalReplay(project, recorded, { cwd: project.path("lib") }, fromAnotherFolder);
});

test("a UUID in the prompt is the same whether OpenTelemetry is on or off, and no span is sent", async () => {
  const model = await serveModel(() => "Noted");
  const collector = await serve((_request, response) => response.end());
  const project = createProject({
    "agent.js": `
      import OpenAI from "openai";
      let span, provider;
      if (process.env.COLLECTOR) {
        const { NodeTracerProvider, BatchSpanProcessor } = await import("@opentelemetry/sdk-trace-node");
        const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-proto");
        const exporter = new OTLPTraceExporter({ url: process.env.COLLECTOR + "/v1/traces" });
        provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
        span = provider.getTracer("agent").startSpan("turn");
      }
      const content = [crypto.randomUUID(), Math.random(), Date.now()].join();
      await new OpenAI().chat.completions.create({ model: "gpt-4o", messages: [{ role: "user", content }] });
      console.log(content);
      span?.end();
      await provider?.shutdown();`,
  });
  const env = { ...model.env, COLLECTOR: collector.url };
  const recorded = await record(project, { env });
  expect(collector.requests).toHaveLength(1);
  await expectIdenticalReplay(project, recorded);
  await expectIdenticalReplay(project, recorded, { env });
  expect(collector.requests).toHaveLength(1);
});

test("what the program writes to stdout's descriptor is compared too", async () => {
  const project = createProject({
    "agent.js": 'import { writeSync } from "node:fs";\nwriteSync(1, process.env.ANSWER);',
  });
  await record(project, { env: { ANSWER: "yes" } });
  const replayed = await project.retake(["replay", "last"], { env: { ANSWER: "no" } });
  expect(replayed).toMatchObject({ code: 3, stderr: expect.stringContaining("- yes") });
});

test("a queued job's steps belong to whoever queued it, not to the tool whose job ran before", async () => {
  const project = createProject({
    "agent.js": `
      import pLimit from "p-limit";
      import PQueue from "p-queue";
      import { step } from "retake";
      const queue = new PQueue.default({ concurrency: 1 });
      for (const add of [pLimit(1), (job) => queue.add(job)]) {
        await Promise.all([step("first", () => add(async () => 1)), add(() => step("second", async () => 2))]);
      }`,
  });
  await record(project);
  const { steps } = await project.json(["show", "last"]);
  expect(steps.map(({ parent }) => parent)).toEqual([null, null, null, null]);
});

test("tools that reach a counter by fetch and by child process do not move it on replay", async () => {
  const counter = await serve(() => ({ count: counter.requests.length }));
  const project = createProject({
    "agent.js": `
      import { execFileSync } from "node:child_process";
      import { tool } from "retake";
      const call = 'fetch("${counter.url}").then((r) => r.text()).then(console.log)';
      console.log(await tool("by-fetch", async () => (await fetch("${counter.url}")).json())());
      console.log(tool("by-child", () => String(execFileSync(process.execPath, ["-e", call])))());`,
  });
  const recorded = await record(project);
  expect(recorded.stderr).not.toContain("warning");
  await expectIdenticalReplay(project, recorded);
  expect(counter.requests).toHaveLength(2);
});

test.each([
  ["socket", 'await once(net.connect(PORT, "127.0.0.1").end(), "close")', /socket to 127/],
  [
    "tunnel",
    'await once(http.request({ port: PORT, method: "CONNECT", path: "a:1" }).end(), "error")',
    /socket to localhost/,
  ],
])("a %s outside any tool is named when recorded, and blocked on replay", async (_what, action, named) => {
  let connections = 0;
  const server = createServer((socket) => socket.resume().end(() => connections++)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  const project = createProject({
    "agent.js": `
      import { once } from "node:events";
      import http from "node:http";
      import net from "node:net";
      const PORT = ${server.address().port};
      ${action};`,
  });
  const effects = () => connections;
  expect((await record(project)).stderr).toMatch(named);
  expect(effects()).toBe(1);
  connections = 0;
  expect(await project.retake(["replay", "last"])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("Blocked"),
  });
  expect(effects()).toBe(0);
});

test("a terminal chat replays without anyone typing", async () => {
  const model = await serveModel(({ messages }) => `You said ${messages.at(-1).parts[0].text}`);
  const project = createProject({
    "agent.js": `
      import { createInterface } from "node:readline/promises";
      import OpenAI from "openai";
      const lines = createInterface({ input: process.stdin, output: process.stdout });
      for (let turn = 1, content; (content = await lines.question(turn + "> ")) !== "quit"; turn++) {
        const { choices } = await new OpenAI().chat.completions.create({ model: "m", messages: [{ role: "user", content }] });
        console.log(choices[0].message.content);
      }
      lines.close();`,
  });
  const running = project.start(process.execPath, [CLI, "record", "node", "agent.js"], {
    env: model.env,
    input: null,
  });
  for (const [index, line] of ["hello", "héllo again", "quit"].entries()) {
    await untilPrinted(running, `${index + 1}> `);
    running.child.stdin.write(`${line}\n`);
  }
  const recorded = await running.done;
  expect(recorded.stdout).toContain("You said héllo again");
  await expectIdenticalReplay(project, recorded, { input: null });
});

test("standard input read all at once is recorded too", async () => {
  const project = createProject({
    "agent.js": 'import fs from "node:fs"; console.log(fs.readFileSync(0, "utf8"));',
  });
  await expectIdenticalReplay(project, await record(project, { input: "piped" }));
});

test.each([
  ["the command line alone", (child) => child.kill("SIGINT")],
  ["the whole process group", (child) => process.kill(-child.pid, "SIGINT")],
])("a signal sent to %s reaches the program's handler once, and is replayed", async (_whom, send) => {
  const project = createProject({
    "agent.js": `
      const alive = setInterval(() => {}, 60_000);
      process.on("SIGINT", () => {
        console.log("cleaning up");
        setTimeout(() => { clearInterval(alive); process.exitCode = 5; }, 400);
      });
      console.log("ready");`,
  });
  const running = project.start(process.execPath, [CLI, "record", "node", "agent.js"], { detached: true });
  await untilPrinted(running, "ready");
  send(running.child);
  const recorded = await running.done;
  expect(recorded).toMatchObject({ code: 5, stdout: "ready\ncleaning up\n" });
  await expectIdenticalReplay(project, recorded);
});

test("a program without a handler dies of the signal, and its replay ends at the same point", async () => {
  const project = createProject({ "agent.js": 'setInterval(() => {}, 60_000); console.log("ready");' });
  const running = project.start(process.execPath, [CLI, "record", "node", "agent.js"]);
  await untilPrinted(running, "ready");
  running.child.kill("SIGTERM");
  const recorded = await running.done;
  expect(recorded.signal).toBe("SIGTERM");
  await expectIdenticalReplay(project, recorded);
});

test.each([
  [
    "outlives a tool that never ends",
    'await Promise.race([step("stuck", () => new Promise(() => {})), 1]);',
    0,
  ],
  ["prints before it exits", 'process.on("beforeExit", () => console.log("bye"));', 0],
  [
    "takes a step before it exits",
    'process.once("beforeExit", () => step("flush", async () => 2).then(console.log));',
    0,
  ],
  [
    "is ended by a tool",
    'process.on("exit", console.log); await step("quit", async () => process.exit(await 7));',
    7,
  ],
])("a program that %s ends the same way on replay", async (_how, ending, exitCode) => {
  const project = createProject({
    "agent.js": `import { step } from "retake"; await step("work", async () => 1); ${ending}`,
  });
  await expectIdenticalReplay(project, await record(project, { exitCode }));
});

test("a sleep that an edit has added is no divergence", async () => {
  const project = createProject({
    "agent.js": `
      import { setTimeout as sleep } from "node:timers/promises";
      import { step } from "retake";
      if (process.env.EDITED) await sleep(20);
      console.log(await step("draw", async () => Math.random()));
      await sleep(20);`,
  });
  await expectIdenticalReplay(project, await record(project), { env: { EDITED: "1" } });
});

test("the stack frames of a printed error are not compared, but its message is", async () => {
  const project = createProject({
    "agent.js": 'setTimeout(() => console.log(new Error(process.env.MESSAGE ?? "late")), 1);',
  });
  await record(project);
  expect(await project.retake(["replay", "last"])).toMatchObject({ code: 0 });
  expect(await project.retake(["replay", "last"], { env: { MESSAGE: "early" } })).toMatchObject({ code: 3 });
});
