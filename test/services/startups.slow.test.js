import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { exportAs } from "../../src/services/export.ts";
import { importPaths } from "../../src/services/import.ts";
import { redactRuns } from "../../src/services/redact.ts";
import { pruneRuns, removeRuns } from "../../src/services/removal.ts";
import { pullRuns, pushRuns } from "../../src/services/share.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { thisWriter } from "../../src/storage/liveness.ts";
import { Follower } from "../../src/storage/remote/follower.ts";
import { RemoteRunStore } from "../../src/storage/remote/remote-run-store.ts";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { Keys } from "../../src/storage/sql/keys.ts";
import { Store } from "../../src/storage/store.ts";
import { embeddedTapes } from "../../src/tape/linked.ts";
import { Tape } from "../../src/tape/tape.ts";
import { addRun, lines, readAll, tapeOf, toolStep } from "../storage/runs.js";
import { CHAT_RUNS } from "../storage/sessions.js";
import { startReplica } from "../support/team.js";

const root = mkdtempSync(join(tmpdir(), "retake-test-"));
const opened = [];
afterAll(async () => {
  for (const store of opened) await store.close();
  rmSync(root, { recursive: true });
});

function newStore() {
  opened.push(new FolderRunStore(new Store({ dir: mkdtempSync(join(root, "store-")) })));
  opened.at(-1).folder.create();
  return opened.at(-1);
}

/** A server's start-up, a child of that, and two requests. With `isLive` this process is the server. */
function served({ isLive = false } = {}) {
  const store = newStore();
  const { folder } = store;
  const boot = { id: "boot", events: [toolStep(1, "connect", { result: "walrus" })] };
  const process = { entry: "program", script: null, node: "v20", timeZone: null, ...thisWriter() };
  if (isLive) {
    writeFileSync(folder.tapePath("boot"), tapeOf({ ...boot, status: null, process }));
    folder.noteAdded(boot);
  } else addRun(folder, boot);
  addRun(folder, { id: "migrate", parent: { run: "boot", key: "child" } });
  addRun(folder, { id: "first", startup: ["boot"], createdAt: "2026-03-02T10:00:00.000Z" });
  addRun(folder, { id: "second", startup: ["boot"], createdAt: "2026-03-04T10:00:00.000Z" });
  return store;
}

function endBoot({ folder }) {
  appendFileSync(folder.tapePath("boot"), lines([{ type: "run.end", t: 9, status: "completed" }]));
  folder.noteChanged("boot");
}

const grow = ({ folder }) => appendFileSync(folder.tapePath("boot"), lines(toolStep(2, "lazy")));
const idsOf = (runs) => runs.map(({ id }) => id).sort();
const bootOf = async (store) => String(await readAll(store, "boot"));
const carriedBy = (path) => embeddedTapes(Tape.open(path)).map(({ header }) => header.id);

async function exported({ folder }, run) {
  return (await exportAs(folder, run, { output: join(folder.dir, `${run}.retake`) })).path;
}

async function transfers(outcomes) {
  const all = [];
  for await (const { transfer, error } of outcomes)
    all.push(error?.message ?? [transfer.id, transfer.moved > 0]);
  return all;
}

test("exports carry the start-up, and imports keep its longest part, in any order", async () => {
  const [here, there] = [served({ isLive: true }), newStore()];
  const first = await exported(here, "first");
  grow(here);
  const second = await exported(here, "second");
  expect(carriedBy(first)).toEqual(["boot", "migrate"]);

  const warnings = [];
  const options = { onWarning: (text) => warnings.push(text) };
  for (const { folder } of [there, here]) {
    expect((await importPaths(folder, [first, second, first], options)).files.failed).toBe(0);
  }
  expect([there.folder.ids().sort(), warnings]).toEqual([["boot", "first", "migrate", "second"], []]);
  expect(await bootOf(there)).toContain("lazy");
  expect((await here.state("boot")).stage).toBe("live");
});

test("redacting a request reaches its start-up", async () => {
  const store = served();
  redactRuns(store.folder, { runs: ["first"], patterns: ["walrus"] });
  expect(await bootOf(store)).not.toContain("walrus");
});

test("redacting reaches the start-up of a server that lives, once that has ended", async () => {
  const store = served({ isLive: true });
  const redact = (text = "walrus") => redactRuns(store.folder, { runs: ["first"], patterns: [text] })[1];
  expect(redact("narwhal")).toEqual({ id: "boot", status: "unchanged" });
  expect(redact()).toMatchObject({ id: "boot", status: "skipped" });
  endBoot(store);
  expect(redact()).toEqual({ id: "boot", status: "redacted" });
  expect(await bootOf(store)).not.toContain("walrus");
  expect((await store.state("boot")).stage).toBe("live");
});

test("rm refuses a start-up that is needed, and removes it with its last request", async () => {
  const store = served();
  for (const id of ["boot", "migrate"])
    await expect(removeRuns(store, [id], { force: true })).rejects.toThrow("holds the start-up of a server");
  expect(idsOf(await removeRuns(store, ["first"]))).toEqual(["first"]);
  expect(idsOf(await removeRuns(store, ["second"]))).toEqual(["boot", "migrate", "second"]);
  expect(store.folder.ids()).toEqual([]);
});

test("prune keeps an old start-up until its last request goes", async () => {
  const store = served();
  const before = (day) => ({ olderThanMs: Date.now() - Date.parse(day) });
  expect(idsOf(await pruneRuns(store, before("2026-03-03")))).toEqual(["first"]);
  expect(idsOf(await pruneRuns(store, before("2026-03-05")))).toEqual(["boot", "migrate", "second"]);
});

test("the start-up of a server that lives outlasts its requests", async () => {
  const store = served({ isLive: true });
  expect(idsOf(await pruneRuns(store, { maxBytes: 0 }, { dryRun: true }))).toEqual(["first", "second"]);
  expect(idsOf(await removeRuns(store, ["first", "second"]))).toEqual(["first", "second"]);
});

test("prune keeps the ended start-up of a server that lives, though no request names it", async () => {
  const store = served({ isLive: true });
  await removeRuns(store, ["first", "second"]);
  endBoot(store);
  expect(await pruneRuns(store, { maxBytes: 0 })).toEqual([]);
});

describe("a team server", () => {
  let database, server;
  beforeAll(async () => {
    const db = `sqlite:${join(root, "team.db")}`;
    database = await openTeamDatabase(db);
    server = await startReplica(["--db", db]);
  });
  afterAll(async () => {
    await server?.stop();
    await database?.close();
  });

  async function member(project) {
    const { key } = await new Keys(database).create(project, "write");
    const client = new RemoteRunStore({ url: server.url, key, patienceMs: 0 });
    const request = (path, init) => server.request(`/api${path}`, key, init);
    return { client, request };
  }

  test("gets and gives an open start-up once, and then its rest", async () => {
    const { client, request } = await member("travel");
    const [here, there, imported] = [served({ isLive: true }), newStore(), newStore()];
    await importPaths(imported.folder, [await exported(here, "first")]);
    const all = [
      ["first", true],
      ["boot", true],
      ["migrate", true],
    ];
    expect(await transfers(pushRuns(here.folder, client, ["first"]))).toEqual(all);
    expect(await transfers(pullRuns(client, there.folder, ["first"]))).toEqual(all);
    expect((await there.catalog.runs({ ids: ["boot"], limit: 1 })).runs[0].status).not.toBe("running");

    grow(here);
    const rest = [
      ["second", true],
      ["boot", true],
      ["migrate", false],
    ];
    expect(await transfers(pushRuns(here.folder, client, ["second"]))).toEqual(rest);
    await transfers(pushRuns(imported.folder, client, ["first"], { force: true }));
    for (const copy of [there, imported]) {
      expect(await transfers(pullRuns(client, copy.folder, ["second"]))).toEqual(rest);
      expect(await bootOf(copy)).toBe(await bootOf(here));
    }
    expect(idsOf(await removeRuns(there, ["first", "second"]))).toHaveLength(4);

    const file = join(root, "download.retake");
    writeFileSync(file, await (await request("/runs/second/export?format=tape")).text());
    expect(carriedBy(file)).toEqual(["boot", "migrate"]);
  });

  test("removes a start-up only with its last request", async () => {
    const { client, request } = await member("removal");
    await transfers(pushRuns(served().folder, client, "all"));
    const remove = async (id) => {
      const headers = { "Content-Type": "application/json" };
      const body = JSON.stringify({ runs: [id] });
      return (await request("/removals", { method: "POST", headers, body })).json();
    };
    await expect(client.remove("boot")).rejects.toThrow("holds the start-up");
    expect((await remove("boot")).error.message).toContain("holds the start-up");
    expect(await remove("first")).toEqual({ removed: ["first"] });
    expect(await remove("second")).toEqual({ removed: ["second", "boot", "migrate"] });
  });

  test("takes an uploaded request with its start-up", async () => {
    const { client, request } = await member("upload");
    const body = readFileSync(await exported(served({ isLive: true }), "first"));
    const headers = { "Content-Type": "application/octet-stream" };
    expect((await request("/imports?name=bug.retake", { method: "POST", headers, body })).status).toBe(200);
    const there = newStore();
    await transfers(pullRuns(client, there.folder, ["last"]));
    expect(there.folder.ids().sort()).toEqual(["boot", "first", "migrate"]);
  });

  test("takes no copy of an erased user's run, nor a fork of one", async () => {
    const { client } = await member("erasure");
    const { folder } = newStore();
    for (const run of CHAT_RUNS) addRun(folder, run);
    await transfers(pushRuns(folder, client, "all"));
    expect(await client.removeUser(["ann"], {})).toHaveLength(3);

    addRun(folder, { id: "later", forkedFrom: { run: "ann1", step: 1 } });
    const kinds = [];
    for await (const outcome of pushRuns(folder, client, "all")) kinds.push(...Object.keys(outcome));
    expect(kinds.filter((kind) => kind !== "transfer")).toEqual(Array(4).fill("skipped"));
    expect((await transfers(pushRuns(folder, client, ["ann2"])))[0]).toContain("erased");
    const follower = new Follower(folder, client, 0);
    follower.follow("ann1");
    const { loss, outage } = await follower.push(() => {});
    expect(loss ?? outage).toBeUndefined();
    expect(idsOf((await client.catalog.runs({ limit: 9 })).runs)).toEqual(["bob1"]);
  });
});
