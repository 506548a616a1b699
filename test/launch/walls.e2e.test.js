import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { record } from "../support/runs.js";
import { serve } from "../support/server.js";

const ASKS = { content: [{ type: "tool_use", id: "t1", name: "charge", input: {} }] };

test("a tool whose wrapper was removed is refused before it runs", async () => {
  const project = createProject({
    "agent.mjs": `
      import { tool } from "retake";
      const pay = async () => console.error("effect: paid");
      const charge = process.env.BARE ? pay : tool("charge", pay);
      await (await fetch(process.env.URL + "/v1/messages", { method: "POST" })).json();
      await charge();`,
  });
  const env = { URL: (await serve(() => ASKS)).url };
  await record(project, { env }, "agent.mjs");
  const { code, stderr } = await project.retake(["replay", "last"], { env: { ...env, BARE: "1" } });
  expect([code, project.takeEffects()]).toEqual([4, ["paid"]]);
  expect(stderr).toContain("no longer wrapped");
});

test("a child that the program kills is whole only once it has made all its calls", async () => {
  const project = createProject({
    "agent.cjs": `
      const child = require("node:child_process").fork("child.mjs");
      child.once("message", () => child.kill("SIGKILL"));`,
    "child.mjs": `
      import { step } from "retake";
      step("first", () => 1);
      if (!process.env.SHORT) step("second", () => 2);
      process.send("ready");
      setInterval(() => {}, 1000);`,
  });
  await record(project, {}, "agent.cjs", ["--name", "parent"]);
  const codeWith = async (env) => (await project.retake(["replay", "parent"], { env })).code;
  expect([await codeWith({}), await codeWith({ SHORT: "1" })]).toEqual([0, 3]);
});

test("the library refuses a replay where a loaded framework cannot be patched", async () => {
  const project = createProject({
    "main.mjs": `
      import { record, replay } from "retake";
      import "./node_modules/@langchain/core/dist/tools/index.js";
      const { runId } = await record({}, () => {});
      await replay(runId, () => {}).catch(({ code, message }) => console.log(code, message));`,
  });
  // This stand-in has the code that the adapter looks for, and does not export its class.
  rmSync(project.path("node_modules/@langchain"));
  project.write(
    "node_modules/@langchain/core/package.json",
    '{ "name": "@langchain/core", "type": "module" }',
  );
  project.write(
    "node_modules/@langchain/core/dist/tools/index.js",
    "class StructuredTool { call() { this._call(parsed, runManager, config); } }",
  );
  expect((await project.node(["main.mjs"])).stdout).toMatch(/^refused @langchain\/core was loaded before/);
});
