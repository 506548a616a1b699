import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { scoreRun, tagRun } from "../../src/services/labels.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { pullRun } from "../../src/storage/pull.ts";
import { pushRun } from "../../src/storage/push.ts";
import { Store } from "../../src/storage/store.ts";
import { addRun } from "./runs.js";

/** One copy of a run that was recorded with the tag "prod". */
function copy() {
  const folder = new Store({ dir: mkdtempSync(join(tmpdir(), "retake-test-")) });
  onTestFinished(() => rmSync(folder.dir, { recursive: true }));
  folder.create();
  addRun(folder, { id: "a", tags: ["prod"] });
  const store = new FolderRunStore(folder);
  return {
    store,
    tag: (change) => tagRun({ store, config: () => ({}) }, "a", change),
    score: (value) =>
      scoreRun({ store, config: () => ({}) }, "a", { name: "accuracy", value, comment: null }),
    push: (server) => pushRun(store, server.store, "a"),
    pull: (server) => pullRun(server.store, folder, "a"),
    tags: async () => (await tagRun({ store, config: () => ({}) }, "a", {})).tags,
    value: () => folder.sidecar("a").scores[0].value,
  };
}

test("scores of one name that were given apart both stay", async () => {
  const [mine, server] = [copy(), copy()];
  await server.score(0);
  await mine.score(1);
  await mine.push(server);
  await mine.pull(server);
  expect([mine.value(), server.value()]).toEqual([1, 0]);
});

test("a corrected score reaches every copy, and an outdated copy does not undo it", async () => {
  const [mine, theirs, server] = [copy(), copy(), copy()];
  await mine.score(0);
  for (const value of [1, 0]) {
    await mine.push(server);
    await theirs.pull(server);
    await mine.score(value);
    await mine.pull(server);
    await mine.push(server);
    await theirs.push(server);
    await theirs.pull(server);
    expect([mine.value(), theirs.value(), server.value()]).toEqual([value, value, value]);
  }
});

test("a removal on one side takes no tag from the other, and is not undone", async () => {
  const [mine, server] = [copy(), copy()];
  await server.tag({ add: ["reviewed"] });
  await mine.pull(server);
  await mine.tag({ remove: ["reviewed"], add: ["bug"] });
  await server.tag({ remove: ["bug"] });
  await mine.push(server);
  await mine.pull(server);
  expect([await mine.tags(), await server.tags()]).toEqual([
    ["prod", "bug"],
    ["prod", "reviewed"],
  ]);
});

test("a recorded tag that is removed and given again follows on the server", async () => {
  const [mine, server] = [copy(), copy()];
  await mine.tag({ remove: ["prod"] });
  await mine.push(server);
  expect(await server.tags()).toEqual([]);
  await mine.tag({ add: ["prod"] });
  await mine.push(server);
  expect(await server.tags()).toEqual(["prod"]);
});
