import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { spawnProgram } from "../../../src/launch/program/spawn.ts";
import { openSandbox } from "../../../src/launch/sandbox/unshare.ts";
import { WorkDir } from "../../../src/launch/work-dir.ts";
import { createProject } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";

async function sandboxed() {
  const workDir = WorkDir.create();
  const place = { cwd: createProject().dir, env: { PATH: process.env.PATH }, capture: true };
  const sandbox = await openSandbox({ ...place, network: "closed", workDir: workDir.path });
  onTestFinished(() => {
    sandbox.close();
    workDir.remove();
  });
  const run = (line, options) => spawnProgram(["sh", "-c", line], { ...place, workDir, sandbox, ...options });
  return { sandbox, run };
}

describe.skipIf(!hasSandbox)("a sandbox", () => {
  test("runs `prepare` first, and keeps its output from the program's", async () => {
    const { run } = await sandboxed();
    const prepare = ["sh", "-c", "echo noise; echo prepared > file"];
    expect(await run("cat file", { prepare })).toMatchObject({ code: 0, stdout: "prepared\n", stderr: "" });
  });

  test("does not start the program where `prepare` fails", async () => {
    const { run } = await sandboxed();
    const prepare = ["sh", "-c", "echo no room >&2; exit 1"];
    await expect(run("true", { prepare })).rejects.toThrow("could not be prepared: no room");
  });

  test("ends what the program leaves running", async () => {
    const { run } = await sandboxed();
    expect(await run("setsid sleep 1000 & exit 7")).toMatchObject({ code: 7, signal: undefined });
  });

  test("ends a program that ignores an abort", async () => {
    const { sandbox, run } = await sandboxed();
    const abort = new AbortController();
    const exit = run("trap '' TERM; echo waiting; sleep 1000", { signal: abort.signal });
    await once(sandbox.process.stdout, "data");
    abort.abort();
    expect(await exit).toMatchObject({ signal: "SIGKILL" });
  });
});
