import { expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { addRun, RUNS, toolStep } from "../storage/runs.js";
import { createProject } from "../support/project.js";

function projectWith(runs) {
  const project = createProject();
  const store = new Store({ dir: project.store });
  for (const run of runs) addRun(store, run);
  const ids = async (...args) => (await project.json(["list", ...args])).map(({ id }) => id);
  return { project, ids };
}

test("tag adds tags, and removes even one that the tape holds", async () => {
  const { project, ids } = projectWith(RUNS);
  await project.json(["tag", "refund1", "bug", "eu"]);
  expect(await project.json(["tag", "refund1", "prod", "--remove"])).toMatchObject({ tags: ["eu", "bug"] });
  expect(await ids("--tag", "prod")).toEqual(["refund2"]);
});

test("score keeps one number of each name, and refuses anything else", async () => {
  const { project } = projectWith(RUNS);
  await project.json(["score", "refund1", "thumbs", "1"]);
  await project.json(["score", "refund1", "thumbs", "-0.5", "--comment", "Wrong amount"]);
  expect((await project.retake(["score", "refund1", "thumbs", "good"])).stderr).toContain("Give a number");
  expect((await project.json(["show", "refund1"])).scores).toEqual([
    { name: "thumbs", value: -0.5, comment: "Wrong amount" },
  ]);
});

test("list takes --errors, and continues a --sort after a run", async () => {
  const { project, ids } = projectWith(RUNS);
  expect((await project.retake(["list", "--errors", "--tool", "lookup"])).stdout).toMatch(
    /FAILED.*\nrefund2 [^\n]*\n$/,
  );
  expect(await ids("--sort", "tokens", "--after", "refund1")).toEqual(["worker1", "refund2"]);
});

test("a run with no times is in no period and on no day", async () => {
  const origin = { format: "messages", lacks: ["times"] };
  const { project, ids } = projectWith([
    { id: "old", origin, createdAt: new Date().toISOString(), events: [toolStep(1, "a")] },
  ]);
  expect(await ids("--since", "1d")).toEqual([]);
  expect((await project.json(["stats", "--by", "day"])).groups).toMatchObject([{ key: null, calls: 1 }]);
});

test("a score's comment is redacted before it is stored", async () => {
  const { project } = projectWith(RUNS);
  project.write("retake.config.json", JSON.stringify({ redact: { customer: "cus_[0-9]+" } }));
  const { scores } = await project.json(["score", "refund1", "thumbs", "0", "--comment", "Angry: cus_42"]);
  expect(scores).toEqual([{ name: "thumbs", value: 0, comment: "Angry: <redacted:customer>" }]);
});
