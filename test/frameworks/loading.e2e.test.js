import { cpSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { asksFor, call, FRAMEWORKS, openShop } from "./support.js";

const tea = asksFor([call("lookup", "tea")]);
const TSX = "node_modules/tsx/dist/cli.mjs";

function bundle({ project }) {
  const banner = { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' };
  const files = { entryPoints: [project.path("static.ts")], outfile: project.path("bundle.js") };
  buildSync({ ...files, bundle: true, platform: "node", format: "esm", banner });
}

async function expectRefusal(shop, ...command) {
  const replayed = await shop.retake(["replay", "shop", ...command]);
  expect(replayed.code, replayed.stderr).toBe(4);
  expect(shop.effects()).toEqual({ requests: 0, ran: [] });
  return replayed;
}

async function recordUnderTsx(type) {
  const shop = await openShop(tea);
  shop.project.write("package.json", JSON.stringify({ type }));
  const recorded = await shop.record([TSX, "static.ts"]);
  expect(recorded.tools).toMatchObject([call("lookup", "tea")]);
  return { shop, recorded };
}

test("tools are captured and served under tsx, in a CommonJS package", async () => {
  const { shop, recorded } = await recordUnderTsx("commonjs");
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

test("a program that reads an SDK's source gets it as it is on disk", async () => {
  const shop = await openShop(tea);
  const file = "./node_modules/openai/lib/AbstractChatCompletionRunner.mjs";
  const reads = `(await fs.readFile(new URL("${file}", import.meta.url))).length`;
  shop.project.write("main.js", `import fs from "node:fs/promises";\nconsole.log(${reads});`);
  const { stdout } = await shop.retake(["record", "--", process.execPath, "main.js"]);
  expect(Number(stdout)).toBe(readFileSync(shop.project.path(file)).length);
});

test("tools are captured under tsx in an ES module, and a bundle of that program is refused", async () => {
  const { shop } = await recordUnderTsx("module");
  bundle(shop);
  await expectRefusal(shop, "--", process.execPath, "bundle.js");
});

test("a bundled SDK's tools are not captured, so replay refuses before they run", async () => {
  const shop = await openShop(tea);
  bundle(shop);
  const recorded = await shop.record("bundle.js");
  expect(recorded.tools).toEqual([]);
  expect(recorded.stderr).toContain("--run-tools");
  expect((await expectRefusal(shop)).stderr).toContain("lookup");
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

  expect(await shop.record("single.js")).toMatchObject({ tools: [], ran: ["lookup tea"] });
  await expectRefusal(shop);
});

test("a tool that the AI SDK leaves to the program is refused", async () => {
  const shop = await openShop(tea);
  expect((await shop.record(["features/ai-sdk.js", "ownLoop"])).ran).toEqual(["by hand tea"]);
  await expectRefusal(shop);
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

test.each(FRAMEWORKS.filter(({ via }) => via !== "mcp"))(
  "the library replays $name without the preload",
  async ({ env }) => {
    const shop = await openShop(tea, env);
    const { code, stdout, stderr } = await shop.node(["library.js"]);
    expect(code, stderr).toBe(0);
    expect(stdout).toContain("tea is on shelf");
    expect(shop.effects()).toEqual({ requests: 2, ran: ["lookup tea"] });
  },
);

const POLICY = `export default [{
  name: "no-milk",
  before: ({ args }) => (args.item === "milk" ? { action: "skip", output: "Milk is off limits" } : undefined),
}];`;

test.each(["ai-sdk", "google-genai"])("a policy holds a call back from %s", async (AGENT) => {
  const shop = await openShop(asksFor([call("lookup", "tea"), call("lookup", "milk")]), {
    AGENT,
    STREAM: "no",
  });
  shop.project.write("policy.js", POLICY);
  const recorded = await shop.record("single.js", ["--policy", "policy.js"]);
  expect(recorded.ran).toEqual(["lookup tea"]);
  expect(recorded.stdout.replaceAll("\n", "")).toContain("Milk is off limits");
  await shop.expectReplay(recorded);
});
