import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { CLI } from "../../support/project.js";
import { pythonOf } from "../../support/python.js";
import { serve } from "../../support/server.js";
import { createPythonProject, NO_SANDBOX } from "./support.js";

const python = pythonOf();

/** Records one program of cases.py, and returns a function that replays it. */
async function recordCase(name, env) {
  const { retake, record } = await createPythonProject(() => "Hi", env);
  await record(python, "cases.py", name);
  return (more) => retake(["replay", "run"], { ...NO_SANDBOX, ...more });
}

describe.skipIf(!python)("a Python program", () => {
  test("gets its temporary names again, and each job of a pool its own ids in whatever order they run", async () => {
    const replay = await recordCase("jobs", { LATE: "0" });
    const { code, stderr } = await replay({ LATE: "1" });
    expect(code, stderr).toBe(0);
  });

  test("diverges where it gives another seed", async () => {
    const replay = await recordCase("seeded", { SEED: "1" });
    expect([(await replay()).code, (await replay({ SEED: "2" })).code]).toEqual([0, 3]);
  });

  test("diverges where its prompt names another session, which is let pass for a native agent", async () => {
    const replay = await recordCase("session", { SESSION: randomUUID() });
    expect([(await replay()).code, (await replay({ SESSION: randomUUID() })).code]).toEqual([0, 3]);
  });

  test("keeps the client where a script replaces PYTHONPATH", async () => {
    const PATH = `${dirname(python)}:${process.env.PATH}`;
    const { project, record } = await createPythonProject(() => "Hi", { PATH });
    project.write("main.py", "import os, retake\nprint(os.environ['PYTHONPATH'], os.environ['PATH'])\n");
    expect((await record("sh", "-c", "PYTHONPATH=src python main.py")).stdout).toBe(`src ${PATH}\n`);
  });

  test("resumes once its server is up, and appends no line to its log twice", async () => {
    const { url, close } = await serve(() => ({}));
    close();
    const { project, retake } = await createPythonProject(() => "Hi", { SERVICE: url });
    expect((await retake(["record", "--name", "run", "--", python, "cases.py", "logged"])).code).toBe(1);

    let connections = 0;
    const server = createServer((_request, response) => response.end()).on("connection", () => connections++);
    await once(server.listen(new URL(url).port, "127.0.0.1"), "listening");
    onTestFinished(() => server.close());
    const { code, stderr } = await retake(["resume", "run"]);
    expect(code, stderr).toBe(0);
    expect([readFileSync(project.path("agent.log"), "utf8"), connections]).toEqual(["asking\ndone\n", 1]);
  });

  test("replays a Ctrl-C that broke off a model call", async () => {
    let recording;
    const { project, model, retake } = await createPythonProject(() => {
      process.kill(-recording.child.pid, "SIGINT");
      return new Promise(() => {});
    });
    const args = [CLI, "record", "--name", "run", "--", python, "cases.py", "interrupted"];
    recording = project.start(process.execPath, args, { env: model.env, detached: true });
    expect((await recording.done).stdout).toBe("bye\n");
    expect(await retake(["replay", "run"], NO_SANDBOX)).toMatchObject({ code: 0, stdout: "bye\n" });
  });
});
