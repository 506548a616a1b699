import { readFileSync } from "node:fs";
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
  const sleep = `curl -s ${url}/page; sh -c "echo asleep >&2; exec sleep 60"`;
  const wait = where === "hang" ? `curl -s -d {} ${url}${CHAT}?hang` : sleep;
  const args = [CLI, "record", "--", "bash", "-c", `curl -s -d {} ${url}${CHAT}; ${wait}; echo after`];
  const { child, output, done } = project.start(process.execPath, args, { detached: true });
  const isThere = () => (where === "hang" ? requests.length === 2 : output.stderr.includes("asleep"));
  await vi.waitUntil(isThere, { timeout: 20_000, interval: 5 });
  process.kill(-child.pid, "SIGINT");
  await done;
  const replayed = await project.retake(["replay", "last", "--run-tools"]);
  expect(replayed).toMatchObject({ code: 0, stderr: expect.stringContaining("identical") });
});

test("a call that Ctrl-C cut off has an end, though its supervisor hears of the command's exit in the same turn", async () => {
  const project = createProject();
  const { url, requests } = await serve("http", () => {});
  const args = [
    CLI,
    "record",
    "--",
    "bash",
    "-c",
    `echo $PPID $$ >&2; curl -s -d {} ${url}${CHAT}; echo after`,
  ];
  const { child, output, done } = project.start(process.execPath, args, { detached: true });
  await vi.waitUntil(() => requests.length === 1, { timeout: 20_000, interval: 5 });
  const [supervisor, shell] = /(\d+) (\d+)/.exec(output.stderr).slice(1).map(Number);
  process.kill(supervisor, "SIGSTOP");
  process.kill(-child.pid, "SIGINT");
  const hasExited = () => /\) Z /.test(readFileSync(`/proc/${shell}/stat`, "utf8"));
  await vi.waitUntil(hasExited, { timeout: 20_000, interval: 5 });
  process.kill(supervisor, "SIGCONT");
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
