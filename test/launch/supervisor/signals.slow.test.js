import { expect, test, vi } from "vitest";
import { CLI, createProject } from "../../support/project.js";
import { CHAT, serve } from "../proxy/support.js";

test.each([
  ["in a model call", "hang"],
  ["between calls", "sleep"],
])("a run that Ctrl-C ended %s replays up to there", async (_, where) => {
  const project = createProject();
  const { url, requests } = await serve("http", (request, response) => {
    if (!request.url.includes("hang")) response.end("{}");
  });
  const wait = where === "hang" ? `curl -s -d {} ${url}${CHAT}?hang` : `curl -s ${url}/page; sleep 60`;
  const args = [CLI, "record", "--", "bash", "-c", `curl -s -d {} ${url}${CHAT}; ${wait}; echo after`];
  const { child, done } = project.start(process.execPath, args, { detached: true });
  await vi.waitUntil(() => requests.length === 2, { timeout: 20_000, interval: 5 });
  process.kill(-child.pid, "SIGINT");
  await done;
  const replayed = await project.retake(["replay", "last", "--run-tools"]);
  expect(replayed).toMatchObject({ code: 0, stderr: expect.stringContaining("identical") });
});

test.each([
  ["Retake alone", 1],
  ["the whole process group", -1],
])("a signal to %s reaches the program once", async (_, sign) => {
  const project = createProject();
  const script = "trap 'echo got' USR2; echo ready; for i in 1 2 3 4 5 6; do sleep 0.1 & wait $!; done 2>&-";
  const args = [CLI, "record", "--", "sh", "-c", script];
  const { child, output, done } = project.start(process.execPath, args, { detached: true });
  await vi.waitUntil(() => output.stdout.includes("ready"), { timeout: 20_000, interval: 5 });
  process.kill(sign * child.pid, "SIGUSR2");
  expect((await done).stdout).toBe("ready\ngot\n");
});
