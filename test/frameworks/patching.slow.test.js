import { cpSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { asksFor, call, FRAMEWORKS, openShop } from "./support.js";

const tea = asksFor([call("lookup", "tea")]);

test("a program that reads an SDK's source gets it as it is on disk", async () => {
  const shop = await openShop(tea);
  const file = "./node_modules/openai/lib/AbstractChatCompletionRunner.mjs";
  const reads = `(await fs.readFile(new URL("${file}", import.meta.url))).length`;
  shop.project.write("main.js", `import fs from "node:fs/promises";\nconsole.log(${reads});`);
  const { stdout } = await shop.retake(["record", "--", process.execPath, "main.js"]);
  expect(Number(stdout)).toBe(readFileSync(shop.project.path(file)).length);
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
