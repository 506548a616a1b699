import { cpSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { asksFor, call, FRAMEWORKS, openShop } from "./support.js";

const tea = asksFor([call("lookup", "tea")]);

function bundle({ project }) {
  const banner = { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' };
  const files = { entryPoints: [project.path("static.ts")], outfile: project.path("bundle.js") };
  buildSync({ ...files, bundle: true, platform: "node", format: "esm", banner });
}

test("a program that reads an SDK's source gets it as it is on disk", async () => {
  const shop = await openShop(tea);
  const file = "./node_modules/openai/lib/AbstractChatCompletionRunner.mjs";
  const reads = `(await fs.readFile(new URL("${file}", import.meta.url))).length`;
  shop.project.write("main.js", `import fs from "node:fs/promises";\nconsole.log(${reads});`);
  const { stdout } = await shop.retake(["record", "--", process.execPath, "main.js"]);
  expect(Number(stdout)).toBe(readFileSync(shop.project.path(file)).length);
});

test("a bundled SDK's tools are not captured, so replay refuses them without the sandbox", async () => {
  const shop = await openShop(tea);
  bundle(shop);
  const recorded = await shop.record("bundle.js");
  expect(recorded.tools).toMatchObject([{ name: "lookup", inferred: { askedBy: 1 } }]);
  expect(recorded.stderr).toContain("--run-tools");
  expect((await shop.expectRefusal()).stderr).toContain("lookup");
});

test("a bundle is refused the tape of the program that it was made from", async () => {
  const shop = await openShop(tea);
  const { tools } = await shop.record(["node_modules/tsx/dist/cli.mjs", "static.ts"]);
  expect(tools).toMatchObject([call("lookup", "tea")]);
  bundle(shop);
  await shop.expectRefusal("--", process.execPath, "bundle.js");
});

test("an SDK whose patch point has changed runs untouched, and replay refuses it", async () => {
  const shop = await openShop(tea, FRAMEWORKS[1].env);
  const installed = shop.project.path("node_modules/openai");
  const original = realpathSync(installed);
  rmSync(installed);
  cpSync(original, installed, { recursive: true, filter: (path) => !/\.(map|m?ts)$/.test(path) });
  const runner = "node_modules/openai/lib/AbstractChatCompletionRunner.mjs";
  const source = readFileSync(shop.project.path(runner), "utf8");
  shop.project.write(runner, source.replaceAll("fn.function(", 'fn["function"]('));

  expect(await shop.record("single.js")).toMatchObject({
    tools: [{ inferred: { askedBy: 1 } }],
    ran: ["lookup tea"],
  });
  await shop.expectRefusal();
});

test("a tool that the AI SDK leaves to the program is refused", async () => {
  const shop = await openShop(tea);
  expect((await shop.record(["features/ai-sdk.js", "ownLoop"])).ran).toEqual(["by hand tea"]);
  await shop.expectRefusal();
});

test("tools are captured in a worker thread", async () => {
  const shop = await openShop(tea, FRAMEWORKS[1].env);
  shop.project.write(
    "main.js",
    'import { Worker } from "node:worker_threads";\nnew Worker("./single.js");\n',
  );
  const recorded = await shop.record("main.js");
  expect(recorded.ran).toEqual(["lookup tea"]);
  await shop.expectReplay(recorded);
});
