import { spawnSync } from "node:child_process";
import {
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { pruneRuns, removeRuns } from "../../src/services/removal.ts";
import { KeptFiles } from "../../src/storage/files/kept-files.ts";
import { findRun } from "../../src/storage/find-run.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { thisWriter } from "../../src/storage/liveness.ts";
import { pullRun } from "../../src/storage/pull.ts";
import { Store } from "../../src/storage/store.ts";
import { createTemporaryFolder } from "../../src/storage/temporary-folders.ts";
import { addRun, tapeOf, toolStep } from "../storage/runs.js";

const endedPid = spawnSync(process.execPath, ["-e", ""]).pid;

/** A store inside a folder that also serves as the system's temporary folder. */
function open(runs) {
  const root = mkdtempSync(join(tmpdir(), "retake-test-"));
  for (const name of ["TMPDIR", "TEMP"]) vi.stubEnv(name, root);
  const folder = new Store({ dir: join(root, "store") });
  folder.create();
  for (const run of runs) addRun(folder, run);
  const store = new FolderRunStore(folder);
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await store.close();
    rmSync(root, { recursive: true });
  });
  const filesWith = (text) =>
    readdirSync(root, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && readFileSync(join(entry.parentPath, entry.name)).includes(text))
      .map(({ name }) => name);
  return { folder, store, filesWith };
}

const longRun = (id) => ({
  id,
  name: "zanzibar",
  events: Array.from({ length: 30 }, (_, n) =>
    toolStep(n + 1, "read", { result: `zanzibar ${n} `.repeat(1000) }),
  ),
});

test.each([
  ["another host", { host: "elsewhere" }],
  ["a container with this host's name", { pid: endedPid, pidNamespace: "other.1" }],
])("a run that %s records is kept until it has been silent for a day", async (_, fields) => {
  const writer = { entry: "program", script: null, timeZone: null, ...thisWriter(), ...fields };
  const { folder, store } = open([{ id: "parent" }, { id: "ended", process: writer }]);
  const live = { id: "live", status: null, process: writer, parent: { run: "parent", key: "child" } };
  writeFileSync(folder.tapePath("live"), tapeOf(live));

  await expect(removeRuns(store, ["parent"])).rejects.toThrow("another host or container");
  expect(await pruneRuns(store, { maxBytes: 0 })).toMatchObject([{ id: "ended" }]);

  const twoDaysAgo = new Date(Date.now() - 48 * 3600_000);
  utimesSync(folder.tapePath("live"), twoDaysAgo, twoDaysAgo);
  expect(await pruneRuns(store, { maxBytes: 0 })).toHaveLength(2);
});

test("a run whose writer was killed on this host can be removed at once", async () => {
  const { folder, store } = open([]);
  const writer = { entry: "program", script: null, timeZone: null, ...thisWriter(), pid: endedPid };
  writeFileSync(folder.tapePath("a"), tapeOf({ id: "a", status: null, process: writer }));
  expect(await removeRuns(store, ["a"])).toHaveLength(1);
});

test("a copy of a run that is still being recorded elsewhere can be removed at once", async () => {
  const [source, { folder, store }] = [open([]), open([])];
  const writer = { entry: "program", script: null, timeZone: null, host: "elsewhere", pid: 1 };
  writeFileSync(source.folder.tapePath("a"), tapeOf({ id: "a", status: null, process: writer }));
  await pullRun(source.store, folder, "a");
  expect(await removeRuns(store, ["a"])).toHaveLength(1);
});

test("rm leaves no text of a run, even where a crash left some", async () => {
  const { folder, store, filesWith } = open([longRun("a"), { id: "b", name: "kept" }]);
  await store.updateSidecar("a", { tags: ["zanzibar"] });
  await store.catalog.search({ text: "zanzibar", limit: 1 });
  const [inUse, abandoned] = [createTemporaryFolder(), createTemporaryFolder()];
  const crashed = abandoned.replace(`-${process.pid}-`, `-${endedPid}-`);
  renameSync(abandoned, crashed);
  const leftovers = [
    `${folder.tapePath("a")}.1234.tmp`,
    folder.scratchPath(),
    join(folder.dir, "sidecars", "a.json.1234.tmp"),
    join(folder.dir, "catalog-1.db"),
    join(crashed, "spec.json"),
  ];
  for (const path of leftovers) writeFileSync(path, tapeOf(longRun("a")));
  const arriving = folder.scratchPath();
  writeFileSync(arriving, tapeOf({ id: "c" }));

  await removeRuns(store, ["a"]);
  expect(filesWith("zanzibar")).toEqual([]);
  expect([existsSync(inUse), existsSync(arriving), findRun(folder, "kept").id]).toEqual([true, true, "b"]);
});

test("repeating an interrupted rm finishes it", async () => {
  const { folder, store, filesWith } = open([{ ...longRun("a"), name: null }]);
  await store.catalog.search({ text: "zanzibar", limit: 1 });
  folder.remove("a");
  expect((await store.catalog.search({ text: "zanzibar", limit: 1 })).hits).toEqual([]);
  expect(filesWith("zanzibar"), "a reader erases only a little").toHaveLength(1);
  await expect(removeRuns(store, ["a"])).rejects.toThrow("no run");
  expect(filesWith("zanzibar")).toEqual([]);
});

test("a run that comes back before its text is erased is searched whole", async () => {
  const { folder, store } = open([longRun("a")]);
  const hits = async () => (await store.catalog.search({ text: "zanzibar", limit: 100 })).hits.length;
  const before = await hits();
  folder.remove("a");
  await hits();
  addRun(folder, longRun("a"));
  await store.removeAll([]);
  expect(await hits()).toBe(before);
});

test("an rm that fails among a run's kept files can be repeated", async () => {
  const { folder, store, filesWith } = open([{ id: "a" }]);
  folder.keptFiles("a").add("ab", Buffer.from("zanzibar"));
  const failing = vi.spyOn(KeptFiles.prototype, "removeAll").mockImplementationOnce(() => {
    throw new Error("interrupted");
  });
  await expect(removeRuns(store, ["a"])).rejects.toThrow("interrupted");
  failing.mockRestore();
  await removeRuns(store, ["a"]);
  expect(filesWith("zanzibar")).toEqual([]);
});

test("rm frees a content whose last link was removed just before a crash", async () => {
  const { folder, store, filesWith } = open([{ id: "a" }]);
  folder.keptFiles("a").add("ab", Buffer.from("zanzibar"));
  rmSync(join(folder.dir, "files", "a.changed", "ab"));
  await removeRuns(store, ["a"]);
  expect(filesWith("zanzibar")).toEqual([]);
});

test("rm counts a kept file once, and only if no other run keeps it", async () => {
  const { folder, store } = open([{ id: "a" }, { id: "b" }, { id: "c" }]);
  const freed = async () =>
    (await removeRuns(store, ["a", "b"], { dryRun: true })).reduce((sum, { bytes }) => sum + bytes, 0);
  const tapes = await freed();
  folder.keptFiles("a").set("listing", Buffer.alloc(1));
  for (const id of ["a", "b"]) folder.keptFolder(id).add("ab", Buffer.alloc(20));
  for (const id of ["a", "c"]) folder.keptFiles(id).add("cd", Buffer.alloc(300));
  expect(await freed()).toBe(tapes + 21);
});
