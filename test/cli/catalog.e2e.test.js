import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { addRun, message, modelStep, PRICES, RUNS, tapeOf } from "../storage/runs.js";
import { CLI, createProject } from "../support/project.js";

function projectWith(runs) {
  const project = createProject({ "retake.config.json": JSON.stringify({ prices: PRICES }) });
  const store = new Store({ dir: project.store });
  for (const run of runs) addRun(store, run);
  const ids = async (...args) => (await project.json(args)).map(({ id }) => id);
  return { project, store, ids };
}

function addLiveRun(store, id, fields) {
  const writer = { entry: "program", script: null, timeZone: null, host: hostname(), pid: process.pid };
  writeFileSync(store.tapePath(id), tapeOf({ id, status: null, process: writer, ...fields }));
}

test("list says which run each came from", async () => {
  const { project } = projectWith(RUNS);
  const { stdout } = await project.retake(["list"], { env: { TZ: "UTC" } });
  expect(stdout).toMatch(/refund2 +2026-03-02 10:00 +failed .* \(fork of refund1 at 2\) #prod/);
  expect(stdout).toContain("(started by refund2)");
});

test("list applies every filter", async () => {
  const { ids } = projectWith(RUNS);
  expect(
    await ids("list", "--tag", "prod", "--tag", "eu", "--since", "2026-02-01", "--min-cost", "0.01"),
  ).toEqual(["refund1"]);
});

test("list gives the same summary as show", async () => {
  const { project } = projectWith(RUNS);
  const [listed] = await project.json(["list", "--name", "refund"]);
  expect(await project.json(["show", "refund1"])).toMatchObject(listed);
});

test("list is paged unless it prints JSON", async () => {
  const { project, ids } = projectWith(
    Array.from({ length: 35 }, (_, index) => ({ id: `run${100 + index}` })),
  );
  const { stdout, stderr } = await project.retake(["list"]);
  expect(stdout.trim().split("\n")).toHaveLength(31);
  expect(stderr).toContain("--after run105");
  expect(await ids("list")).toHaveLength(35);
  expect(await ids("list", "--after", "run105", "-n", "2")).toEqual(["run104", "run103"]);
});

test("with no store, list says how to record without creating one", async () => {
  const project = createProject();
  expect(await project.json(["list"])).toEqual([]);
  expect(await project.retake(["list"])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("retake record"),
  });
  expect(existsSync(project.store)).toBe(false);
});

const LOUD = {
  id: "loud",
  name: "\x1b[31m",
  events: [modelStep(1, { model: "\x1b[2J", messages: [message("user", "walrus \x1b]0;title\x07")] })],
};

test("search points to the step, with recorded text escaped", async () => {
  const { stdout } = await projectWith([...RUNS, LOUD]).project.retake(["search", "walrus"]);
  expect(stdout).toMatch(/step 2 +tool result +\{"note":"first walrus"\}/);
  expect(stdout).not.toContain("\x1b");
});

test("search takes an emoji as its only word", async () => {
  const { project } = projectWith([{ id: "a", name: "rated ⭐" }]);
  expect(await project.json(["search", "⭐"])).toMatchObject([{ run: "a" }]);
});

test("stats counts unpriced calls apart, with recorded text escaped", async () => {
  const { stdout } = await projectWith([...RUNS, LOUD]).project.retake(["stats"]);
  expect(stdout).toMatch(/acme-large +2 +2,000 +200 +25\.0% +\$0\.0195 +0\.0% +100ms +300ms/);
  expect(stdout).toContain("3 model calls had no price");
  expect(stdout).not.toContain("\x1b");
});

test.each([
  [["list", "--since", "2026-02-31"], "such as 12h"],
  [["search", "?!"], "no word to search for"],
  [["prune"], "--older-than or --max-size"],
  [["prune", "--max-size", "big"], "such as 500MB"],
  [["rm", "refund1", "nothing"], 'no run "nothing"'],
])("%j is refused without changing the store", async (args, problem) => {
  const { project, store } = projectWith(RUNS);
  expect(await project.retake(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(problem) });
  expect(store.ids()).toHaveLength(3);
});

test("rm leaves the forks of a run", async () => {
  const { store, ids } = projectWith(RUNS);
  expect(await ids("rm", "refund1")).toEqual(["refund1"]);
  expect(store.ids().sort()).toEqual(["refund2", "worker1"]);
});

test("rm removes the unreadable tape that list warns of", async () => {
  const { project, store, ids } = projectWith(RUNS);
  writeFileSync(store.tapePath("junk"), "hello\n");
  expect((await project.retake(["list"])).stderr).toContain("retake rm junk");
  expect(await ids("rm", "junk")).toEqual(["junk"]);
  expect(store.has("junk")).toBe(false);
});

test("rm refuses a run that is still being recorded", async () => {
  const { project, store } = projectWith(RUNS);
  addLiveRun(store, "live");
  expect((await project.retake(["rm", "live"])).code).toBe(4);
  expect(store.has("live")).toBe(true);
});

test("rm --force removes each run with the runs that it started", async () => {
  const { store, ids } = projectWith(RUNS);
  addLiveRun(store, "live");
  expect(await ids("rm", "refund2", "live", "--force")).toEqual(["refund2", "live", "worker1"]);
  expect(store.ids()).toEqual(["refund1"]);
});

function projectToPrune() {
  const { store, ids } = projectWith([...RUNS, { id: "recent", createdAt: new Date().toISOString() }]);
  addLiveRun(store, "live", { createdAt: "2020-01-01T00:00:00Z" });
  return { store, ids };
}

test("prune --max-size --dry-run lists the oldest runs that do not fit", async () => {
  const { store, ids } = projectToPrune();
  const total = store.ids().reduce((sum, id) => sum + statSync(store.tapePath(id)).size, 0);
  expect(await ids("prune", "--max-size", `${total}B`, "--dry-run")).toEqual([]);
  expect(await ids("prune", "--max-size", `${total - 1}B`, "--dry-run")).toEqual(["refund1"]);
  expect(store.ids()).toHaveLength(5);
});

test("prune --older-than removes every old run that is not still being recorded", async () => {
  const { ids } = projectToPrune();
  expect(await ids("prune", "--older-than", "1d")).toEqual(["refund1", "refund2", "worker1"]);
  expect(await ids("list")).toEqual(["recent", "live"]);
});

// Root can write anywhere, so the command runs as the user nobody, who must be able to read the build.
const AS_NOBODY = "if (process.getuid() === 0) process.seteuid(65534);";
const canBeRefused =
  spawnSync(process.execPath, ["-e", `${AS_NOBODY} fs.readFileSync(process.argv[1])`, CLI]).status === 0;

test.skipIf(!canBeRefused).each(["a stale catalog", "no catalog"])(
  "a read-only store with %s is listed and searched",
  async (which) => {
    const { project, store } = projectWith(RUNS);
    if (which !== "no catalog") await project.json(["list"]);
    addRun(store, { id: "later" });
    project.write("as-nobody.cjs", AS_NOBODY);
    const paths = [
      store.dir,
      ...readdirSync(store.dir, { recursive: true }).map((name) => join(store.dir, name)),
    ];
    for (const path of [project.dir, ...paths]) chmodSync(path, statSync(path).isDirectory() ? 0o555 : 0o444);
    try {
      const run = (...args) => project.node(["-r", "./as-nobody.cjs", CLI, ...args, "--json"]);
      const [list, search] = [await run("list"), await run("search", "walrus")];
      expect(list.stderr + search.stderr).toBe("");
      expect([JSON.parse(list.stdout).length, JSON.parse(search.stdout).length]).toEqual([4, 1]);
      expect(existsSync(join(store.dir, "catalog-3.db"))).toBe(which !== "no catalog");
    } finally {
      for (const path of [project.dir, ...paths]) chmodSync(path, 0o700);
    }
  },
);
