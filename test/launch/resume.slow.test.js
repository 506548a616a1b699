import { expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, loopProject, record } from "../support/runs.js";
import { serve } from "../support/server.js";
import { branch } from "./branch.js";

test("resume asks what to do about a tool that was cut off, and repeats no finished step", async () => {
  const { project, model, env } = await loopProject();
  const crashed = await project.retake(["record", "--name", "crash", "--", process.execPath, "agent.js"], {
    env: { ...env, DIE_IN: "c" },
  });
  expect(crashed.signal).toBe("SIGKILL");
  project.takeEffects();
  model.requests.length = 0;

  expect(await project.retake(["replay", "crash"])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("retake resume"),
  });
  const refused = await project.retake(["resume", "crash"], { env });
  expect(refused).toMatchObject({ code: 4, stderr: expect.stringMatching(/Step 5[\s\S]*--rerun.*--result/) });

  const answered = await branch(project, ["resume", "crash", "--result", '"by hand"'], { env });
  expect(answered.stdout).toContain("by hand");
  expect(project.takeEffects()).toEqual([]);
  const rerun = await branch(project, ["resume", "crash", "--rerun"], { env });
  expect(project.takeEffects()).toEqual(["c"]);
  expect(model.requests).toHaveLength(2);
  await expectIdenticalReplay(project, rerun);
});

const STOPPABLE = `
import { tool } from "retake";
let isStopping = false;
const stopped = new Promise((resolve) => process.on("SIGTERM", () => resolve((isStopping = true))));
const work = tool("work", async (job) => console.error("doing " + job));
await work("a");
if (process.env.STOP) {
  const alive = setInterval(() => {}, 60_000);
  process.kill(process.pid, "SIGTERM");
  await stopped;
  clearInterval(alive);
}
await new Promise((resolve) => setImmediate(resolve));
await work(isStopping ? "shut down" : "b");`;

test("resume does not repeat the signal that stopped a run", async () => {
  const project = createProject({ "agent.js": STOPPABLE });
  const recorded = await record(project, { env: { STOP: "1" } });
  expect(recorded.stderr).toContain("doing shut down");
  const resumed = await branch(project, ["resume", "last"]);
  expect(resumed.stderr.match(/doing .*/g)).toEqual(["doing b"]);
  expect(resumed).toMatchObject({ code: 0, header: { forkedFrom: { step: 2 } } });
});

test("resume sends again the request that a run died of", async () => {
  const { project } = await loopProject();
  let isDown = true;
  const model = await serveModel(({ turn }) => {
    if (turn === 0) return { toolCalls: [{ name: "lookup", args: { key: "a" } }] };
    return isDown ? { status: 500, headers: { "retry-after-ms": "1" } } : "Back up";
  });
  await record(project, { env: model.env, exitCode: 1 });
  project.takeEffects();
  model.requests.length = 0;
  isDown = false;

  const resumed = await branch(project, ["resume", "last"], { env: model.env });
  expect(resumed).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Back up"),
    header: { forkedFrom: { step: 3 } },
  });
  expect(model.requests).toHaveLength(1);
  expect(project.takeEffects()).toEqual([]);
});

test("resume serves a sub-agent's error, and names the fork that retries its model call", async () => {
  const server = await serve((_request, response) => {
    response.statusCode = 500;
    return {};
  });
  const project = createProject({
    "agent.js": `
      import { tool } from "retake";
      await tool("research", async () => {
        const body = '{"model":"m","messages":[]}';
        const response = await fetch("${server.url}/v1/chat/completions", { method: "POST", body });
        throw new Error(await response.text());
      })();`,
  });
  await record(project, { exitCode: 1 });
  const resumed = await project.retake(["resume", "last"]);
  expect(resumed).toMatchObject({ code: 1, stderr: expect.stringMatching(/retake fork \w+ --at 2/) });
  expect(server.requests).toHaveLength(1);
});

test("resume sends neither a request that a cut-off tool had in flight, nor a refused one from before", async () => {
  const server = await serve(({ url }, response) => {
    if (url === "/charge") return void response.write("charged");
    response.statusCode = 409;
    return {};
  });
  const project = createProject({
    "agent.js": `
      import { tool } from "retake";
      await (await fetch("${server.url}/reserve", { method: "POST" })).text();
      const charge = tool("charge", async () => {
        await fetch("${server.url}/charge", { method: "POST" });
        process.exit(1);
      });
      console.log(await charge());`,
  });
  await record(project, { exitCode: 1 });
  expect(await project.retake(["resume", "last"])).toMatchObject({ code: 4 });
  expect(await project.retake(["resume", "last", "--result", "5"])).toMatchObject({ code: 0, stdout: "5\n" });
  expect(server.requests).toHaveLength(2);
});

test("a synchronous tool that ended the process does so on replay, and is resumed without a promise", async () => {
  const project = createProject({
    "agent.js": 'import { tool } from "retake"; console.log(tool("count", () => process.exit(1))() + 1);',
  });
  await expectIdenticalReplay(project, await record(project, { exitCode: 1 }));
  expect(await project.retake(["resume", "last", "--result", "5"])).toMatchObject({ code: 0, stdout: "6\n" });
});
