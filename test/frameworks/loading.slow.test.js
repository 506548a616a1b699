import { expect, test } from "vitest";
import { asksFor, call, FRAMEWORKS, LANGCHAIN, openShop, testSdk } from "./support.js";

const tea = asksFor([call("lookup", "tea")]);

test.each(["module", "commonjs"])("tools are served under tsx, in a package of type %s", async (type) => {
  const shop = await openShop(tea);
  shop.project.write("package.json", JSON.stringify({ type }));
  const recorded = await shop.record(["node_modules/tsx/dist/cli.mjs", "static.ts"]);
  expect(recorded.tools).toMatchObject([call("lookup", "tea")]);
  await shop.expectReplay(recorded);
});

const PASS_THROUGH = "export const load = (url, context, next) => next(url, context);";
const REGISTERS = 'import { register } from "node:module";\nregister("./hooks.js", import.meta.url);';

test.each([
  ["a flag", ["--no-warnings", "--experimental-loader", "./hooks.js", "single.js"]],
  ["register()", ["--no-warnings", "--import", "./registers.js", "single.js"]],
])("tools are captured where the program adds a loader with %s", async (_how, command) => {
  const shop = await openShop(tea, FRAMEWORKS[1].env);
  shop.project.write("hooks.js", PASS_THROUGH);
  shop.project.write("registers.js", REGISTERS);
  expect((await shop.record(command)).tools).toMatchObject([call("lookup", "tea")]);
});

test("tools are captured where a tracer has wrapped the reading of files", async () => {
  const shop = await openShop(tea, FRAMEWORKS[1].env);
  const wraps = "const { readFile } = fs.promises;\nfs.promises.readFile = (...args) => readFile(...args);";
  shop.project.write("main.js", `import fs from "node:fs";\n${wraps}\nawait import("./single.js");`);
  expect((await shop.record("main.js")).tools).toMatchObject([call("lookup", "tea")]);
});

for (const { agent, env } of [...FRAMEWORKS, LANGCHAIN].filter(({ agent }) => agent !== "mcp")) {
  testSdk(agent, "the library replays without the preload", async () => {
    const shop = await openShop(tea, env);
    const { code, stdout, stderr } = await shop.node(["library.js"]);
    expect(code, stderr).toBe(0);
    expect(stdout).toContain("tea is on shelf");
    expect(shop.effects()).toEqual({ requests: 2, ran: ["lookup tea"] });
  });
}

testSdk("mastra", "the library serves a workflow's tool without the preload", async () => {
  const shop = await openShop(tea);
  shop.project.write(
    "main.js",
    `import { createTool } from "@mastra/core/tools";
    import { createStep, createWorkflow } from "@mastra/core/workflows";
    import { record, replay } from "retake";
    import { z } from "zod";
    let charges = 0;
    const schemas = { inputSchema: z.object({}), outputSchema: z.number() };
    const charge = createTool({ id: "charge", description: "Pays", ...schemas, execute: async () => ++charges });
    const workflow = createWorkflow({ id: "pay", ...schemas }).then(createStep(charge)).commit();
    const pay = async () => (await (await workflow.createRun()).start({ inputData: {} })).result;
    const { value } = await replay((await record({}, pay)).runId, pay);
    console.log(JSON.stringify({ value, charges }));`,
  );
  const { stdout, stderr } = await shop.node(["main.js"]);
  expect(stdout, stderr).toBe('{"value":1,"charges":1}\n');
});
