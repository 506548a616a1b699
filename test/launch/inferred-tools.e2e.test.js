import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { hasSandbox } from "../support/sandbox.js";

/** Steps 2 and 3 write a file each in one turn, and step 5 downloads a third. */
async function recordLoop() {
  const project = createProject({ "a.txt": "a0", "b.txt": "b0" });
  project.copyProgram("hand-loop.js", "agent.js");
  const site = { hits: 0 };
  const server = createServer((socket) => socket.end(`page${++site.hits}`)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  const turns = [
    ["a", "b"].map((name) => ({ name: "write", args: { path: `${name}.txt`, text: `${name}1` } })),
    [{ name: "download", args: { port: server.address().port, path: "page.txt" } }],
  ];
  const model = await serveModel(({ turn }) => (turns[turn] ? { toolCalls: turns[turn] } : "Done"));
  const retake = (args, env) => project.retake(args, { env: { ...model.env, ...env } });
  const recorded = await retake(["record", "--name", "run", "--", "node", "agent.js"]);
  expect(recorded, recorded.stderr).toMatchObject({ code: 0, stdout: "a1,b1,page1\n" });
  project.takeEffects();
  model.requests.length = 0;
  const resultsSent = () =>
    model.requests
      .at(-1)
      .raw.messages.filter(({ role }) => role === "tool")
      .map(({ content }) => content);
  return { project, retake, site, resultsSent };
}

test("uncaptured tools are steps with their own files, and never run again without the sandbox", async () => {
  const { project, retake } = await recordLoop();
  const tools = (await project.json(["show", "run"])).steps.filter(({ kind }) => kind === "tool");
  expect(tools).toMatchObject([
    { n: 2, inferred: true, result: "written", files: [{ path: "a.txt", change: "changed" }] },
    { n: 3, inferred: true, result: "written", files: [{ path: "b.txt", change: "changed" }] },
    { n: 5, inferred: true, result: "saved page1", files: [{ path: "page.txt", change: "added" }] },
  ]);
  expect((await retake(["replay", "run"], { RETAKE_SANDBOX: "off" })).code).toBe(4);
  expect(project.takeEffects()).toEqual([]);
});

/** Step 2 downloads into a.txt, and the run dies in the download that step 3 asks for. */
async function recordCrash() {
  const project = createProject({ "a.txt": "a0", "b.txt": "b0" });
  project.copyProgram("hand-loop.js", "agent.js");
  const site = { hits: 0 };
  const server = createServer((socket) => socket.end(`page${++site.hits}`)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  const download = (path) => ({
    toolCalls: [{ name: "download", args: { port: server.address().port, path } }],
  });
  const turns = [download("a.txt"), download("page.txt"), "Done"];
  const model = await serveModel(({ turn }) => turns[turn]);
  const retake = (args, env) => project.retake(args, { env: { ...model.env, ...env } });
  await retake(["record", "--name", "run", "--", "node", "agent.js"], { DIE_AT: "page.txt" });
  return { project, retake, site, read: (path) => readFileSync(project.path(path), "utf8") };
}

test.runIf(hasSandbox)(
  "resume repeats only the tool that never finished, and its work reaches the folder",
  async () => {
    const { retake, site, read } = await recordCrash();
    expect(await retake(["resume", "run"])).toMatchObject({
      code: 4,
      stderr: expect.stringContaining("--rerun"),
    });
    expect(await retake(["resume", "run", "--rerun"], { RETAKE_SANDBOX: "off" })).toMatchObject({
      code: 4,
      stderr: expect.stringMatching(/--run-tools, with which .* really happens again/),
    });
    const resumed = await retake(["resume", "run", "--rerun"]);
    expect(resumed, resumed.stderr).toMatchObject({ code: 0, stdout: "page1,b0,page2\n" });
    expect(resumed.stderr).toMatch(/resumed \w+\..*applied its changes to 1 file/s);
    expect([read("a.txt"), read("page.txt"), site.hits]).toEqual(["page1", "page2", 2]);
  },
);

test.runIf(hasSandbox)("a fork with --live all exits 4 rather than overwrite a later edit", async () => {
  const { project, retake, read } = await recordCrash();
  writeFileSync(project.path("a.txt"), "mine");
  expect(await retake(["fork", "run", "--at", "3", "--live", "all"])).toMatchObject({
    code: 4,
    stderr: expect.stringMatching(/not applied.*a\.txt.*retake files \w+ --apply/),
  });
  expect([read("a.txt"), existsSync(project.path("page.txt"))]).toEqual(["mine", false]);
});

describe.runIf(hasSandbox)("in the sandbox, an uncaptured tool", () => {
  test("reaches the network only from a fork's cut, and until then the tape's result and files stand", async () => {
    const { project, retake, site, resultsSent } = await recordLoop();
    const replayed = await retake(["replay", "run", "--report", "report.json"]);
    expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: "a1,b1,page1\n" });
    const { allowed } = JSON.parse(readFileSync(project.path("report.json"), "utf8"));
    expect(allowed).toContainEqual({
      reason: "tool_result",
      step: 5,
      message: expect.stringContaining("ECONNREFUSED"),
    });

    expect((await retake(["fork", "run", "--at", "6"])).stdout).toBe("a1,b1,page1\n");
    expect([resultsSent()[2], site.hits]).toEqual(["saved page1", 1]);
    expect((await retake(["fork", "run", "--at", "5"])).stdout).toBe("a1,b1,page2\n");
    expect(resultsSent()[2]).toBe("saved page2");
  });

  test("goes live beside an earlier one, and the fork says that it had no network", async () => {
    const { retake } = await recordLoop();
    expect(await retake(["fork", "run", "--at", "3"])).toMatchObject({
      code: 0,
      stdout: "a1,b1,page2\n",
      stderr: expect.stringMatching(/going live at step 3.*step 3 ran without the network/),
    });
  });

  test("loses its file changes where a fork replaces its result, also when that fork is replayed", async () => {
    const { retake, resultsSent } = await recordLoop();
    const forked = await retake(["fork", "run", "--name", "fork", "--at", "2", "--fail", "Disk full"]);
    expect(forked).toMatchObject({
      code: 0,
      stdout: "a0,b1,page2\n",
      stderr: expect.stringContaining("file changes are undone"),
    });
    expect(resultsSent()).toEqual(["Disk full", "written", "saved page2"]);
    expect(await retake(["replay", "fork"])).toMatchObject({ code: 0, stdout: forked.stdout });
  });
});
