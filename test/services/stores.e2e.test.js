// The same services, on a folder and on a team server that holds a copy of it.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { runList, runStats, searchRuns } from "../../src/services/catalog.ts";
import { downloadTape } from "../../src/services/export.ts";
import { runOutline, stepDetail, withStoredRun } from "../../src/services/runs.ts";
import { pushRuns } from "../../src/services/share.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { RemoteRunStore } from "../../src/storage/remote/remote-run-store.ts";
import { Store } from "../../src/storage/store.ts";
import { addRun, RUNS } from "../storage/runs.js";
import { createKey, startReplica } from "../support/team.js";

const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
const folder = new Store({ dir: join(dir, "store") });
const stores = { "a folder": new FolderRunStore(folder) };
let server;

beforeAll(async () => {
  for (const run of RUNS) addRun(folder, run);
  folder.updateSidecar("refund1", { tags: ["later"] });
  const db = `sqlite:${join(dir, "team.db")}`;
  const key = await createKey(db, "shop", "write");
  server = await startReplica(["--db", db]);
  stores["a team server"] = new RemoteRunStore({ url: server.url, key, patienceMs: 0 });
  for await (const { error } of pushRuns(folder, stores["a team server"], "all")) if (error) throw error;
});

afterAll(async () => {
  for (const store of Object.values(stores)) await store.close();
  await server?.stop();
  rmSync(dir, { recursive: true });
});

describe.each(["a folder", "a team server"])("on %s", (name) => {
  test("a run is opened with its sidecar", async () => {
    const { summary } = await withStoredRun(stores[name], "refund1", runOutline);
    expect(summary).toMatchObject({
      id: "refund1",
      status: "completed",
      tags: expect.arrayContaining(["later"]),
    });
  });

  test("a step's detail has what the model saw", async () => {
    const { step, context, changes } = await withStoredRun(stores[name], "refund1", (run) =>
      stepDetail(run, 3),
    );
    expect(step).toMatchObject({ n: 3, kind: "model" });
    expect(context.messages.map(({ role }) => role)).toEqual(["system", "user", "assistant", "tool"]);
    expect(changes.previous).toBe(1);
  });

  test("an id is never taken for the path of a tape", async () => {
    const opening = withStoredRun(stores[name], folder.tapePath("refund1"), runOutline);
    await expect(opening).rejects.toMatchObject({ code: "unknown_run" });
  });

  test("a page of runs comes with its ancestors", async () => {
    const page = await runList(stores[name], { status: "failed", limit: 1 });
    expect(page).toMatchObject({ runs: [{ id: "refund2" }], total: 1, ancestors: [{ id: "refund1" }] });
  });

  test("search points to the step", async () => {
    const { hits } = await searchRuns(stores[name], { text: "walrus", limit: 10 });
    expect(hits).toMatchObject([{ run: "refund1", step: 2, kind: "tool_result" }]);
  });

  test("search needs no limit", async () => {
    const found = await searchRuns(stores[name], { text: "walrus" });
    expect(found).toMatchObject({ hits: [{ run: "refund1" }], hasMore: false });
  });

  test("statistics count the calls of each tool", async () => {
    const { groups } = await runStats(stores[name], { by: "tool" });
    expect(groups).toMatchObject([{ key: "lookup", calls: 2, errors: 1 }]);
  });

  test("a tape file includes the runs that the run started", async () => {
    const headers = [];
    for await (const text of downloadTape(stores[name], "refund2")) {
      const event = JSON.parse(text);
      const { type, id } = event.line ?? event;
      if (type === "header") headers.push(id);
    }
    expect(headers).toEqual(["refund2", "worker1"]);
  });
});
