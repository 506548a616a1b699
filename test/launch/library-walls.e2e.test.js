import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { appendFileSync, createWriteStream, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { record, replay, step, tool } from "../../dist/index.js";
import { createProject } from "../support/project.js";
import { serve } from "../support/server.js";

const inNewStore = () => ({ dir: createProject().store });
const post = (url) => fetch(url, { method: "POST", body: "{}" }).then((response) => response.text());
const REFUSED = { code: "refused", divergence: { reason: "uncaptured" } };

/** Runs one job at a time from a timer that belongs to no run. */
function callbackQueue() {
  const jobs = [];
  const pump = setInterval(() => jobs.shift()?.(), 5);
  onTestFinished(() => clearInterval(pump));
  return (job) => new Promise((resolve, reject) => jobs.push(() => job().then(resolve, reject)));
}

test.each([
  ["tool()", (url) => tool("charge", async () => post(url))()],
  ["step()", (url) => step("charge", async () => post(url))],
  ["a plain request that the recording saw too", (url) => post(`${url}/charge`)],
  ["a model call by fetch", (url) => post(`${url}/v1/messages`)],
  [
    "a model call by node:http",
    (url) => once(request(`${url}/v1/messages`, { method: "POST" }).end("{}"), "response").then(() => {}),
  ],
])("%s that has lost its context is refused, with the jobs behind it", async (_what, call) => {
  const [store, server, queued] = [inNewStore(), await serve(() => ({})), callbackQueue()];
  const work = () => Promise.all([1, 2].map(() => queued(() => call(server.url))));
  const { runId } = await record(store, work);
  await expect(replay(runId, work, store)).rejects.toMatchObject(REFUSED);
  await queued(async () => {});
  expect(server.requests).toHaveLength(2);
});

const EFFECTS = [
  ["GET request", ({ url }) => fetch(url).then((response) => response.text())],
  ["file write", async ({ log }) => appendFileSync(log, "x")],
  [
    "write stream",
    ({ log }) => once(createWriteStream(log, { flags: "a" }).end("x"), "close").then(() => {}),
  ],
  ["command", async ({ log }) => void execFileSync("sh", ["-c", `printf x >> ${log}`])],
];

async function effectTargets() {
  const [project, server] = [createProject({ log: "" }), await serve(() => ({}))];
  const log = project.path("log");
  const count = () => server.requests.length + readFileSync(log).length;
  return { store: { dir: project.store }, url: server.url, log, count };
}

test.each(EFFECTS)("a %s that has lost its context does not happen on replay", async (_what, effect) => {
  const [targets, queued] = [await effectTargets(), callbackQueue()];
  const work = () => queued(() => effect(targets));
  const { runId } = await record(targets.store, work);
  await expect(replay(runId, work, targets.store)).rejects.toMatchObject(REFUSED);
  expect(targets.count()).toBe(1);
});

test("a replay is not identical after a lost job's effect that the recording did not have", async () => {
  const [{ store, log }, queued] = [await effectTargets(), callbackQueue()];
  const { runId } = await record(store, () => queued(async () => {}));
  await replay(runId, () => queued(async () => {}), store);
  const changed = () => queued(async () => appendFileSync(log, "x"));
  await expect(replay(runId, changed, store)).rejects.toMatchObject(REFUSED);
});

test("another test's effects go on beside both a recording and its replay", async () => {
  const targets = await effectTargets();
  async function besideOtherTest(follow) {
    const started = new EventEmitter();
    const other = once(started, "start").then(async () => {
      for (const [, effect] of EFFECTS) await effect(targets);
    });
    return follow(async () => {
      started.emit("start");
      await other;
      await import("../support/folders.js");
    });
  }
  const { runId } = await besideOtherTest((work) => record(targets.store, work));
  await besideOtherTest((work) => replay(runId, work, targets.store));
  expect(targets.count()).toBe(2 * EFFECTS.length);
});

test("other recordings and plain requests go on during a replay, and tools work after it", async () => {
  const [store, server] = [inNewStore(), await serve(() => ({}))];
  const charge = tool("charge", async () => post(server.url));
  const { runId } = await record(store, charge);
  let onStart;
  const started = new Promise((resolve) => {
    onStart = resolve;
  });
  const meanwhile = started.then(() => Promise.all([record(store, charge), post(server.url)]));
  async function chargeAfterOthers() {
    onStart();
    await meanwhile;
    return charge();
  }
  await replay(runId, chargeAfterOthers, store);
  await charge();
  expect(server.requests).toHaveLength(4);
});

test.each([
  ["at each call", (name, run) => tool(name, run)()],
  [
    "at its first call",
    (name, run, made) => {
      made[name] ??= tool(name, run);
      return made[name]();
    },
  ],
])("a tool that is wrapped %s is not expected to be wrapped ahead", async (_when, call) => {
  const store = inNewStore();
  const server = await serve(() => ({ content: [{ type: "tool_use", id: "t1", name: "lazy", input: {} }] }));
  const [made, run] = [{}, () => "ok"];
  const work = () => post(`${server.url}/v1/messages`).then(() => call("lazy", run, made));
  // An earlier request that was not recorded may have made the wrapper.
  await work();
  const { runId } = await record(store, work);
  globalThis[Symbol.for("retake.host")].wrappedTools.delete("lazy");
  delete made.lazy;
  expect(await replay(runId, work, store)).toMatchObject({ value: "ok" });
});

test("a tape of format 1 replays without the request that it took for telemetry", async () => {
  const [project, server] = [createProject(), await serve(() => ({}))];
  const store = { dir: project.store };
  const { runId } = await record(store, () => {});
  const tape = gunzipSync(readFileSync(`${project.store}/runs/${runId}.retake`)).toString();
  writeFileSync(project.path("old.retake"), tape.replace('"version":2', '"version":1'));
  const work = async () => void (await post(`${server.url}/v1/logs`));
  await replay(project.path("old.retake"), work, store);
  await expect(replay(runId, work, store)).rejects.toMatchObject({ divergence: { reason: "extra" } });
  expect(server.requests).toEqual([]);
});
