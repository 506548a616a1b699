import { expect } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";

/** Three steps: a model call, a tool and a model call. With `RESTART`, it first asks its launcher to start it again. */
const AGENT = `
import { tool } from "retake";
async function ask(content) {
  const body = JSON.stringify({ model: "gpt-4o", messages: [{ role: "user", content }] });
  const request = { method: "POST", headers: { "content-type": "application/json" }, body };
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", request);
  return (await response.json()).choices[0].message.content;
}
const work = tool("work", async () => {
  console.error("effect: work");
  if (process.env.DIE) process.kill(process.env.DIE === "group" ? 0 : process.pid, "SIGKILL");
  return Math.random();
});
if (process.argv[2] === "restart") process.exit((await ask("Sign in")) && 42);
console.log(await ask(process.env.TASK ?? "Start"));
process.send?.("working");
console.log(await ask("Got " + (await work())));
process.disconnect?.();`;

const PRELUDE = `
import { execFileSync, execSync, fork, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
const [node, inherit] = [process.execPath, { stdio: "inherit" }];
const exitOf = async (child) => (await once(child, "close"))[0] ?? 1;
`;

/** A project whose run is named `run`, and starts with `launcher.js`. `files` may use the prelude's names too. */
export async function recordLaunched(launcher, { files = {}, env: extra, ...options } = {}) {
  const scripts = Object.entries({ "launcher.js": launcher, ...files }).map(([name, text]) => [
    name,
    PRELUDE + text,
  ]);
  const project = createProject({ "agent.js": AGENT, ...Object.fromEntries(scripts) });
  const model = await serveModel((_request, index) => `Answer ${index}`);
  const env = model.env;
  const command = ["record", "--name", "run", "--", process.execPath, "launcher.js"];
  const recorded = await project.retake(command, { env: { ...env, ...extra }, ...options });
  const effects = project.takeEffects();
  model.requests.length = 0;
  return { project, model, env, recorded, effects };
}

export async function kindsOf(project, run) {
  return (await project.json(["show", run])).steps.map(({ kind }) => kind);
}

export async function expectQuietReplay({ project, model, env, recorded }, args = ["run"]) {
  const replayed = await project.retake(["replay", ...args], { env });
  expect(replayed.code, replayed.stderr).toBe(0);
  expect(replayed.stdout).toBe(recorded.stdout);
  expect([...model.requests, ...project.takeEffects()]).toEqual([]);
}

/** Forks at the agent's last step, which must be the only thing that really happens. */
export async function expectServedFork({ project, model, env }, args = ["run"]) {
  const forked = await project.retake(["fork", "--name", "fork", "--at", "3", ...args], { env });
  expect(forked.code, forked.stderr).toBe(0);
  expect(model.requests.splice(0)).toHaveLength(1);
  expect(project.takeEffects()).toEqual([]);
  return forked;
}
