import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { startBundle } from "../../src/node/code-cache.ts";
import { createProject } from "../support/project.js";

test("the code cache is made again when the bundle is edited or the cache is damaged", () => {
  const project = createProject({ "bundle.cjs": 'module.exports = () => "old";' });
  function run() {
    let result;
    startBundle(project.path("bundle.cjs"), (exported) => {
      result = exported();
    });
    return result;
  }
  expect([run(), run()]).toEqual(["old", "old"]);

  project.write("bundle.cjs", 'module.exports = () => "new";');
  expect(run()).toBe("new");

  const cache = project.path(readdirSync(project.path("")).find((name) => name.endsWith(".cache")));
  const damaged = readFileSync(cache).fill(0, 100);
  writeFileSync(cache, damaged);
  expect(run()).toBe("new");
  expect(readFileSync(cache).equals(damaged)).toBe(false);
});
