import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { serve } from "../../support/server.js";

export const NO_SANDBOX = { RETAKE_SANDBOX: "off" };

/** A project with the Python programs, and a `retake` that has the scripted model's variables. */
export async function createPythonProject(script, env = {}) {
  const project = createProject();
  project.copyProgram("python", ".");
  const model = await serveModel(script);
  const retake = (args, more) => project.retake(args, { env: { ...model.env, ...env, ...more } });
  async function record(...command) {
    const recorded = await retake(["record", "--name", "run", "--", ...command]);
    if (recorded.code !== 0) throw new Error(`The recording exited ${recorded.code}\n${recorded.stderr}`);
    return recorded;
  }
  return { project, model, retake, record };
}

/** The model of agent.py. */
export function cashier({ messages, turn }) {
  const last = JSON.stringify(messages.at(-1));
  if (turn > 0) return `Done: ${last.includes("Receipt") ? "paid" : "unpaid"}`;
  return last.includes("inside") ? "approved" : { toolCalls: [{ name: "charge", args: { cents: 500 } }] };
}

/** The project of escapes.py, with a server and a folder outside it. `kept()` is what that folder holds. */
export async function createEscapes() {
  const outside = mkdtempSync(join(tmpdir(), "retake-outside-"));
  onTestFinished(() => rmSync(outside, { recursive: true, force: true }));
  writeFileSync(join(outside, "kept.txt"), "mine");
  const server = await serve(() => ({}));
  const made = await createPythonProject(() => "Hi", { OUTSIDE: outside, PORT: new URL(server.url).port });
  const read = (name) => [name, readFileSync(join(outside, name), "utf8")];
  return { ...made, server, kept: () => Object.fromEntries(readdirSync(outside).map(read)) };
}
