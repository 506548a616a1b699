import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { finishRequests } from "../../../src/launch/requests/request-report.ts";
import { FolderRunStore, stageOf } from "../../../src/storage/folder-run-store.ts";
import { Follower } from "../../../src/storage/remote/follower.ts";
import { shipInBackground } from "../../../src/storage/remote/shipping.ts";
import { Store } from "../../../src/storage/store.ts";
import { addRun, tapeOf } from "../../storage/runs.js";

vi.mock("../../../src/storage/remote/shipping.ts", () => ({ shipInBackground: vi.fn() }));

function newStore() {
  const store = new Store({ dir: mkdtempSync(join(tmpdir(), "retake-test-")) });
  onTestFinished(() => rmSync(store.dir, { recursive: true }));
  return store;
}

test("the controller seals and ships the requests that a killed server did not", async () => {
  const store = newStore();
  const startup = ["boot"];
  for (const id of ["sent", "sealed"]) addRun(store, { id, startup });
  addRun(store, { id: "child", parent: { run: "sealed", key: "1" } });
  writeFileSync(store.tapePath("open"), tapeOf({ id: "open", startup, status: null }));
  store.noteAdded({ id: "open", name: null, startup });
  for (const id of ["sent", "sealed", "open"]) store.noteChanged(id);
  const follower = new Follower(store, new FolderRunStore(newStore()), 0);
  follower.follow("sent");
  await follower.push(() => {});

  expect(finishRequests(store, "boot", 0)).toEqual(["sent", "sealed", "open"]);
  expect(shipInBackground.mock.calls.map(([, id]) => id)).toEqual(["sealed", "child", "open"]);
  expect(stageOf(store.tapePath("open"))).toBe("sealed");
});
