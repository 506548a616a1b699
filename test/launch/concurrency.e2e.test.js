import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { record, replay, tool } from "../../dist/index.js";
import { createProject } from "../support/project.js";
import { serve } from "../support/server.js";

const delay = fc.nat(6);
const { program } = fc.letrec((tie) => ({
  program: fc.oneof(
    { maxDepth: 3, depthSize: "small" },
    fc.record({
      op: fc.constantFrom("clock", "random", "microtasks", "sleep", "tool", "throw", "sync"),
      ms: delay,
    }),
    fc.record({ op: fc.constantFrom("model", "stream", "abort"), ms: delay }),
    fc.record({
      op: fc.constantFrom("all", "race", "sequence", "agent"),
      parts: fc.array(tie("program"), { minLength: 2, maxLength: 4 }),
    }),
  ),
}));

/** Every request carries the log so far, so any change in the order of anything changes a request. */
async function run(node, world, log) {
  const { op, ms, parts } = node;
  const ask = (signal) =>
    fetch(`${world.url}/v1/chat/completions`, {
      method: "POST",
      body: JSON.stringify({ op, ms, log }),
      signal,
    });
  const work = tool(op, async () => {
    world.toolRuns++;
    if (ms > 0) await sleep(ms);
    if (op === "throw") throw new Error(`failed ${Math.random()}`);
    return Math.random();
  });

  if (op === "clock") log.push(performance.now());
  if (op === "random") log.push(crypto.randomUUID());
  if (op === "microtasks") for (let turn = 0; turn < ms * 5; turn++) await null;
  if (op === "sleep") await new Promise((resolve) => setTimeout(resolve, ms));
  if (op === "sync") log.push(tool("sync", () => ++world.toolRuns)(log.length));
  if (op === "tool" || op === "throw") log.push(await work(log.length).catch((error) => error.message));
  if (op === "model") log.push(await (await ask()).text());
  if (op === "stream") for await (const chunk of (await ask()).body) log.push(chunk.length);
  if (op === "abort")
    log.push(
      await ask(AbortSignal.timeout(ms))
        .then((reply) => reply.text())
        .catch((error) => error.name),
    );
  if (op === "sequence") for (const part of parts) await run(part, world, log);
  if (op === "all") await Promise.all(parts.map((part) => run(part, world, log)));
  if (op === "agent") log.push(await tool("agent", () => runToEnd({ op: "all", parts }, world))());
  if (op === "race") {
    const racers = parts.map((part, index) => run(part, world, log).then(() => index));
    log.racers.push(...racers);
    log.push(await Promise.race(racers));
  }
  log.push(op);
}

async function runToEnd(node, world) {
  const log = Object.assign([], { racers: [] });
  await run(node, world, log);
  for (const racer of log.racers) await racer;
  return [...log];
}

test("generated concurrent programs of model calls, tools, races and clock reads replay identically", async () => {
  const server = await serve(async ({ body }, response) => {
    const { ms } = JSON.parse(body);
    for (let chunk = 0; chunk < 3; chunk++) {
      await sleep(ms / 2);
      response.write(String(Math.random()));
    }
    response.end();
  });
  const store = { dir: createProject().store };
  const parallel = fc.array(program, { minLength: 2, maxLength: 4 }).map((parts) => ({ op: "all", parts }));

  const property = fc.asyncProperty(parallel, async (node) => {
    const { runId, value } = await record(store, () => runToEnd(node, { url: server.url, toolRuns: 0 }));
    const offline = { url: "http://127.0.0.1:1", toolRuns: 0 };
    expect((await replay(runId, () => runToEnd(node, offline), store)).value).toEqual(value);
    expect(offline.toolRuns).toBe(0);
  });
  await fc.assert(property, {
    seed: 4,
    numRuns: 60 * Number(process.env.RETAKE_TEST_REPEATS ?? 1),
    endOnFailure: true,
  });
});
