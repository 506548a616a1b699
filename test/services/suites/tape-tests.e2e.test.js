import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createProject } from "../../support/project.js";
import { record } from "../../support/runs.js";
import { once } from "../support.js";

const ECHO = `
  import { tool } from "retake";
  console.error("on <stderr>");
  console.log(tool("echo", (text) => text)(process.argv[2] ?? process.env.TEXT));`;

async function exportedTape(project, env) {
  await record(project, { env });
  return (await project.retake(["export", "last", "--format", "tape"])).stdout;
}

const echoTapes = once(async () => {
  const project = createProject({ "agent.js": ECHO });
  return {
    "tapes/a.retake": await exportedTape(project, { TEXT: "one" }),
    "tapes/more/b.retake": await exportedTape(project, { TEXT: "</failure>&\x1b[2J" }),
  };
});

const COMMAND = [process.execPath, "agent.js"];
const CONFIG = JSON.stringify({
  test: { tapes: ["tapes"], command: COMMAND, commands: { "tapes/a.*": [...COMMAND, "one"] } },
});

async function echoProject(files) {
  return createProject({ "agent.js": ECHO, ...(await echoTapes()), ...files });
}

const outcomes = ({ stdout }) => JSON.parse(stdout).results.map(({ tape, outcome }) => `${tape} ${outcome}`);

test("test reports every tape, differing or damaged, with recorded text escaped", async () => {
  const project = await echoProject();
  project.write("tapes/0-damaged.retake", "not a tape\n");
  const args = ["test", "tapes", "--junit", "out/junit.xml", "--", process.execPath, "agent.js", "one"];
  const { code, stdout } = await project.retake(args);
  expect(code).toBe(3);
  expect(stdout).toMatch(/ERROR tapes\/0-damaged[\s\S]*pass +tapes\/a[\s\S]*FAIL +tapes\/more\/b/);
  expect(stdout).toContain("3 tapes: 1 identical, 1 diverged, 1 could not be run");
  expect(stdout).not.toContain("\x1b");

  const xml = readFileSync(project.path("out/junit.xml"), "utf8");
  expect(xml).toContain('tests="3" failures="1" errors="1"');
  expect(xml.match(/<\/failure>/g)).toHaveLength(1);
  expect(xml).toContain("&lt;/failure&gt;&amp;");
  expect(xml).toContain("<system-err>on &lt;stderr&gt;");
});

test("a damaged tape alone exits 2", async () => {
  const project = createProject({ "damaged.retake": "not a tape\n" });
  expect((await project.retake(["test", "dam*", "--", "node"])).code).toBe(2);
});

test("the command in a tape is never run", async () => {
  const project = await echoProject();
  expect(await project.retake(["test"])).toMatchObject({ code: 4, stdout: "" });
});

test("the configuration gives each tape its command, from any folder", async () => {
  const project = await echoProject({ "retake.config.json": CONFIG });
  const options = { cwd: project.path("tapes"), env: { TEXT: "</failure>&\x1b[2J" } };
  const result = await project.retake(["test", "--json"], options);
  expect([result.code, ...outcomes(result)]).toEqual([0, "a.retake identical", "more/b.retake identical"]);
});

test("paths and a command on the command line override the configuration", async () => {
  const project = await echoProject({ "retake.config.json": CONFIG });
  const result = await project.retake([
    "test",
    "**/a.retake",
    "tapes/a.retake",
    "--json",
    "--",
    ...COMMAND,
    "two",
  ]);
  expect([result.code, ...outcomes(result)]).toEqual([3, "tapes/a.retake diverged"]);
});

test("a path that holds no tapes is an error", async () => {
  const result = await createProject().retake(["test", "--", "node"]);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("No tapes were found") });
});
