import { readFileSync } from "node:fs";
import { build as rolldown } from "rolldown";
import { expect, test } from "vitest";
import { retakeEsbuild, retakeRollup } from "../../dist/bundler.js";
import { byScenario, leftOnTape, SCENARIOS, tea } from "../frameworks/scenarios.js";
import { openShop } from "../frameworks/support.js";
import { bundle } from "./support.js";

const OFF = { RETAKE_SANDBOX: "off" };
const EMPTY_LOADER =
  'data:text/javascript,import{register}from"node:module";register("data:text/javascript,")';

for (const agent of ["ai-sdk", "langchain"]) {
  test(`${agent}: a minified bundle leaves the same steps and notes as its sources, and replays`, async () => {
    const shop = await openShop(byScenario, OFF);
    await bundle(shop.project, `features/${agent}.js`);
    const recorded = await shop.record(["bundle.mjs", ...Object.keys(SCENARIOS[agent])]);
    expect(leftOnTape(shop.events())).toEqual(Object.values(SCENARIOS[agent]).flat());
    await shop.expectReplay(recorded);
  });
}

// The loader moves the rewriting to another thread on Node 20.
for (const [version, provider, minify, flags] of [
  [5, 2, true, []],
  [6, 3, false, ["--import", EMPTY_LOADER]],
]) {
  test(`a bundle of AI SDK ${version} has its tools captured, streamed or not`, async () => {
    const shop = await openShop(byScenario, OFF);
    const alias = { ai: `ai-${version}`, "@ai-sdk/openai": `ai-sdk-openai-${provider}` };
    const program = readFileSync(shop.project.path("features/ai-sdk.js"), "utf8");
    shop.project.write("features/ai-sdk.js", program.replace(", toolSearch }", " }"));
    await bundle(shop.project, "features/ai-sdk.js", { alias, minify });
    const recorded = await shop.record([
      ...flags,
      "bundle.mjs",
      "generator",
      "writer",
      "wrapped",
      "agentInTool",
      "mistakes",
    ]);
    const { mistakes } = SCENARIOS["ai-sdk"];
    expect(leftOnTape(shop.events())).toEqual([
      "lookup",
      "lookup",
      "remember",
      "delegate",
      "lookup",
      ...mistakes,
    ]);
    await shop.expectReplay(recorded);
  });
}

const RUN_TOOLS = `
import OpenAI from "openai";
import { lookup } from "./tools.js";
const tools = [{ type: "function", function: { function: lookup, name: "lookup", parse: JSON.parse, parameters: {} } }];
const messages = [{ role: "user", content: "Hello" }];
const ask = () => new OpenAI().chat.completions.runTools({ model: "gpt-4o", messages, tools }).finalContent();
`;

test("a bundled SDK that is not captured is refused, with the line that captures it", async () => {
  const shop = await openShop(tea);
  shop.project.write("main.js", `${RUN_TOOLS}ask().then(console.log);`);
  await bundle(shop.project, "main.js", { format: "cjs" });
  expect((await shop.record("bundle.cjs")).tools).toMatchObject([
    { name: "lookup", inferred: { askedBy: 1 } },
  ]);
  expect((await shop.expectRefusal()).stderr).toMatch(/withRetake\(nextConfig\).*"retake\/bundler"/);
});

test("the esbuild plugin captures it, and a build without the plugin is refused that tape", async () => {
  const shop = await openShop(tea, OFF);
  shop.project.write("main.js", `${RUN_TOOLS}ask().then(console.log);`);
  await bundle(shop.project, "main.js", { format: "cjs", plugins: [retakeEsbuild()] });
  expect(await shop.node(["bundle.cjs"])).toMatchObject({ code: 0, stderr: "" });
  expect(shop.effects()).toEqual({ requests: 2, ran: ["lookup tea"] });

  const recorded = await shop.record("bundle.cjs");
  expect(recorded.tools).toMatchObject([{ name: "lookup", via: "openai" }]);
  await shop.expectReplay(recorded);
  await bundle(shop.project, "main.js", { format: "cjs" });
  expect((await shop.expectRefusal()).stderr).toContain("retake/bundler");
});

test("with the Rollup plugin, a bundle that holds Retake captures tools with no preload", async () => {
  const shop = await openShop(tea);
  shop.project.write(
    "main.js",
    `${RUN_TOOLS}import { record, replay } from "retake";
    const { runId, value } = await record({}, ask);
    console.log((await replay(runId, ask)).value === value);`,
  );
  await rolldown({
    input: shop.project.path("main.js"),
    platform: "node",
    resolve: { conditionNames: ["module", "import", "node"] },
    plugins: [retakeRollup()],
    output: { file: shop.project.path("bundle.mjs"), minify: true },
  });
  expect(await shop.node(["bundle.mjs"])).toMatchObject({ code: 0, stdout: "true\n", stderr: "" });
  expect(shop.effects()).toEqual({ requests: 2, ran: ["lookup tea"] });
});
