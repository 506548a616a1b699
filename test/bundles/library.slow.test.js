import { copyFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { createKey, startReplica } from "../support/team.js";
import { bundle } from "./support.js";

const PROGRAM = `
import { record, replay, tool } from "retake";
import * as agent from "retake/agent";
import * as hooks from "retake/hooks";

const charge = tool("charge", async () => console.error("effect: charged"));
async function work() {
  const body = JSON.stringify({ model: "gpt-4o", messages: [{ role: "user", content: "At " + Date.now() + Math.random() }] });
  const reply = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers: { "content-type": "application/json" }, body });
  await charge();
  return (await reply.json()).choices[0].message.content;
}
record({ name: process.argv[2] }, work).then(async ({ runId }) => {
  console.log((await replay(runId, work)).value, typeof agent.createAgent, typeof hooks.dispatch);
  await replay(runId, () => charge(1)).catch((error) => console.log(error.name, error.divergence.reason));
});
`;

test("a bundled Retake builds cleanly, and records, replays and ships with no other file", async () => {
  const model = await serveModel(() => "Hello");
  const project = createProject({ "main.js": PROGRAM });
  const db = `sqlite:${project.path("team.db")}`;
  const key = await createKey(db, "shop", "write");
  const server = await startReplica(["--db", db]);
  onTestFinished(() => server.stop());
  const env = { ...model.env, RETAKE_URL: server.url, RETAKE_KEY: key };
  const deployed = createProject();

  for (const [format, file] of [
    ["esm", "bundle.mjs"],
    ["cjs", "bundle.cjs"],
  ]) {
    const { warnings } = await bundle(project, "main.js", { format, banner: {} });
    expect(warnings).toEqual([]);
    expect(statSync(project.path(file)).size).toBeLessThan(1_500_000);
    rmSync(deployed.path("node_modules"), { recursive: true, force: true });
    copyFileSync(project.path(file), join(deployed.dir, file));
    const result = await deployed.node([file, format], { env });
    expect(result).toMatchObject({
      code: 0,
      stdout: "Hello function function\nRetakeError changed\n",
      stderr: "",
    });
    expect(deployed.takeEffects()).toEqual(["charged"]);
  }
  const { runs } = await (await server.request("/api/runs", key)).json();
  expect(runs.map(({ name, status }) => `${name} ${status}`).sort()).toEqual([
    "cjs completed",
    "esm completed",
  ]);
});
