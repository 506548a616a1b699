import { once } from "node:events";
import { chmodSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { CLI } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";
import { AGENT, recordedProject } from "./support.js";

const WAITS = `${AGENT}
  if (process.env.END) await tool("end", async () => eval(process.env.END))();`;

/** Starts a fork whose last tool runs `END`, and resolves once that has printed. */
async function waitingFork(END, options) {
  const { project } = await recordedProject({ "agent.js": WAITS });
  const env = { END: `${END}; console.log("waiting"); new Promise(() => setInterval(() => {}, 1000))` };
  const fork = project.start(process.execPath, [CLI, "fork", "run", "--at", "2"], { env, ...options });
  await once(fork.child.stdout, "data");
  return { project, ...fork };
}

describe.skipIf(!hasSandbox)("in the sandbox", () => {
  test("a signal and an exit code above 128 are told apart", async () => {
    const { reported } = await recordedProject({ "agent.js": WAITS });
    const endingBy = (END) => reported(["fork", "--at", "2"], { END });
    expect(await endingBy("process.exit(143)")).toMatchObject({ code: 143, report: { outcome: "failed" } });
    expect(await endingBy('process.kill(process.pid, "SIGTERM")')).toMatchObject({
      signal: "SIGTERM",
      report: { outcome: "interrupted" },
    });
  });

  test("a running fork shows as running, and gets a signal to the launcher's group once", async () => {
    const handler = 'let n = 0; process.on("SIGTERM", () => n++ || setTimeout(() => process.exit(n), 400))';
    const { project, child, done } = await waitingFork(handler, { detached: true });
    expect(await project.json(["list"])).toMatchObject([{ status: "running" }, { status: "completed" }]);
    process.kill(-child.pid, "SIGTERM");
    expect((await done).code).toBe(1);
  });

  test("nothing keeps running once the launcher is killed", async () => {
    const { project, child, done } = await waitingFork("");
    child.kill("SIGKILL");
    // The program holds the launcher's stdout open for as long as it lives.
    await done;
    expect(await project.json(["list"])).toMatchObject([{ status: "interrupted" }, { status: "completed" }]);
  });

  test("no process outside is in reach", async () => {
    const { replayBeside } = await recordedProject();
    const { stdout } = await replayBeside(`kill -0 ${process.pid} 2>/dev/null || echo unseen`);
    expect(stdout).toBe("unseen\n");
  });

  test("Retake itself records and replays", async () => {
    const { forkInto } = await recordedProject();
    const retake = `env -u LINE RETAKE_DIR=inner node ${CLI}`;
    const { stderr } = await forkInto(`${retake} record -- node agent.js && ${retake} replay last`);
    expect(stderr).toContain("is identical");
  });
});

describe("without the sandbox", () => {
  test("a command beside Node is refused before anything starts", async () => {
    const { replayBeside } = await recordedProject();
    const refused = await replayBeside("ls", { RETAKE_SANDBOX: "off" });
    expect(refused).toMatchObject({ code: 4, stdout: "", report: { outcome: "refused", sandbox: false } });
    expect(refused.stderr).toMatch(/`ls` would really run again.*\n.*unset RETAKE_SANDBOX/);
  });

  test("a set-up that fails is named in one line, and leaves the first wall alone", async () => {
    const { project, reported, replayBeside } = await recordedProject({
      "bin/unshare": "#!/bin/sh\necho 'unshare failed: Operation not permitted' >&2; exit 1",
    });
    chmodSync(project.path("bin/unshare"), 0o755);
    const env = { PATH: `${project.path("bin")}:${process.env.PATH}` };
    const replayed = await reported(["replay"], env);
    expect(replayed).toMatchObject({ code: 0, report: { outcome: "identical", sandbox: false } });
    expect(replayed.stderr.match(/no sandbox, since/g)).toHaveLength(1);
    expect(await replayBeside("ls", env)).toMatchObject({ code: 4, stdout: "" });
  });
});
