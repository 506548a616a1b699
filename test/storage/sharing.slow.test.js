import { once } from "node:events";
import {
  appendFileSync,
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { pullRun } from "../../src/storage/pull.ts";
import { pushRun } from "../../src/storage/push.ts";
import { RemoteRunStore } from "../../src/storage/remote/remote-run-store.ts";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { Keys } from "../../src/storage/sql/keys.ts";
import { Store } from "../../src/storage/store.ts";
import { freePort } from "../support/databases.js";
import { serveModel } from "../support/model.js";
import { CLI, createProject } from "../support/project.js";
import { serve } from "../support/server.js";
import { startReplica } from "../support/team.js";
import { addRun, lines, readAll, tapeOf, toolStep } from "./runs.js";

const PATIENT = { timeout: 60_000, interval: 100 };
const AGENT = ["--", process.execPath, "agent.js"];

const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
const db = `sqlite:${join(dir, "team.db")}`;
let database;
let sharedServer;
let projects = 0;

beforeAll(async () => {
  database = await openTeamDatabase(db);
  sharedServer = await startReplica(["--db", db]);
});

afterAll(async () => {
  await sharedServer.stop();
  await database.close();
  rmSync(dir, { recursive: true });
});

/** A new project on a server over `"a database"` or `"the local store"`, and its write key. */
async function startTeam(on = "a database") {
  if (on === "a database") {
    return teamOf(sharedServer, (await new Keys(database).create(`shop${++projects}`, "write")).key);
  }
  const home = createProject();
  const { key } = await home.json(["keys", "create", "--project", "shop", "--role", "write"]);
  const server = await startReplica([], { env: { RETAKE_DIR: home.store } });
  onTestFinished(() => server.stop());
  return { home, ...teamOf(server, key) };
}

function teamOf(server, key) {
  const client = new RemoteRunStore({ url: server.url, key, patienceMs: 0 });
  const get = (path) => server.request(`/api${path}`, key);
  const runs = async () => (await (await get("/runs")).json()).runs;
  return { client, get, runs, env: { RETAKE_URL: server.url, RETAKE_KEY: key } };
}

async function agentProject() {
  const project = createProject();
  project.copyProgram("team/agent.js", "agent.js");
  const model = await serveModel(() => "Five dollars");
  return { project, model, store: new Store({ dir: project.store }) };
}

test("a run that is pushed and pulled elsewhere, or downloaded, replays identically", async () => {
  const { env, get } = await startTeam();
  const [here, there] = [await agentProject(), await agentProject()];
  const programEnv = { ...here.model.env, WORKER: "1" };
  const recorded = await here.project.retake(["record", "--name", "checkout", ...AGENT], { env: programEnv });
  const pushed = await here.project.json(["push", "last"], { env });
  expect(pushed).toHaveLength(2);
  expect(await here.project.json(["push", "--all"], { env })).toMatchObject([{ moved: 0 }, { moved: 0 }]);

  expect(await there.project.json(["pull", "checkout"], { env })).toEqual(pushed);
  expect(await there.project.json(["pull", pushed[0].id.slice(0, 6)], { env })).toMatchObject([
    { moved: 0 },
    { moved: 0 },
  ]);
  for (const { id } of pushed)
    expect(readFileSync(there.store.tapePath(id))).toEqual(readFileSync(here.store.tapePath(id)));

  expect((await there.project.retake(["replay", "checkout"])).code).toBe(4);
  const replayed = await there.project.retake(["replay", "checkout", ...AGENT], { env: programEnv });
  expect(replayed).toMatchObject({ code: 0, stdout: recorded.stdout });
  expect([here.model.requests.length, there.project.takeEffects()]).toEqual([1, []]);

  const exported = await here.project.retake(["export", "checkout", "--format", "tape"]);
  expect(exported.stdout).toContain(pushed[1].id);
  expect(await (await get(`/runs/${pushed[0].id}/export?format=tape`)).text()).toBe(exported.stdout);

  // Even where it takes the place of the run that was recorded here.
  await here.project.json(["pull", "--force", "checkout"], { env });
  expect((await here.project.retake(["replay", "checkout"])).code).toBe(4);
});

test.each([
  ["retake record", [CLI, "record", ...AGENT], { WORKER: "1" }],
  ["record()", ["agent.js"], { LIBRARY: "1" }],
  ["retake/register", ["--import", "retake/register", "agent.js"], {}],
])("under %s the server follows a run that is recorded as usual", async (_, args, mode) => {
  const { env, runs, client } = await startTeam();
  const { project, model, store } = await agentProject();
  const agent = project.start(process.execPath, args, {
    env: { ...env, ...model.env, ...mode, WAIT: "1" },
    input: null,
  });
  await expect
    .poll(runs, PATIENT)
    .toContainEqual(expect.objectContaining({ status: "running", stepCount: 2 }));
  agent.child.stdin.end();
  const { code, stderr } = await agent.done;
  expect(code).toBe(0);

  const local = await project.json(["list"]);
  expect(local).toHaveLength(mode.WORKER ? 2 : 1);
  expect(local.at(-1)).toMatchObject({ status: "completed", stepCount: 2, uncaptured: [] });
  // A machine may be too busy to answer within the short wait at exit. Then it must have been said.
  if (stderr.includes("retake push --all")) await project.json(["push", "--all"], { env });
  for (const { id } of local)
    expect((await pushRun(new FolderRunStore(store), client, id)).transfer.moved).toBe(0);
  await expect.poll(runs, PATIENT).toEqual(local);
});

test.each([
  ["exit", undefined, { code: 5, stdout: "" }],
  ["no handler", "SIGINT", { signal: "SIGINT", stdout: "listeners 0\n" }],
  ["own handler", "SIGTERM", { code: 7, stdout: "listeners 1\n" }],
  ["signal-exit", "SIGTERM", { signal: "SIGTERM", stdout: "listeners 1\nbye SIGTERM\n" }],
])("a server ships its last step and ends as it otherwise would: %s", async (how, signal, ending) => {
  const { env, client } = await startTeam();
  const project = createProject();
  project.copyProgram("team/shutdown.js", "app.js");
  const { child, done } = project.start(process.execPath, ["app.js", how], { env });
  if (signal) once(child.stdout, "data").then(() => child.kill(signal));
  const result = await done;
  expect(result).toMatchObject(ending);
  // A machine may be too busy to answer within the short wait at exit. Then it must have been said.
  if (result.stderr.includes("slow or not answering")) return;
  const [id] = new Store({ dir: project.store }).ids();
  expect(String(await readAll(client, id))).toContain(`"result":"${how}"`);
});

test("Ctrl-C ends a script that ships, also in synchronous code", async () => {
  const project = createProject();
  project.copyProgram("team/shutdown.js", "app.js");
  const env = { RETAKE_URL: (await serve(() => new Promise(() => {}))).url, RETAKE_KEY: "key" };
  const { child, done } = project.start(process.execPath, ["app.js", "busy script"], { env });
  once(child.stdout, "data").then(() => child.kill("SIGINT"));
  expect(await done).toMatchObject({ signal: "SIGINT", stderr: "" });
});

test.skipIf(process.platform === "win32")(
  "a run reaches the server from a folder that cannot be written",
  async () => {
    const { env, runs } = await startTeam();
    const project = createProject();
    project.copyProgram("team/shutdown.js", "app.js");
    const TMPDIR = project.path("tmp");
    mkdirSync(TMPDIR);
    chmodSync(TMPDIR, 0o777);
    chmodSync(project.dir, 0o555);
    // Root may write anywhere.
    const uid = process.getuid() || 65534;
    const ending = project.node(["app.js", "empty loop"], { uid, env: { ...env, TMPDIR, RETAKE_DIR: "" } });
    expect(await ending.finally(() => chmodSync(project.dir, 0o700))).toMatchObject({ code: 0 });
    await expect.poll(runs, PATIENT).toMatchObject([{ status: "completed", stepCount: 1 }]);
  },
);

test("a server that is down or silent costs only a warning and a later push", async () => {
  const { env, runs } = await startTeam();
  const { project, model } = await agentProject();
  const silent = await serve(() => new Promise(() => {}));
  for (const url of [`http://127.0.0.1:${await freePort()}`, silent.url]) {
    const result = await project.retake(["record", ...AGENT], {
      env: { ...env, ...model.env, RETAKE_URL: url },
    });
    expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining("Five dollars") });
    expect(result.stderr.match(/retake push --all/g)).toHaveLength(1);
  }
  await project.json(["push", "--all"], { env });
  expect(await runs()).toEqual(await project.json(["list"]));
});

test.each(["a database", "the local store"])(
  "transfers with %s resume where they were interrupted",
  async (on) => {
    const { client } = await startTeam(on);
    const [here, there] = [createProject(), createProject()].map(({ store }) => new Store({ dir: store }));
    const steps = Array.from({ length: 60 }, (_, index) =>
      toolStep(index + 1, "read", { result: `${index} `.repeat(40_000) }),
    );
    addRun(here, { id: "long", events: steps });
    here.updateSidecar("long", { tags: ["later"] });
    const breakingOff = (method) => {
      let calls = 0;
      const broken = (...args) =>
        ++calls > 1 ? Promise.reject(new Error("broke off")) : client[method](...args);
      return { stat: (id) => client.stat(id), [method]: broken };
    };

    await expect(pushRun(new FolderRunStore(here), breakingOff("append"), "long")).rejects.toThrow(
      "broke off",
    );
    const { transfer } = await pushRun(new FolderRunStore(here), client, "long");
    expect(transfer.moved).toBe(transfer.bytes - 1_000_000);

    await expect(pullRun(breakingOff("read"), there, "long")).rejects.toThrow("broke off");
    expect(there.ids()).toEqual([]);
    expect((await pullRun(client, there, "long")).moved).toBeLessThan(transfer.bytes);
    expect(readFileSync(there.tapePath("long")).equals(readFileSync(here.tapePath("long")))).toBe(true);
    expect(there.sidecar("long")).toEqual({ tags: ["later"] });
    expect(await client.find("lo")).toEqual(["long"]);

    // A growing tape: half a line waits, and a leftover of some other download is thrown away.
    writeFileSync(here.tapePath("open"), `${tapeOf({ id: "open", status: null })}{"type":"std`);
    await pushRun(new FolderRunStore(here), client, "open");
    mkdirSync(there.cacheDir("open"), { recursive: true });
    writeFileSync(join(there.cacheDir("open"), "pulled.part"), "leftover");
    await pullRun(client, there, "open");
    appendFileSync(here.tapePath("open"), `out","t":0,"text":"hi"}\n${lines(toolStep(1, "ping"))}`);
    const grown = (await pushRun(new FolderRunStore(here), client, "open")).transfer;
    expect((await pushRun(new FolderRunStore(there), client, "open")).transfer.moved).toBe(0);
    expect(await pullRun(client, there, "open")).toEqual(grown);
    expect(readFileSync(there.tapePath("open"))).toEqual(readFileSync(here.tapePath("open")));
  },
);

test("a different tape of the same run is replaced only by force, unless it is an import that has grown", async () => {
  const { client } = await startTeam();
  const store = new Store({ dir: createProject().store });
  const origin = { format: "atif", lacks: [] };
  for (const run of [{ id: "recorded" }, { id: "imported", origin }]) {
    addRun(store, run);
    await pushRun(new FolderRunStore(store), client, run.id);
    addRun(store, { ...run, events: [toolStep(1, "more")] });
  }
  await expect(pushRun(new FolderRunStore(store), client, "recorded")).rejects.toThrow("different tape");
  await expect(pullRun(client, store, "recorded")).rejects.toThrow("different tape");
  for (const [id, force] of [
    ["recorded", true],
    ["imported", false],
  ]) {
    const { transfer } = await pushRun(new FolderRunStore(store), client, id, { force });
    expect((await client.stat(id)).size).toBe(transfer.bytes);
  }
});

test("each mistake gets a clear message with no password in it", async () => {
  const { home, env } = await startTeam("the local store");
  const other = await serve((_, response) => response.writeHead(404).end("<html>"));
  const closed = await freePort();
  const cases = [
    [["pull", "x"], {}, "RETAKE_URL is not set"],
    [["pull", "x"], { ...env, RETAKE_KEY: "wrong" }, "unknown or revoked"],
    [["pull", "x"], env, 'no run "x"'],
    [["pull", "x"], { ...env, RETAKE_URL: other.url }, "does not answer as a Retake team server"],
    [
      ["pull", "x"],
      { ...env, RETAKE_URL: `${env.RETAKE_URL}/runs/x` },
      "does not answer as a Retake team server",
    ],
    [["pull", "x"], { ...env, RETAKE_URL: `http://me:hunter2@127.0.0.1:${closed}` }, "Cannot reach"],
    [["serve", "--db", `postgres://me:hunter2@127.0.0.1:${closed}/x`], {}, "ECONNREFUSED"],
    [["serve", "--db", "mysql://me:hunter2@localhost"], {}, "must start with postgres://"],
    [["keys", "create", "--project", "lab", "--role", "read"], {}, "holds one project"],
  ];
  for (const [args, caseEnv, problem] of cases) {
    const { code, stderr } = await home.retake(args, { env: caseEnv });
    expect([code, stderr]).toEqual([2, expect.stringContaining(problem)]);
    expect(stderr).not.toMatch(/hunter2|\n\s+at /);
  }
  const [{ id }] = await home.json(["keys", "list"]);
  await home.json(["keys", "revoke", id]);
  expect((await home.retake(["pull", "x"], { env })).stderr).toContain("revoked");
});
