import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { RetakeError } from "../../src/base/errors.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { thisWriter } from "../../src/storage/liveness.ts";
import { EMPTY_PREFIX, extend, isSamePrefix } from "../../src/storage/prefix.ts";
import { ServerError } from "../../src/storage/remote/client.ts";
import { Follower } from "../../src/storage/remote/follower.ts";
import { RunQueue } from "../../src/storage/remote/run-queue.ts";
import { Store } from "../../src/storage/store.ts";
import { addRun, lines, readAll, tapeOf, toolStep } from "./runs.js";

const WRITER = { entry: "program", script: null, node: "v20", timeZone: null, ...thisWriter() };
const answer = (status, code) => new ServerError(new RetakeError(code, `HTTP ${status}`), { status });

function newStore() {
  const store = new Store({ dir: mkdtempSync(join(tmpdir(), "retake-test-")) });
  onTestFinished(() => rmSync(store.dir, { recursive: true }));
  store.create();
  return store;
}

function openRun(store, run) {
  writeFileSync(store.tapePath(run.id), tapeOf({ ...run, status: null, process: WRITER }));
  store.noteAdded(run);
}

/** A follower whose destination logs each call, and throws what `failure` returns for a run. */
function following(options) {
  const store = newStore();
  const server = {
    calls: [],
    tapes: new Map(),
    failure: () => undefined,
    async stat(id) {
      this.calls.push(id);
      if (this.failure(id)) throw this.failure(id);
      return this.tapes.get(id);
    },
    async append(id, after, bytes, stage) {
      if (!isSamePrefix((await this.stat(id)) ?? EMPTY_PREFIX, after)) return undefined;
      return this.tapes.set(id, { id, ...extend(after, bytes), stage, sidecar: {} }).get(id);
    },
  };
  const follower = new Follower(store, server, 0, options);
  function add(count, fields) {
    for (let n = 0; n < count; n++) {
      addRun(store, { id: `run${n}`, ...fields });
      follower.follow(`run${n}`);
    }
  }
  return { store, server, follower, add, round: () => follower.push(() => {}) };
}

test("a queue keeps its order through its file, and uses memory again once that is empty", () => {
  const queue = new RunQueue(newStore(), 2);
  for (const id of ["a", "a", "b", "c"]) queue.add(id);
  expect(queue.take()).toBe("a");
  queue.add("d".repeat(64));
  expect([queue.size, queue.holds("b"), queue.holds("c")]).toEqual([3, true, false]);
  expect([1, 2, 3, 4].map(() => queue.take())).toEqual(["b", "c", "d".repeat(64), undefined]);
  queue.add("e");
  expect(queue.holds("e")).toBe(true);
});

test("a server that fails is asked little, and gets every run once it is back", async () => {
  const { server, add, round } = following();
  add(250);
  for (const error of [answer(401, "bad_usage"), answer(429, "unavailable"), answer(500, "bad_input")]) {
    Object.assign(server, { failure: () => error, calls: [] });
    expect(await round()).toMatchObject({ outage: error, loss: undefined });
    expect(server.calls.length).toBeLessThan(32);
  }
  server.failure = () => undefined;
  expect([(await round()).isBehind, (await round()).isBehind]).toEqual([true, false]);
  expect(server.tapes.size).toBe(250);

  server.calls = [];
  await round();
  expect(server.calls).toEqual([]);
});

test.each([413, 500])("a run that always gets a %i is given up, and holds up no other", async (status) => {
  const { store, server, follower, add, round } = following();
  const error = answer(status, "bad_input");
  server.failure = (id) => id === "run0" && error;
  add(1);
  const losses = [];
  for (const id of ["a", "b", "c", "d"]) {
    addRun(store, { id });
    follower.follow(id);
    losses.push((await round()).loss);
  }
  expect(losses.filter(Boolean)).toEqual([error]);
  expect([...server.tapes.keys()]).toEqual(["a", "b", "c", "d"]);
});

test("a start-up goes once, with its children and before its requests, and is extended later", async () => {
  const { store, server, add, round } = following();
  openRun(store, { id: "boot" });
  addRun(store, { id: "migrate", parent: { run: "boot", key: "child" } });
  add(3, { startup: ["boot"] });
  await round();
  expect(server.calls.slice(-3)).toEqual(["run0", "run1", "run2"]);
  expect([...server.tapes.keys()].slice(0, 2).sort()).toEqual(["boot", "migrate"]);

  const { size } = server.tapes.get("boot");
  const more = lines(toolStep(1, "lazy"));
  appendFileSync(store.tapePath("boot"), more);
  await round();
  expect(server.tapes.get("boot")).toMatchObject({ size: size + more.length, stage: "live" });
});

test("a run is shipped if its tape appears later, even in a store that was wiped meanwhile", async () => {
  const { store, server, follower, add, round } = following();
  add(5);
  await round();
  follower.follow("late");
  rmSync(store.dir, { recursive: true });
  addRun(store, { id: "late" });
  await round();
  expect(server.tapes.has("late")).toBe(true);
});

test("a temporary store keeps its start-up and only its latest shipped runs", async () => {
  const { store, server, add, round } = following({ isTemporary: true });
  addRun(store, { id: "boot" });
  add(30, { startup: ["boot"] });
  await round();
  expect([server.tapes.size, store.ids().length, store.has("boot")]).toEqual([31, 21, true]);
});

test("two followers of one run leave one whole copy", async () => {
  const [store, copy] = [newStore(), new FolderRunStore(newStore())];
  const followers = [0, 1].map(() => new Follower(store, copy, 0));
  openRun(store, { id: "boot" });
  for (const follower of followers) follower.follow("boot");
  for (let n = 1; n <= 4; n++) {
    const rounds = followers.map(async (follower) => {
      appendFileSync(store.tapePath("boot"), lines([{ type: "stdout", t: n, text: "more" }]));
      return follower.push(() => {});
    });
    for (const { outage, loss } of await Promise.all(rounds)) expect(outage ?? loss).toBeUndefined();
  }
  expect(await readAll(copy, "boot")).toEqual(await readAll(new FolderRunStore(store), "boot"));
});
