import { expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { addRun, RUNS } from "../storage/runs.js";
import { createProject } from "../support/project.js";

test("many processes build one catalog while runs are being added", async () => {
  const project = createProject();
  const store = new Store({ dir: project.store });
  for (const run of RUNS) addRun(store, run);
  const readers = Array.from({ length: 6 }, (_, index) =>
    project.json(index % 2 ? ["list"] : ["search", "walrus"]),
  );
  for (let index = 0; index < 40; index++) {
    addRun(store, { ...RUNS[0], id: `more${index}` });
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  for (const found of await Promise.all(readers)) expect(found.length).toBeGreaterThan(0);
  expect(await project.json(["search", "walrus"])).toHaveLength(41);
  expect((await project.json(["stats"])).total.calls).toBe(84);
});
