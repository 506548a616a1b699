import { expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record, tapeEvents, tapePaths } from "../support/runs.js";
import { serve } from "../support/server.js";

test("workers and child Node processes are linked to their run, and replay and fork with it", async () => {
  const model = await serveModel(({ messages }, index) => ({
    text: `${messages[0].parts[0].text} ${index}`,
    delayMs: 20,
  }));
  const project = createProject({
    "ask.js": `
      import OpenAI from "openai";
      import { parentPort, workerData } from "node:worker_threads";
      const content = (workerData ?? process.argv[2]) + (process.env.SUFFIX ?? "") + Math.random();
      const { choices } = await new OpenAI().chat.completions.create({ model: "m", messages: [{ role: "user", content }] });
      if (parentPort) parentPort.postMessage(choices[0].message.content);
      else console.log(choices[0].message.content);`,
    "agent.js": `
      import { execSync, fork } from "node:child_process";
      import { once } from "node:events";
      import { writeSync } from "node:fs";
      import { Worker } from "node:worker_threads";
      import { step } from "retake";
      await Promise.all(["w1", "w2"].map(async (workerData) => {
        console.log(...(await once(new Worker("./ask.js", { workerData }), "message")));
      }));
      await once(fork("ask.js", ["forked"]), "close");
      try { console.log(String(execSync("node ask.js shell"))); } catch { writeSync(2, "effect: handled\\n"); }
      console.log(await step("last", async () => 1));`,
  });
  const recorded = await record(project, { env: model.env });
  expect(recorded.stderr).not.toContain("warning");
  const headers = tapePaths(project).map((path) => tapeEvents(path)[0]);
  const root = headers.find(({ parent }) => !parent);
  expect(headers.filter(({ parent }) => parent?.run === root.id)).toHaveLength(4);

  await expectIdenticalReplay(project, recorded);
  const edited = await project.retake(["replay", "last"], { env: { SUFFIX: "!" } });
  expect(edited).toMatchObject({ code: 3, stderr: expect.stringContaining("in worker ask.js") });

  await project.retake(["export", "last", "--format", "tape", "-o", "run.retake"]);
  const exported = await project.retake(["replay", "run.retake", "--", process.execPath, "agent.js"]);
  expect(exported).toMatchObject({ code: 0, stdout: recorded.stdout });

  const fork = await project.retake(["fork", "last", "--at", "2", "--result", "2"], { env: model.env });
  expect(fork.stdout).toBe(recorded.stdout.replace(/1\n$/, "2\n"));
  await expectIdenticalReplay(project, fork);
  expect(model.requests).toHaveLength(4);
  expect(project.takeEffects()).toEqual([]);
});

test("a worker that exits before its message's turn is still heard", async () => {
  const project = createProject({
    "worker.js": `
      import { parentPort, workerData } from "node:worker_threads";
      if (workerData === process.env.SLOW) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
      parentPort.postMessage(workerData);`,
    "agent.js": `
      import { Worker } from "node:worker_threads";
      for (const workerData of ["a", "b"]) {
        new Worker("./worker.js", { workerData }).on("message", console.log).on("exit", console.log);
      }`,
  });
  const recorded = await record(project, { env: { SLOW: "a" } });
  await expectIdenticalReplay(project, recorded, { env: { SLOW: "b" } });
});

test("what a worker's message sets off is served under --realtime", async () => {
  const counter = await serve(() => ({ count: counter.requests.length }));
  const project = createProject({
    "worker.js": `
      import { parentPort } from "node:worker_threads";
      if (process.env.SLOW) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
      parentPort.postMessage("go");`,
    "agent.js": `
      import { Worker } from "node:worker_threads";
      new Worker("./worker.js").on("message", async () => console.log(await (await fetch("${counter.url}")).text()));`,
  });
  const recorded = await record(project, { env: { SLOW: "1" } });
  await expectIdenticalReplay(project, recorded, {}, ["--realtime"]);
  expect(counter.requests).toHaveLength(1);
});
