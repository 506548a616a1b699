import { mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { record } from "../../dist/index.js";
import { Store } from "../../src/storage/store.ts";
import { createProject } from "../support/project.js";

/** Holds each replacement of a sidecar back, so that the two commands are sure to overlap. */
const SLOW_DISK = `
  const fs = require("node:fs");
  const { renameSync } = fs;
  fs.renameSync = (from, to) => {
    if (to.includes("sidecars")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
    renameSync(from, to);
  };
  require("node:module").syncBuiltinESMExports();`;

test("two processes that tag one run at once keep both tags", async () => {
  const project = createProject({ "slow-disk.cjs": SLOW_DISK });
  const { runId } = await record({ dir: project.store }, () => {});
  const env = { NODE_OPTIONS: `--require ${project.path("slow-disk.cjs")}` };
  await Promise.all(["a", "b"].map((tag) => project.retake(["tag", runId, tag], { env })));
  expect(new Store({ dir: project.store }).sidecar(runId).tags.sort()).toEqual(["a", "b"]);
});

test("the claim of a killed process does not hold up a change", () => {
  const store = new Store({ dir: createProject().store });
  const claim = join(store.dir, "lock", "killed");
  mkdirSync(join(store.dir, "lock"), { recursive: true });
  writeFileSync(claim, "");
  utimesSync(claim, 1, 1);
  store.updateSidecar("a", { tags: ["a"] });
  expect(store.sidecar("a")).toEqual({ tags: ["a"] });
});
