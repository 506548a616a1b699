import { expect } from "vitest";
import { CLI } from "./project.js";

export const PATIENCE = { timeout: 60_000, interval: 25 };

/** Runs `retake ui` in a project for one test. `get` and `send` call its API as the page does. */
export async function serveUi(project, { args = ["--port", "0"], env } = {}) {
  const { child, output, done } = project.start(process.execPath, [CLI, "ui", ...args], { env });
  await expect.poll(() => output.stdout.includes("\n") || child.exitCode !== null, PATIENCE).toBe(true);
  if (child.exitCode !== null) throw new Error(`retake ui exited ${child.exitCode}\n${(await done).stderr}`);
  const url = new URL(output.stdout.trim()).origin;

  async function get(path) {
    const response = await fetch(`${url}/api${path}`);
    if (!response.ok) throw new Error(`GET ${path} gave ${response.status}: ${await response.text()}`);
    return response.json();
  }

  async function send(method, path, body) {
    const { token } = await get("/session");
    const bytes = typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body);
    return fetch(`${url}/api${path}`, { method, headers: { "X-Retake-Token": token }, body: bytes });
  }

  function stop() {
    child.kill("SIGTERM");
    return done;
  }
  return { url, output, get, send, stop };
}
