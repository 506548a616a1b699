import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { killTree } from "../../../src/launch/program/process-tree.ts";
import { CLI, createProject } from "../../support/project.js";
import { CHAT, serve, trusting } from "../proxy/support.js";

const IDENTICAL = { code: 0, stderr: expect.stringContaining("identical") };
/** Prints and then waits, with no moment between in which a shell could lose a signal. */
const WAIT = "tail -f asleep.txt >&2";

const until = (isThere) => vi.waitUntil(isThere, { timeout: 20_000, interval: 5 });

/** Records `script`, in which `ask` calls a model and `hang` calls one that never answers, until it waits. */
async function startRecording(script, kind = "http") {
  const project = createProject({ "asleep.txt": "asleep\n" });
  const { url, requests } = await serve(kind, (request, response) => {
    if (!request.url.includes("hang")) response.end("{}");
  });
  const calls = `ask() { curl -s -d {} ${url}${CHAT}; }; hang() { curl -s -d {} ${url}${CHAT}?hang; }`;
  const command = ["--", "bash", "-c", `echo $PPID $$ >&2; ${calls}; ${script}; echo after`];
  const args = [CLI, "record", ...command];
  const { child, output, done } = project.start(process.execPath, args, { detached: true, env: trusting() });
  await until(() => output.stderr.includes("asleep") || requests.at(-1)?.url.includes("hang"));
  const [supervisor, shell] = /(\d+) (\d+)/.exec(output.stderr).slice(1).map(Number);
  const replay = (run = "last") => project.retake(["replay", run, "--run-tools", ...command]);
  async function tape() {
    const [, id] = /recorded (\w+)/.exec((await done).stderr);
    const text = gunzipSync(readFileSync(`${project.store}/runs/${id}.retake`)).toString();
    return text.trim().split("\n").map(JSON.parse);
  }
  return { project, ctrlC: () => process.kill(-child.pid, "SIGINT"), supervisor, shell, done, replay, tape };
}

test.each([
  ["in a model call", "ask; hang"],
  ["between calls", `ask; ${WAIT}`],
])("a run that Ctrl-C ended %s replays up to there", async (_, script) => {
  const { ctrlC, done, replay } = await startRecording(script);
  ctrlC();
  await done;
  expect(await replay()).toMatchObject(IDENTICAL);
});

test("a call that Ctrl-C cut off replays wherever the signal is on the tape, unless the call has no end", async () => {
  const { project, ctrlC, tape, replay } = await startRecording("hang");
  ctrlC();
  const events = await tape();
  const start = events.slice(0, events.findIndex(({ type }) => type === "step.start") + 1);
  const [signal, abort, end] = ["wake", "step.end", "run.end"].map((type) =>
    events.find((event) => event.type === type),
  );
  const { t } = abort;
  const forShellAlone = { type: "reads", t, site: "SIGINT is for the command", values: [true] };
  const replayEnding = (...ending) => {
    project.write(
      "edited.retake",
      [...start, ...ending, end].map((event) => `${JSON.stringify(event)}\n`).join(""),
    );
    return replay("edited.retake");
  };
  expect(await replayEnding(abort, { ...signal, t })).toMatchObject(IDENTICAL);
  expect(await replayEnding(abort)).toMatchObject(IDENTICAL);
  expect(await replayEnding({ ...signal, t }, forShellAlone, abort)).toMatchObject(IDENTICAL);
  expect(await replayEnding({ ...signal, t })).toMatchObject({ code: 3 });
});

test("a supervisor that is slow to hear of Ctrl-C records it once, and ends the call that it cut off", async () => {
  const { ctrlC, supervisor, shell, tape } = await startRecording("hang", "h2");
  process.kill(supervisor, "SIGSTOP");
  ctrlC();
  await until(() => /\) Z /.test(readFileSync(`/proc/${shell}/stat`, "utf8")));
  // This is past the time after which Retake passes on a signal that the program has not shown.
  await sleep(300);
  process.kill(supervisor, "SIGCONT");
  const events = await tape();
  expect(events.filter(({ type }) => type === "step.end")).toMatchObject([{ outcome: "aborted" }]);
  const forShellAlone = events.filter(({ site }) => site === "SIGINT is for the command");
  expect(forShellAlone.flatMap(({ values }) => values)).not.toContain(true);
});

test("a replayed signal waits for a command that has yet to set its handler", async () => {
  const work = "for ((i = 0; i < 2000; i++)); do :; done";
  const { ctrlC, done, replay } = await startRecording(`ask; ${work}; trap 'ask; exit 7' INT; ${WAIT}`);
  ctrlC();
  expect(await done).toMatchObject({ code: 7, stdout: "{}{}" });
  expect(await replay()).toMatchObject({ ...IDENTICAL, stdout: "{}{}" });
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

test("a command that is killed while it starts others leaves none of them behind", async () => {
  const script = "for ((i = 0; i < 300; i++)); do sleep 30 & ((i == 20)) && echo busy; done; wait";
  const { child, output } = createProject().start("bash", ["-c", script]);
  await until(() => output.stdout.includes("busy"));
  killTree(child.pid);
  // Each of them holds the pipe open.
  await until(() => child.stdout.closed);
  expect(child.stdout.readableEnded).toBe(true);
});
