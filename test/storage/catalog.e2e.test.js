import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { LocalCatalog } from "../../src/storage/catalog/local.ts";
import { passagesOf } from "../../src/storage/catalog/passages.ts";
import { Store } from "../../src/storage/store.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { Tape } from "../../src/tape/tape.ts";
import {
  addRun,
  lines,
  message,
  modelStep,
  PRICES,
  RUNS,
  tapeOf,
  testQueries,
  testSingleRuns,
  toolStep,
} from "./runs.js";

const config = vi.hoisted(() => ({}));
vi.mock("../../src/storage/config.ts", () => ({ loadConfig: () => config }));
config.prices = PRICES;

function open(runs, whenDone = onTestFinished) {
  const store = new Store({ dir: mkdtempSync(join(tmpdir(), "retake-test-")) });
  for (const run of runs) addRun(store, run);
  const catalog = new LocalCatalog(store);
  whenDone(async () => {
    await catalog.close();
    rmSync(store.dir, { recursive: true });
  });
  const ids = async () => (await catalog.runs({ limit: 1000 })).runs.map(({ id }) => id);
  const hits = async (text) =>
    (await catalog.search({ text, limit: 10 })).hits.map(({ run, step }) => [run, step]);
  return { store, catalog, ids, hits, file: join(store.dir, "catalog-3.db") };
}

describe("queries", () => {
  let opened;
  let close;
  beforeAll(() => {
    opened = open(RUNS, (cleanUp) => (close = cleanUp));
  });
  afterAll(() => close());
  testQueries(() => opened.catalog);
});

testSingleRuns((run) => open([run]).catalog);

test("follows a live run until its writer is killed", async () => {
  const { store, catalog, hits } = open([]);
  const writer = spawn(process.execPath, ["-e", "process.stdin.resume()"]);
  onTestFinished(() => writer.kill());
  const process_ = { entry: "program", script: null, timeZone: null, host: hostname(), pid: writer.pid };
  store.create();
  writeFileSync(store.tapePath("live"), tapeOf({ id: "live", status: null, process: process_ }));
  const summary = async () => (await catalog.runs({ limit: 1 })).runs[0];
  expect(await summary()).toMatchObject({ status: "running", stepCount: 0 });
  const revision = await catalog.revision();
  expect(await catalog.revision()).toBe(revision);

  appendFileSync(store.tapePath("live"), lines(toolStep(1, "ping", { result: "pong" })));
  expect(await summary()).toMatchObject({ status: "running", stepCount: 1 });
  expect(await hits("pong")).toEqual([["live", 1]]);
  expect(await catalog.revision()).not.toBe(revision);

  await Promise.all([once(writer, "exit"), writer.kill("SIGKILL")]);
  expect(await summary()).toMatchObject({ status: "interrupted", stepCount: 1 });
});

test("forgets the text of a run that was replaced or removed, down to the file's bytes", async () => {
  const said = (text) => ({ id: "a", events: [modelStep(1, { messages: [message("user", text)] })] });
  const { store, hits, file } = open([said("zanzibar")]);
  expect(await hits("zanzibar")).toEqual([["a", 1]]);
  addRun(store, said("quixotic words"));
  expect([await hits("zanzibar"), await hits("quixotic")]).toEqual([[], [["a", 1]]]);
  expect(readFileSync(file).includes("quixotic")).toBe(true);
  store.remove("a");
  expect(await hits("quixotic")).toEqual([]);
  expect(readFileSync(file, "latin1")).not.toMatch(/zanzibar|quixotic/);
});

test("finds words far into a long result", async () => {
  const result = `${"filler ".repeat(20_000)}the needle`;
  const { hits } = open([{ id: "a", events: [toolStep(1, "read", { result })] }]);
  expect(await hits('"the needle"')).toEqual([["a", 1]]);
});

test("a model's refusal is searched as its other words are", () => {
  const [start, end] = modelStep(1);
  end.reply.parts = [{ type: "other", label: "refusal", value: "I cannot" }];
  const tape = new Tape(bufferSource(tapeOf({ id: "a", events: [start, end] })), "a");
  expect([...passagesOf(tape, {})]).toMatchObject([{ step: 1, kind: "assistant", text: "I cannot" }]);
});

test("indexes tags that are added later", async () => {
  const { store, catalog } = open(RUNS);
  expect(await catalog.count({ tags: ["later"] })).toBe(0);
  store.updateSidecar("worker1", { tags: ["later"] });
  expect(await catalog.count({ tags: ["later"] })).toBe(1);
});

test("prices runs again when the prices change", async () => {
  const { catalog } = open(RUNS);
  const cost = async () => (await catalog.runs({ ids: ["worker1"], limit: 1 })).runs[0].totals.costUsd;
  expect(await cost()).toBeNull();
  config.prices = { "home-made": { input: 1000, output: 0 } };
  onTestFinished(() => (config.prices = PRICES));
  expect(await cost()).toBe(1);
});

test("a large store's folder is scanned only after a change by hand", async () => {
  const { store, catalog, ids } = open(Array.from({ length: 250 }, (_, index) => ({ id: `run${index}` })));
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  expect(await catalog.count({})).toBe(250);
  const scans = vi.spyOn(store, "ids");
  addRun(store, { id: "noted" });
  store.remove("run0");
  expect(await ids()).toContain("noted");
  expect(await ids()).not.toContain("run0");
  expect(scans).not.toHaveBeenCalled();

  utimesSync(store.journalPath, 1, 1);
  writeFileSync(store.tapePath("copied"), tapeOf({ id: "original" }));
  rmSync(store.tapePath("run1"));
  expect(await ids()).toContain("copied");
  expect(await ids()).not.toContain("run1");
  expect(scans).toHaveBeenCalledTimes(1);

  // Hidden at first by the recording that follows it.
  writeFileSync(store.tapePath("hidden"), tapeOf({ id: "hidden" }));
  utimesSync(join(store.dir, "runs"), 2, 2);
  store.noteChanged("noted");
  vi.advanceTimersByTime(1000);
  expect(await ids()).toContain("hidden");
});

test.each([
  ["deleted", (file) => rmSync(file)],
  ["emptied", (file) => writeFileSync(file, "")],
  ["overwritten", (file) => writeFileSync(file, "not a database".repeat(1000))],
  ["cut short", (file) => writeFileSync(file, readFileSync(file).subarray(0, 10_000))],
  ["garbled", (file) => writeFileSync(file, readFileSync(file).fill(0x5a, 12_288))],
])("is rebuilt when its file has been %s", async (_, damage) => {
  const { store, catalog, hits, ids, file } = open(RUNS);
  await hits("walrus");
  await catalog.close();
  damage(file);
  expect(await ids()).toHaveLength(3);
  expect(await hits("walrus")).toEqual([["refund1", 2]]);
  expect(statSync(file).mode & 0o077).toBe(0);

  rmSync(file);
  rmSync(store.journalPath);
  addRun(store, { id: "another" });
  expect(await ids()).toHaveLength(4);
});

test("only the tapes that cannot be read are left out", async () => {
  const { store, catalog, ids } = open(RUNS);
  writeFileSync(store.tapePath("junk"), "hello\n");
  writeFileSync(store.tapePath("empty"), "");
  const absurd = modelStep(1, { usage: { inputTokens: "many", outputTokens: 1e300 }, t: 1e300 });
  writeFileSync(store.tapePath("absurd"), tapeOf({ id: "absurd", events: [absurd] }));
  writeFileSync(store.tapePath("damaged"), `${tapeOf({ id: "damaged", events: [toolStep(1, "a")] })}{{{\n`);

  expect((await ids()).sort()).toEqual(["absurd", "damaged", "refund1", "refund2", "worker1"]);
  expect((await catalog.runs({ ids: ["damaged"], limit: 1 })).runs[0].damage).toContain(":5:");
  expect((await catalog.unreadable()).map(({ id }) => id)).toEqual(["empty", "junk"]);
  expect((await catalog.stats({ by: "day" })).total.inputTokens).toBe(3000);
});
