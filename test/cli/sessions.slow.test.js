import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { Keys } from "../../src/storage/sql/keys.ts";
import { Store } from "../../src/storage/store.ts";
import { addRun } from "../storage/runs.js";
import { CHAT_RUNS } from "../storage/sessions.js";
import { freePort } from "../support/databases.js";
import { serveModel } from "../support/model.js";
import { CLI, createProject } from "../support/project.js";
import { serve } from "../support/server.js";
import { startReplica } from "../support/team.js";

const AGENT = `
import { currentRunId, label, score, tool } from "retake";
const signIn = tool("signIn", async () => label({ user: process.env.WHO, metadata: { seats: 2n } }));
const ask = (content) => fetch(process.env.MODEL + "/v1/chat/completions", {
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ model: "gpt-4o", messages: [{ role: "user", content }] }),
}).then((reply) => reply.text());

label({ session: 42, tags: ["prod"] });
await score(currentRunId(), { name: "early", value: 1 });
await signIn();
await ask("Run " + currentRunId() + (process.env.EDIT ?? ""));
await score(process.env.SCORED ?? currentRunId(), { name: process.env.SCORE ?? "thumbs", value: 0, comment: "Bad" });
console.log(currentRunId());
`;

const SERVER = `
import { createServer } from "node:http";
import { currentRunId, label, score } from "retake";
const server = createServer(async (request, response) => {
  const [, action, value] = request.url.split("/");
  if (action === "stop") process.exit();
  label({ session: "chat", user: value });
  if (action === "scored") await score(currentRunId(), { name: "thumbs", value: 1 });
  await fetch(process.env.MODEL + "/v1/chat/completions", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages: [{ role: "user", content: "Hello" }] }),
  }).then((reply) => reply.text());
  response.end(currentRunId());
}).listen(0, "127.0.0.1", () => console.error("port " + server.address().port));
`;

const FEEDBACK = `
import { currentRunId, label, score } from "retake";
label({ user: "nobody" });
await score(currentRunId(), { name: "none", value: 1 });
await score(process.argv[2], { name: "thumbs", value: 1 });
console.log(await score("id", { name: "thumbs", value: "good" }).catch((error) => error.code));
`;

const teamDir = mkdtempSync(join(tmpdir(), "retake-test-"));
let database;
let server;
let teams = 0;

beforeAll(async () => {
  const db = `sqlite:${join(teamDir, "team.db")}`;
  database = await openTeamDatabase(db);
  server = await startReplica(["--db", db]);
});
afterAll(async () => {
  await server.stop();
  await database.close();
  rmSync(teamDir, { recursive: true });
});

async function newTeam() {
  const name = `shop${++teams}`;
  const keyTo = async (role) => (await new Keys(database).create(name, role)).key;
  const key = await keyTo("write");
  const get = async (path) => (await server.request(path, key)).json();
  return { keyTo, get, env: { RETAKE_URL: server.url, RETAKE_KEY: key } };
}

test("a program labels and scores its run, and only a fork with real effects scores again", async () => {
  const project = createProject({ "agent.js": AGENT });
  const store = new Store({ dir: project.store });
  const env = { MODEL: (await serveModel(() => "Hi")).url, WHO: "ann" };
  const id = (await project.retake(["record", "--", "node", "agent.js"], { env })).stdout.trim();
  const names = () => store.sidecar(id).scores.map(({ name }) => name);
  const follow = (args, more) =>
    project.retake(args, { env: { ...env, SCORED: id, SCORE: "again", ...more } });

  expect(await follow(["replay", id])).toMatchObject({ code: 0, stdout: `${id}\n` });
  expect((await follow(["replay", id], { EDIT: "!" })).code).toBe(3);
  expect((await follow(["fork", id, "--at", "2"])).code).toBe(0);
  expect(names()).toEqual(["early", "thumbs"]);
  expect((await follow(["fork", id, "--at", "2", "--live", "all"])).code).toBe(0);
  expect(names()).toEqual(["early", "thumbs", "again"]);

  const labels = { session: "42", user: "ann", tags: ["prod"], metadata: { seats: "2" } };
  expect(await project.json(["list", "--user", "ann"])).toMatchObject([
    { ...labels, scores: [] },
    labels,
    { ...labels, id },
  ]);
});

test.each([["\\w+@acme\\.com"], [{ pattern: "\\w+@acme\\.com", pseudonym: true }]])(
  "a user whom %j hides is found and erased by the real value, here and on the team server",
  async (email) => {
    const project = createProject({
      "agent.js": AGENT,
      "retake.config.json": JSON.stringify({ redact: { email } }),
    });
    const team = await newTeam();
    const env = { MODEL: (await serveModel(() => "Hi")).url, ...team.env };
    const record = async (WHO) =>
      (await project.retake(["record", "--", "node", "agent.js"], { env: { ...env, WHO } })).stdout.trim();
    const [ann, bob] = [await record("ann@acme.com"), await record("bob@acme.com")];
    const shipped = await team.get("/api/runs?session=42");
    expect(shipped.runs.map(({ scores }) => scores.length)).toEqual([2, 2]);
    expect(JSON.stringify(shipped)).not.toMatch(/\b(ann|bob)@/);

    const removal = await project.retake(["rm", "--user", "ann@acme.com"], { env });
    expect(removal.stderr).toMatch(/removed 1 run, .*\n.*removed 1 run on http/);
    expect(removal.stdout).toContain(ann);
    expect(await project.json(["list", "--user", "bob@acme.com"])).toMatchObject([{ id: bob }]);
    expect((await team.get("/api/runs")).runs).toMatchObject([{ id: bob }]);
  },
);

test("a run that only the team server has is tagged, scored, read as a session and erased there", async () => {
  const project = createProject({ "feedback.js": FEEDBACK });
  const { keyTo, get, env } = await newTeam();
  const other = project.path("other");
  for (const run of CHAT_RUNS) addRun(new Store({ dir: other }), run);
  await project.retake(["push", "--all"], { env: { ...env, RETAKE_DIR: other } });

  expect(await project.node(["feedback.js", "ann1"], { env })).toMatchObject({
    stdout: "bad_input\n",
    stderr: "",
  });
  expect(existsSync(project.store)).toBe(false);
  expect(await project.json(["tag", "ann1", "bug"], { env })).toMatchObject({
    tags: ["bug"],
    scores: [{ value: 1 }],
  });
  await project.json(["score", "ann2", "stars", "4"], { env });
  expect((await get("/api/runs")).total).toBe(4);
  expect((await get("/api/turns?session=chat-1")).turns).toMatchObject([
    { run: "ann1", scores: [{ name: "thumbs" }] },
    { run: "ann2", scores: [{ name: "stars" }] },
  ]);

  const reader = { ...env, RETAKE_KEY: await keyTo("read") };
  expect((await project.retake(["rm", "--user", "ann"], { env: reader })).stderr).toContain("may only read");
  expect(await project.json(["rm", "--user", "ann"], { env })).toHaveLength(3);
  expect((await get("/api/runs")).runs).toMatchObject([{ id: "bob1" }]);
  for (const name of readdirSync(teamDir))
    expect(readFileSync(join(teamDir, name), "latin1")).not.toMatch(/leeds|chat-1/i);

  const down = { ...env, RETAKE_URL: `http://127.0.0.1:${await freePort()}` };
  const refused = await project.retake(["rm", "--user", "bob"], { env: down });
  expect(refused.code).not.toBe(0);
  expect(refused.stderr).toContain("still on the team server");
});

test("a request that is scored is kept though it is outside the sample, and replays with its id", async () => {
  const project = createProject({
    "app.js": SERVER,
    "retake.config.json": '{ "requests": { "sample": 0 } }',
  });
  const env = { MODEL: (await serveModel(() => "Hi")).url };
  const app = project.start(process.execPath, [CLI, "record", "--", "node", "app.js"], { env });
  const [, port] = await vi.waitUntil(() => /port (\d+)/.exec(app.output.stderr), { timeout: 60_000 });
  const get = async (path) => (await fetch(`http://127.0.0.1:${port}${path}`)).text();
  await get("/plain/bob");
  const id = await get("/scored/ann");
  await get("/stop").catch(() => {});
  await app.done;

  const request = { method: "GET", path: "/scored/ann", status: 200 };
  expect(await project.json(["list"])).toMatchObject([{ id, user: "ann", request, scores: [{ value: 1 }] }]);
  expect(await project.retake(["replay", "last"], { env })).toMatchObject({ code: 0 });
  expect((await project.retake(["rm", "--user", "ann"])).stderr).toContain("removed 1 run,");
  expect(new Store({ dir: project.store }).ids()).toEqual([]);
});

test("score() resolves while the store cannot be written and the team server does not answer", async () => {
  const project = createProject({ "feedback.js": FEEDBACK, store: "not a folder" });
  const silent = await serve(() => new Promise(() => {}));
  const env = { RETAKE_DIR: project.path("store"), RETAKE_URL: silent.url, RETAKE_KEY: "key" };
  const { code, stdout, stderr } = await project.node(["feedback.js", "ann1"], { env });
  expect({ code, stdout }).toEqual({ code: 0, stdout: "bad_input\n" });
  expect(stderr).toContain("a score could not be saved");
});

test("list, show and show --session print requests", async () => {
  const project = createProject();
  for (const run of CHAT_RUNS) addRun(new Store({ dir: project.store }), run);
  const printed = async (...args) => (await project.retake(args)).stdout;
  expect(await printed("list", "--session", "chat-2")).toMatch(/NAME\nbob1 .* POST \/api\/chat 200\n$/);
  const shown = await printed("show", "ann2");
  expect(shown).toMatch(/Session chat-1\nUser +ann\nRequest POST \/api\/chat.*kiwi.*Response 201.*mango/s);
  expect(shown).not.toContain("x-client");
  expect(await printed("show", "ann2", "--raw")).toContain("x-client: zebra");
  expect(await printed("show", "--session", "chat-1")).toMatch(
    /2 turns.*ann1.*parcel.*Leeds.*ann2.*Refund it.*1 fork/s,
  );
});
