import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { shopProject } from "../services/support.js";
import { ROOT } from "../support/project.js";
import { takeLines } from "../support/runs.js";

/** Two tests that stay as they are, and two that CHANGE changes. Each that passes says so in passed.log. */
const TESTS = `
  const { CHANGE = "" } = process.env;
  const add = tool("add", (a, b) => a + b);
  for (const [name, change] of [["same", ""], ["changed", CHANGE]]) {
    test("refund " + name, async () => {
      assert.equal(await withTape("Late order " + name, () => handle("A1" + change)), "Refunded A1");
      appendFileSync("passed.log", "refund " + name + "\\n");
    });
    test("calls " + name, async () => {
      const trace = await traceTools(() => add(1, change));
      SNAPSHOT;
      appendFileSync("passed.log", "calls " + name + "\\n");
    });
  }`;
const MATCHER = "expect.extend(matchers); expect(trace).toMatchToolSnapshot()";
const IMPORTS = `
  import assert from "node:assert";
  import { appendFileSync } from "node:fs";
  import { assertToolSnapshot, matchers, traceTools, withTape } from "retake/testing";
  import { tool } from "retake";
  import { handle } from "./shop.js";`;

const asCommonJs = (source) =>
  source
    .replace(/import (.+) from (".+");/g, "const $1 = require($2);")
    .replace("export async function handle", "exports.handle = async function handle");

const RUNNERS = {
  "node:test": {
    source: `import { test } from "node:test"; ${IMPORTS} ${TESTS.replace("SNAPSHOT", 'assertToolSnapshot(trace, "calls " + name)')}`,
    args: ["--test", "shop.test.js"],
  },
  Vitest: {
    source: `import { expect, test } from "vitest"; ${IMPORTS} ${TESTS.replace("SNAPSHOT", MATCHER)}`,
    args: [join(ROOT, "node_modules/vitest/vitest.mjs"), "run", "--testTimeout=100000"],
    prepare(project) {
      symlinkSync(join(ROOT, "node_modules/vitest"), project.path("node_modules/vitest"), "junction");
      // An installed package is left to Node, but this one is a link that leads out of node_modules.
      project.write(
        "vitest.config.js",
        "export default { test: { server: { deps: { external: [/dist/] } } } };",
      );
    },
  },
  Jest: {
    source: asCommonJs(`${IMPORTS} ${TESTS.replace("SNAPSHOT", MATCHER)}`),
    args: ["node_modules/jest/bin/jest.js", "--runInBand", "--no-watchman", "--testTimeout=100000"],
    prepare(project) {
      project.write("package.json", JSON.stringify({ jest: { transform: {}, cacheDirectory: "cache" } }));
      project.write("shop.js", asCommonJs(readFileSync(project.path("shop.js"), "utf8")));
    },
  },
};

/** Runs TESTS in a runner twice: to record, and then in CI with two of them changed. */
export async function expectTapesToWorkIn(name) {
  const { source, args, prepare } = RUNNERS[name];
  const { project, model } = await shopProject({ "shop.test.js": source });
  prepare?.(project);
  async function run(env, expectedCode) {
    const { code, stdout, stderr } = await project.node(args, { env: { ...env, NO_COLOR: "1" } });
    expect(code, stdout + stderr).toBe(expectedCode);
    // Node's runner prints a test's stderr on its own stdout.
    const relayed = Array.from(stdout.matchAll(/effect: (.*)/g), ([, effect]) => effect);
    return { output: stdout + stderr, effects: [...relayed, ...project.takeEffects()] };
  }

  expect((await run(model.env, 0)).effects).toEqual(["A1", "A1"]);
  const tape = readFileSync(project.path("__tapes__/shop.test/late-order-same.retake"), "utf8");
  expect(JSON.parse(tape.split("\n")[0]).process.host).not.toBe(hostname());
  expect(tape).not.toContain(model.env.OPENAI_API_KEY);
  expect(existsSync(project.path("__tapes__/shop.test/calls-same.json"))).toBe(true);
  expect(takeLines(project, "passed.log")).toHaveLength(4);

  const { output: failure, effects } = await run({ CI: "true", CHANGE: " please" }, 1);
  expect(takeLines(project, "passed.log")).toEqual(["refund same", "calls same"]);
  expect(failure).toMatch(/Diverged at step 1[\s\S]*please[\s\S]*RETAKE_UPDATE=1/);
  expect(failure).toContain("TOOLS_CHANGED");
  expect(model.requests).toHaveLength(4);
  expect(effects).toEqual([]);
  expect(existsSync(project.store)).toBe(false);
}
