// What every RunStore must do alike.
import { copyFileSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { tagRun } from "../../src/services/labels.ts";
import { traceBuilder } from "../../src/services/project/ingest.ts";
import { sqlProjects } from "../../src/services/project/team.ts";
import { readHeader } from "../../src/storage/find-run.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { EMPTY_PREFIX, extend, PIECE_BYTES } from "../../src/storage/prefix.ts";
import { pullRun } from "../../src/storage/pull.ts";
import { pushRun } from "../../src/storage/push.ts";
import { RemoteRunStore } from "../../src/storage/remote/remote-run-store.ts";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { Indexer } from "../../src/storage/sql/indexer.ts";
import { Keys } from "../../src/storage/sql/keys.ts";
import { Store } from "../../src/storage/store.ts";
import { startReplica } from "../support/team.js";
import { addRun, lines, PRICES, RUNS, readAll, tapeOf, testQueries, toolStep } from "./runs.js";

const FORMAT_1 = fileURLToPath(new URL("../fixtures/tapes/v1/recorded.retake", import.meta.url));

const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
const newFolder = () => new Store({ dir: mkdtempSync(join(dir, "store-")) });
const serverDb = `sqlite:${join(dir, "server.db")}`;
let count = 0;
let database;
let projects;
let serverDatabase;
let server;

beforeAll(async () => {
  database = await openTeamDatabase(`sqlite:${join(dir, "own.db")}`);
  const config = () => ({});
  const indexer = new Indexer({ database, buildTape: traceBuilder(config), onFault: console.error });
  projects = sqlProjects(database, indexer, { config });
  serverDatabase = await openTeamDatabase(serverDb);
  server = await startReplica(["--db", serverDb], { config: { prices: PRICES } });
});

afterAll(async () => {
  await Promise.all([server.stop(), projects.close()]);
  await Promise.all([database.close(), serverDatabase.close()]);
  rmSync(dir, { recursive: true });
});

const STORES = {
  "a folder": () => new FolderRunStore(newFolder()),
  "a database": () => projects.get(`project${++count}`).store,
  async "a team server"() {
    const { key } = await new Keys(serverDatabase).create(`project${++count}`, "write");
    return new RemoteRunStore({ url: server.url, key, patienceMs: 0 });
  },
};

const put = (store, run) => store.append(run.id, EMPTY_PREFIX, tapeOf(run), "sealed");

describe.each(Object.keys(STORES))("%s", (kind) => {
  async function newStore() {
    const store = await STORES[kind]();
    onTestFinished(() => store.close());
    return store;
  }

  async function namesOn(store, id) {
    const tape = await store.open(id);
    onTestFinished(() => tape.close());
    return [...tape.events()].flatMap(({ name }) => name ?? []);
  }

  test.each(["missing", "../up", ""])("finds nothing under the id %j", async (id) => {
    const store = await newStore();
    const found = [store.state(id), store.stat(id), store.open(id), store.localPath(id)];
    expect(await Promise.all(found)).toEqual([undefined, undefined, undefined, undefined]);
  });

  test("appends only to the exact prefix that it holds", async () => {
    const store = await newStore();
    const [start, more] = [tapeOf({ id: "a", status: null }), lines(toolStep(1, "ping"))];
    const held = await store.append("a", EMPTY_PREFIX, start, "live");
    expect(await store.append("a", EMPTY_PREFIX, start, "live")).toBeUndefined();
    expect(await store.append("a", { ...held, checksum: 1 }, more, "live")).toBeUndefined();
    await store.append("a", held, more, "sealed");
    expect(await store.stat("a")).toEqual({ id: "a", ...extend(held, more), stage: "sealed", sidecar: {} });
    expect(await readAll(store, "a")).toEqual(Buffer.concat([start, more]));
  });

  test("never appends to a sealed tape", async () => {
    const store = await newStore();
    const held = await put(store, { id: "a" });
    expect(await store.append("a", held, lines(toolStep(1, "late")), "sealed")).toBeUndefined();
  });

  test("opens a growing tape as it is now", async () => {
    const store = await newStore();
    const held = await store.append("a", EMPTY_PREFIX, tapeOf({ id: "a", status: null }), "live");
    const { version } = await store.state("a");
    expect(await namesOn(store, "a")).toEqual([]);
    await store.append("a", held, lines(toolStep(1, "ping")), "live");
    expect((await store.state("a")).version).not.toBe(version);
    expect(await namesOn(store, "a")).toEqual(["ping"]);
    expect(readHeader(await store.localPath("a")).id).toBe("a");
  });

  test("opens the new tape of a run that was replaced", async () => {
    const store = await newStore();
    for (const name of ["first", "second"]) {
      await store.remove("a");
      await put(store, { id: "a", events: [toolStep(1, name)] });
      expect(await namesOn(store, "a")).toEqual([name]);
    }
  });

  test("keeps a run whole until all of its replacement has arrived, and resumes from there", async () => {
    const [store, source] = [await newStore(), new FolderRunStore(newFolder())];
    const before = await put(store, { id: "a", events: [toolStep(1, "old")] });
    await store.updateSidecar("a", { tags: ["reviewed"] });
    await put(source, { id: "a", events: [toolStep(1, "new", { result: "-".repeat(3.5 * PIECE_BYTES) })] });

    let pieces = 0;
    function onPiece() {
      if (++pieces === 3) throw new Error("cut off");
    }
    await expect(pushRun(source, store, "a", { force: true, onPiece })).rejects.toThrow("cut off");
    expect(await store.stat("a")).toEqual({ ...before, sidecar: { tags: ["reviewed"] } });
    expect(await namesOn(store, "a")).toEqual(["old"]);

    const { transfer } = await pushRun(source, store, "a", { force: true });
    expect(transfer.moved).toBeLessThan(2 * PIECE_BYTES);
    expect(await store.stat("a")).toEqual({ ...(await source.stat("a")), sidecar: { tags: ["reviewed"] } });
    expect(await namesOn(store, "a")).toEqual(["new"]);
  });

  test("refuses a replacement with the wrong checksum, or of a tape that has changed", async () => {
    const store = await newStore();
    const held = await put(store, { id: "a" });
    const bytes = tapeOf({ id: "a", name: "other" });
    const whole = { ...extend(EMPTY_PREFIX, bytes), stage: "sealed", of: held.checksum };
    await expect(store.replace("a", { ...whole, checksum: 1 }, 0, bytes)).rejects.toThrow("checksum");
    expect(await store.replace("a", { ...whole, of: 1 }, 0, bytes)).toBeUndefined();
    expect(await store.stat("a")).toEqual(held);
  });

  test("a push and a pull keep the tags and scores of both sides", async () => {
    const [store, own] = [await newStore(), new FolderRunStore(newFolder())];
    const score = (name, value) => ({ name, value, comment: null });
    for (const side of [store, own]) await put(side, { id: "a" });
    await store.updateSidecar("a", { tags: ["theirs"], scores: [score("thumbs", 0)] });
    await own.updateSidecar("a", { tags: ["mine"], scores: [score("thumbs", 1), score("speed", 3)] });
    await pushRun(own, store, "a");
    const scores = [score("thumbs", 0), score("speed", 3)];
    expect((await store.state("a")).sidecar).toEqual({ tags: ["theirs", "mine"], scores });

    await own.updateSidecar("a", { tags: ["later"] });
    await pullRun(store, own.folder, "a");
    expect(own.folder.sidecar("a")).toEqual({
      tags: ["later", "theirs", "mine"],
      scores: [score("thumbs", 1), score("speed", 3)],
    });
  });

  // A server changes labels in its own store, and never through a client.
  test.skipIf(kind === "a team server")(
    "keeps both a tag and a push that come at the same time",
    async () => {
      const store = await newStore();
      await put(store, { id: "a" });
      await Promise.all([
        tagRun({ store, config: () => ({}) }, "a", { add: ["given"] }),
        store.updateSidecar("a", { tags: ["pushed"] }, { merge: true }),
      ]);
      expect((await store.state("a")).sidecar.tags.toSorted()).toEqual(["given", "pushed"]);
    },
  );

  test("keeps the sidecar fields that an update leaves out", async () => {
    const store = await newStore();
    await put(store, { id: "a" });
    await store.updateSidecar("a", { tags: ["later"], note: 1 });
    await store.updateSidecar("a", { note: 2 });
    expect((await store.state("a")).sidecar).toEqual({ tags: ["later"], note: 2 });
  });

  test("lists the runs that a run started, indirectly too, oldest first", async () => {
    const store = await newStore();
    const child = (id, run, second) => ({
      id,
      parent: { run, key: id },
      createdAt: `2026-03-01T10:00:0${second}.000Z`,
    });
    const runs = [{ id: "a" }, child("late", "a", 3), child("early", "a", 1), child("nested", "early", 2)];
    for (const run of [...runs, child("other", "b", 1)]) await put(store, run);
    await store.catalog.revision();
    expect((await store.linkedRuns("a"))().map(({ id }) => id)).toEqual(["early", "nested", "late"]);
  });

  /** Pushes a run to a new store of this kind, and checks that pulling it gives the same bytes. */
  async function copyThrough(folder, id) {
    const store = await newStore();
    await pushRun(new FolderRunStore(folder), store, id);
    const pulled = newFolder();
    await pullRun(store, pulled, id);
    expect(await readAll(new FolderRunStore(pulled), id)).toEqual(
      await readAll(new FolderRunStore(folder), id),
    );
    return store;
  }

  test("indexes a format 1 tape that it copies unchanged", async () => {
    const { id, version } = readHeader(FORMAT_1);
    expect(version).toBe(1);
    const folder = newFolder();
    folder.create();
    copyFileSync(FORMAT_1, folder.tapePath(id));
    const { catalog } = await copyThrough(folder, id);
    expect((await catalog.runs({ limit: 2 })).runs).toMatchObject([
      { id, status: "completed", stepCount: 6 },
    ]);
    expect((await catalog.search({ text: "recorded", limit: 1 })).hits).toMatchObject([{ run: id }]);
  });

  test("indexes a format 2 tape that it copies unchanged, with a step of an unknown kind", async () => {
    const folder = newFolder();
    const events = [
      { type: "step.start", t: 0, n: 1, kind: "teleport", name: "beam", args: null },
      { type: "step.send", t: 1, n: 1, text: "energize" },
      { type: "step.end", t: 2, n: 1, outcome: "ok" },
    ];
    addRun(folder, { id: "a", events });
    expect(readHeader(folder.tapePath("a")).version).toBe(2);
    const { catalog } = await copyThrough(folder, "a");
    expect((await catalog.runs({ limit: 2 })).runs).toMatchObject([{ id: "a", stepCount: 1 }]);
    expect((await catalog.search({ text: "energize", limit: 2 })).hits).toMatchObject([
      { run: "a", step: 1 },
    ]);
  });

  test("is a source that a run can be pushed from", async () => {
    const [store, destination] = [await newStore(), await STORES["a database"]()];
    await put(store, { id: "a", events: [toolStep(1, "ping")] });
    await store.updateSidecar("a", { tags: ["later"] });
    await pushRun(store, destination, "a");
    expect(await destination.stat("a")).toEqual(await store.stat("a"));
  });
});

describe("a team server's catalog, over HTTP", () => {
  let store;
  beforeAll(async () => {
    store = await STORES["a team server"]();
    for (const run of RUNS) await put(store, run);
  });
  testQueries(() => store.catalog);
});

test("a team server's SQLite files hold no text of a run that was removed", async () => {
  const store = await STORES["a team server"]();
  await put(store, { id: "a", events: [toolStep(1, "read", { result: "zanzibar" })] });
  expect((await store.catalog.search({ text: "zanzibar", limit: 1 })).hits).toHaveLength(1);
  await store.remove("a");
  for (const name of ["server.db", "server.db-wal"]) {
    expect(readFileSync(join(dir, name)).includes("zanzibar"), name).toBe(false);
  }
});
