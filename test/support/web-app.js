import { onTestFinished, vi } from "vitest";
import { CLI } from "./project.js";

const PATIENCE = { timeout: 60_000, interval: 20 };

/**
 * Starts a server that prints its URL. `args` go to Node: `recording(...command)` gives those for `retake record`.
 * `stop` sends SIGTERM to the whole process group, and resolves to the command's result.
 */
export async function startApp(project, args, options) {
  const { child, output, done } = project.start(process.execPath, args, { ...options, detached: true });
  const signal = (name) =>
    child.exitCode === null && child.signalCode === null && process.kill(-child.pid, name);
  onTestFinished(() => void signal("SIGKILL"));
  const exited = done.then(({ stderr }) => Promise.reject(new Error(`The server exited:\n${stderr}`)));
  exited.catch(() => {});
  const listening = vi.waitUntil(() => /http:\/\/[\w.]+:\d+/.exec(output.stdout)?.[0], PATIENCE);
  const url = await Promise.race([listening, exited]);
  return {
    url,
    output,
    done,
    post: (path, body, init) =>
      fetch(url + path, {
        method: "POST",
        body: JSON.stringify(body),
        ...init,
        headers: { "content-type": "application/json", ...init?.headers },
      }),
    stop(name = "SIGTERM") {
      signal(name);
      return done;
    },
  };
}

export const recording = (...command) => [CLI, "record", "--", ...command];
export const until = (condition) => vi.waitUntil(condition, PATIENCE);
