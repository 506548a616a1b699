import {
  appendFileSync,
  chmodSync,
  existsSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { createParser } from "eventsource-parser";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { createApp } from "../../src/server/app.ts";
import { folderProject } from "../../src/services/project/folder-project.ts";
import { Store } from "../../src/storage/store.ts";
import { sealTape } from "../../src/tape/seal.ts";
import { createHeader } from "../../src/tape/writer.ts";
import { modelStep, storeRun, textMessage, toolStep } from "../support/made-up-runs.js";
import { createProject } from "../support/project.js";
import { stockAgent } from "../support/stock-agent.js";
import { PATIENCE, serveUi } from "../support/ui.js";

/** The app over a store, without a port and without the right to execute. */
function appOver(dir) {
  const project = folderProject(new Store({ dir }));
  const app = createApp({
    guard(c, next) {
      c.set("project", project);
      c.set("caller", { label: "test", canWrite: true, isSignedIn: false });
      return next();
    },
  });
  onTestFinished(() => project.close());
  const request = (path, init) => app.request(`/api${path}`, init);
  return { request, get: async (path) => (await request(path)).json() };
}

const chat = (reply) => modelStep(1, { messages: [textMessage("user", "Hello")], reply });
const eventually = (read) => expect.poll(read, PATIENCE);

test("every JSON reply fits the OpenAPI document", async () => {
  const { store } = createProject();
  storeRun(store, { id: "a" }, [
    { type: "labels", t: 0, session: "s" },
    ...chat("Hi"),
    ...toolStep(2, { name: "wave" }),
  ]);
  storeRun(store, { id: "b", forkedFrom: { run: "a", step: 1 } }, chat("Go away"));
  const api = appOver(store);
  const { paths, components } = await api.get("/openapi.json");
  const values = { id: "a", a: "a", b: "b", n: "1", index: "0" };

  const checked = [];
  for (const [template, { get }] of Object.entries(paths)) {
    const schema = get?.responses[200].content["application/json"]?.schema;
    if (!schema || template.includes("/jobs/")) continue;
    const whole = JSON.stringify({ ...schema, $defs: components.schemas }).replaceAll(
      "components/schemas",
      "$defs",
    );
    const body = await api.get(
      `${template.slice(4).replace(/\{(\w+)\}/g, (_, name) => values[name])}?text=hello&step=1&path=notes.txt&session=s`,
    );
    expect(z.fromJSONSchema(JSON.parse(whole)).safeParse(body).error, template).toBeUndefined();
    checked.push(template);
  }
  expect(checked).toHaveLength(21);
});

test("runs come in filtered pages, with the parents of their forks", async () => {
  const { store } = createProject();
  const day = (n) => `2026-01-0${n}T00:00:00.000Z`;
  storeRun(store, { id: "root", createdAt: day(1) }, chat("a"));
  storeRun(store, { id: "other", createdAt: day(2), tags: ["x", "y"] }, chat("b"));
  storeRun(
    store,
    { id: "fork", createdAt: day(3), forkedFrom: { run: "root", step: 1 }, tags: ["x"] },
    chat("c"),
  );
  const api = appOver(store);
  const ids = (runs) => runs.map(({ id }) => id);

  const first = await api.get("/runs?limit=2");
  expect([ids(first.runs), ids(first.ancestors), first.total]).toEqual([["fork", "other"], ["root"], 3]);
  expect(await api.get(`/runs?limit=2&cursor=${encodeURIComponent(first.next)}`)).toMatchObject({
    runs: [{ id: "root" }],
    next: null,
  });
  expect(ids((await api.get("/runs?tag=x&tag=y")).runs)).toEqual(["other"]);
  expect(ids((await api.get("/runs?id=root&id=fork")).runs)).toEqual(["fork", "root"]);
  expect(ids((await api.get("/runs?idPrefix=ot")).runs)).toEqual(["other"]);
  expect(ids((await api.get(`/runs?until=${day(2)}`)).runs)).toEqual(["root"]);
});

test("a bad request gets a message that names the mistake", async () => {
  const { store } = createProject();
  storeRun(store, { id: "root" }, chat("a"));
  const api = appOver(store);
  const failures = {
    "/runs?limit=0": [400, /limit/],
    "/runs?since=yesterday": [400, /since/],
    "/runs?cursor=nonsense": [400, /nonsense/],
    "/runs/none": [404, /no run "none"/],
    "/runs/root/steps/9": [404, /no step 9/],
    "/runs/root/steps/x": [404, /no step x/],
    "/runs/root/blobs/ff": [404, /no such blob/],
    "/runs/root/forks": [405, /takes POST/],
  };
  for (const [path, [status, message]] of Object.entries(failures)) {
    const response = await api.request(path);
    expect([response.status, (await response.json()).error.message], path).toEqual([
      status,
      expect.stringMatching(message),
    ]);
  }
});

const FORK = '{ "at": 1, "live": true }';

// The 403 comes after validation, so it shows that the body was accepted.
test.each([
  [
    "with curl's content type",
    FORK,
    { "Content-Type": "application/x-www-form-urlencoded" },
    403,
    /never executes/,
  ],
  ["gzipped", gzipSync(FORK), { "Content-Encoding": "gzip" }, 403, /never executes/],
  ["cut short", FORK.slice(0, -1), {}, 400, /not JSON/],
  ["with a wrong field", FORK.replace("1", "0"), {}, 400, /body is not valid. at: /],
])("a JSON body that is sent %s is validated", async (_, body, headers, status, message) => {
  const { store } = createProject();
  storeRun(store, { id: "root" }, chat("a"));
  const response = await appOver(store).request("/runs/root/forks", { method: "POST", body, headers });
  expect([response.status, (await response.json()).error.message]).toEqual([
    status,
    expect.stringMatching(message),
  ]);
});

test("a live tape is followed from a half-written line to a sidecar update", async () => {
  const store = new Store({ dir: createProject().store });
  store.create();
  const path = store.tapePath("live");
  const writer = {
    entry: "program",
    script: null,
    node: "",
    timeZone: null,
    host: hostname(),
    pid: process.pid,
  };
  const lines = (...events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");
  const [start, end] = toolStep(2, { name: "slow", result: "done" });
  writeFileSync(
    path,
    lines(createHeader({ id: "live", createdAt: new Date().toISOString(), process: writer }), ...chat("Hi")),
  );
  const api = appOver(store.dir);

  const revisions = [];
  const parser = createParser({ onEvent: ({ data }) => revisions.push(JSON.parse(data).revision) });
  const stopped = new AbortController();
  const stream = (await api.request("/events?run=live")).body.pipeThrough(new TextDecoderStream());
  stream
    .pipeTo(new WritableStream({ write: (text) => parser.feed(text) }), { signal: stopped.signal })
    .catch(() => {});
  onTestFinished(() => stopped.abort());

  /** Waits until the stream has announced the state that the run is in, and gives that state. */
  async function announced() {
    await eventually(async () => (await api.get("/runs/live")).revision === revisions.at(-1)).toBe(true);
    const { summary, blame } = await api.get("/runs/live");
    return [
      summary.status,
      ...(await api.get("/runs/live/steps")).steps.map(({ status }) => status),
      blame?.step,
    ]
      .join(" ")
      .trim();
  }

  expect(await announced()).toBe("running ok");
  appendFileSync(path, lines(start) + lines(end).slice(0, 20));
  expect(await announced()).toBe("running ok open");
  expect((await api.get("/runs/live/steps/2")).step.status).toBe("open");
  appendFileSync(path, lines(end).slice(20));
  expect(await announced()).toBe("running ok ok");
  sealTape(path, { append: [{ type: "run.end", t: 300, status: "failed" }] });
  expect(await announced()).toBe("failed ok ok");
  expect((await api.get("/runs/live/steps/2")).step.result).toBe("done");
  store.updateSidecar("live", { blame: { step: 2, check: "true", message: "Step 2", probes: [] } });
  expect(await announced()).toBe("failed ok ok 2");
});

test("a long run's cached outline is used only while it is valid", async () => {
  const steps = (name) =>
    Array.from({ length: 600 }, (_, index) => [
      ...toolStep(index + 1, { name, args: index, result: "x ".repeat(1000) }),
    ]).flat();
  const store = storeRun(createProject().store, { id: "long" }, steps("first"));
  const cache = join(store.cacheDir("long"), "outline.jsonl");
  async function lastLabel(api = appOver(store.dir)) {
    await eventually(async () => (await api.get("/runs/long")).progress).toBe(1);
    return (await api.get("/runs/long/steps?page=1")).steps?.at(-1).label;
  }

  expect(await lastLabel()).toBe("first");
  const saved = readFileSync(cache, "utf8");
  writeFileSync(cache, saved.replace('"lastStep":600', '"lastStep":601'));
  expect((await appOver(store.dir).get("/runs/long")).lastStep, "a new server reads the file").toBe(601);

  const harms = [
    () => truncateSync(cache, 5000),
    () => rmSync(cache),
    () => writeFileSync(cache, saved.replaceAll('"first"', '"wrong"')),
  ];
  for (const harm of harms) {
    harm();
    const api = appOver(store.dir);
    await eventually(() => lastLabel(api)).toBe("first");
    expect(readFileSync(cache, "utf8") === saved).toBe(true);
  }

  storeRun(store.dir, { id: "long" }, steps("again"));
  expect(existsSync(cache)).toBe(false);
  expect(await lastLabel()).toBe("again");
});

test("a damaged tape is shown up to the line that is damaged", async () => {
  const store = new Store({ dir: createProject().store });
  store.create();
  const events = [createHeader({ id: "hurt", createdAt: new Date().toISOString() }), ...chat("Hi")];
  writeFileSync(
    store.tapePath("hurt"),
    `${events.map((event) => JSON.stringify(event)).join("\n")}\nnot json\n`,
  );
  const api = appOver(store.dir);
  await eventually(async () => (await api.get("/runs/hurt")).summary.damage).toMatch(/hurt\.retake:4: /);
  expect((await api.get("/runs/hurt/steps/1")).step.text).toBe("Hi");
});

test("a child process that wrote a tape is not called unrecorded", async () => {
  const { store } = createProject();
  const started = (target) => ({ type: "uncaptured", what: "process", target });
  storeRun(store, { id: "parent" }, [started("node child.js"), started("git status")]);
  storeRun(store, { id: "child", parent: { run: "parent", key: "node child.js" } }, []);
  const { notes } = await appOver(store).get("/runs/parent");
  expect(notes.map(({ note }) => note.target)).toEqual(["git status"]);
});

test("the workers that compare and export long runs stop with the server", async () => {
  const project = createProject();
  for (const id of ["a", "b"]) {
    storeRun(project.store, { id }, [
      ...toolStep(1, { name: "read", result: "long ".repeat(250_000) }),
      ...toolStep(2, { name: "sign", result: id }),
    ]);
  }
  const ui = await serveUi(project);
  expect(await ui.get("/diffs/a/b")).toMatchObject({
    firstDifference: 2,
    lines: [{ a: 1, b: 1 }, { difference: { index: 0 } }],
  });
  expect((await ui.get("/diffs/a/b/0")).changes).toEqual([{ field: "result", a: "a", b: "b" }]);
  await expect(ui.get("/diffs/a/b/1")).rejects.toThrow("404");

  const page = await (await ui.request("/runs/a/export?format=html")).text();
  expect(page).toMatch(/id="step-2"[\s\S]*<\/html>\n$/);
  await (await ui.request("/runs/b/export?format=html")).body.cancel();
  expect((await ui.stop()).code).toBe(0);
});

test("the link to a run is offered only while the server runs", async () => {
  const project = createProject();
  const id = "a";
  storeRun(project.store, { id }, chat("Hi"));
  project.write("browser", '#!/bin/sh\necho "$1" > opened; exit 3');
  chmodSync(project.path("browser"), 0o755);
  const env = { BROWSER: project.path("browser") };
  const ui = await serveUi(project, { args: ["last", "--port", "0", "--open"], env });
  await eventually(() => ui.output.stderr).toContain("Open the link yourself");
  const opened = new URL(readFileSync(project.path("opened"), "utf8"));
  expect(opened.href).not.toContain(ui.token);
  expect(statSync(opened).mode & 0o077).toBe(0);
  expect(readFileSync(opened, "utf8")).toContain(ui.link(`/runs/${id}`));
  const shown = async () => Object.values(await project.retake(["show", id])).join();
  expect(await shown()).toContain(ui.link(`/runs/${id}`));
  expect((await ui.stop()).code).toBe(0);
  expect(await shown()).not.toContain(ui.url);
});

test("a fork job runs from a valid step until it is stopped", async () => {
  const { project, model, hold, record } = await stockAgent();
  const id = await record();
  const ui = await serveUi(project, { env: model.env });
  const outOfRange = await ui.send("POST", `/runs/${id}/forks`, { at: 99, live: true });
  expect([outOfRange.status, (await outOfRange.json()).error.message]).toEqual([
    400,
    expect.stringContaining("99"),
  ]);
  hold();
  const job = await (await ui.send("POST", `/runs/${id}/forks`, { at: 4, live: true })).json();
  await eventually(() => model.requests.length).toBe(3);
  const stopped = await (await ui.send("DELETE", `/jobs/${job.id}`)).json();
  expect(stopped.result.outcome).toBe("interrupted");
  expect((await ui.get(`/runs/${stopped.run}`)).summary.status).toBe("interrupted");

  expect((await ui.get("/runs")).total).toBe(2);
});
