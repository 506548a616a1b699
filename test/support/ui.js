import { expect } from "vitest";
import { CLI } from "./project.js";

export const PATIENCE = { timeout: 60_000, interval: 25 };

/** Runs `retake ui` in a project for one test. `get` and `send` call its API as the page does. */
export async function serveUi(project, { args = ["--port", "0"], env } = {}) {
  const { child, output, done } = project.start(process.execPath, [CLI, "ui", ...args], { env });
  await expect.poll(() => output.stdout.includes("\n") || child.exitCode !== null, PATIENCE).toBe(true);
  if (child.exitCode !== null) throw new Error(`retake ui exited ${child.exitCode}\n${(await done).stderr}`);
  const { origin: url, searchParams } = new URL(output.stdout.trim());
  const token = searchParams.get("token");
  const request = (path, init) =>
    fetch(`${url}/api${path}`, { ...init, headers: { Authorization: `Bearer ${token}`, ...init?.headers } });

  /** The link to a page, as the CLI prints it. */
  const link = (path = "/") => `${url}${path}${path.includes("?") ? "&" : "?"}token=${token}`;

  async function get(path) {
    const response = await request(path);
    if (!response.ok) throw new Error(`GET ${path} gave ${response.status}: ${await response.text()}`);
    return response.json();
  }

  function send(method, path, body) {
    const bytes = typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body);
    return request(path, { method, body: bytes });
  }

  function stop() {
    child.kill("SIGTERM");
    return done;
  }
  return { url, token, link, output, request, get, send, stop };
}
