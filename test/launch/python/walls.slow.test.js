import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { pythonOf } from "../../support/python.js";
import { hasSandbox } from "../../support/sandbox.js";
import { cashier, createEscapes, createPythonProject, NO_SANDBOX } from "./support.js";

const python = pythonOf();

/** By way out, what the refusal names. */
const ESCAPES = {
  socket: "open a connection to 127.0.0.1",
  udp: "use UDP",
  dns: "look up api.localhost",
  popen: 'child process "rm"',
  exec: 'child process "rm"',
  worker: 'child process "python"',
  fork: "kept.txt",
  signal: "send SIGTERM",
  ctypes: "ctypes (unlink)",
  sqlite: "new.db",
  attach: "new.db",
  rename: "kept.txt",
  descriptor: "kept.txt",
  link: "kept.txt",
};

describe.skipIf(!python)("Python's first wall", () => {
  test("refuses each way out before it happens", async () => {
    const { project, retake, record, server, kept } = await createEscapes();
    await record(python, "escapes.py");
    for (const [way, refusal] of Object.entries(ESCAPES)) {
      const { code, stderr } = await retake(["replay", "run", "--", python, "escapes.py", way], NO_SANDBOX);
      expect([way, code, stderr]).toEqual([way, 4, expect.stringContaining(refusal)]);
      expect([way, project.takeEffects(), kept()]).toEqual([way, [], { "kept.txt": "mine" }]);
    }
    expect(server.requests).toEqual([]);
  });

  test.skipIf(!hasSandbox)("lets pass what the sandbox contains", async () => {
    const { project, retake, record, kept } = await createEscapes();
    await record(python, "escapes.py");
    const { code, stderr } = await retake(["replay", "run", "--", python, "escapes.py", "popen"]);
    expect(code, stderr).toBe(0);
    expect([project.takeEffects(), kept()]).toEqual([["went on"], { "kept.txt": "mine" }]);
  });

  test("also stands around Python that Node starts", async () => {
    const { project, retake, record } = await createPythonProject(cashier);
    const start = `spawn(${JSON.stringify(python)}, ["agent.py"], { stdio: "inherit" });`;
    project.write("main.js", `import { spawn } from "node:child_process";\n${start}\n`);
    await record(process.execPath, "main.js");
    project.takeEffects();
    const { code, stderr } = await retake(["replay", "run"], NO_SANDBOX);
    expect(code, stderr).toBe(0);
    expect(project.takeEffects()).toEqual([]);
  });
});

describe.skipIf(!python)("a captured Python tool", () => {
  test("takes a fork's --result without running", async () => {
    const { project, retake, record } = await createPythonProject(cashier);
    await record(python, "agent.py");
    project.takeEffects();
    project.write(
      "agent.py",
      readFileSync(project.path("agent.py"), "utf8").replace(', Path("ledger.txt").read_text())', ")"),
    );
    const { code, stdout, stderr } = await retake(
      ["fork", "run", "--at", "3", "--result", '"free"'],
      NO_SANDBOX,
    );
    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(/ free\n.*Done: unpaid/s);
    expect(project.takeEffects()).toEqual(["refund"]);
  });
});
