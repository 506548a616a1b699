import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ROOT } from "../../support/project.js";
import { pythonOf } from "../../support/python.js";
import { cashier, createEscapes, createPythonProject, NO_SANDBOX } from "./support.js";

const python = pythonOf();

describe.skipIf(!python)("a Python program", () => {
  test("replays without the sandbox, with its tools, commands, clock and randomness served", async () => {
    const { project, model, retake, record } = await createPythonProject(cashier);
    const recorded = await record(python, "agent.py");
    expect(project.takeEffects()).toEqual(["command", "charge", "refund"]);
    expect(recorded.stdout).toContain("Receipt(total=5.0, lines=('approved',)) charged 500\nDeclined(5)");
    const { steps } = await project.json(["show", "run"]);
    expect(steps.map(({ kind, parent }) => [kind, parent ?? null])).toEqual([
      ["process", null],
      ["model", null],
      ["tool", null],
      ["model", 3],
      ["tool", null],
      ["effect", null],
      ["tool", null],
      ["model", null],
    ]);
    expect(steps[2].files).toEqual([{ path: "ledger.txt", change: "added" }]);
    expect(existsSync(join(ROOT, "python/__pycache__"))).toBe(false);

    model.requests.length = 0;
    writeFileSync(project.path("answer.txt"), "edited since");
    const replayed = await retake(["replay", "run"], NO_SANDBOX);
    expect(replayed.code, replayed.stderr).toBe(0);
    expect(replayed.stdout).toBe(recorded.stdout.replace(/^(charging .*|printed by a child)\n/gm, ""));
    expect([project.takeEffects(), model.requests]).toEqual([[], []]);
    expect(readFileSync(project.path("answer.txt"), "utf8")).toBe("edited since");

    const printsMore = await retake(["replay", "run"], { ...NO_SANDBOX, SIGNATURE: "Ann" });
    expect(printsMore.code).toBe(3);
    expect(printsMore.stderr).toContain("stdout differs");
  });

  test("keeps the user's own sitecustomize and PYTHONPATH", async () => {
    const { project, record } = await createPythonProject(() => "Hi", { PYTHONPATH: "own" });
    project.write("own/sitecustomize.py", "MARK = 'theirs'\n");
    project.write(
      "main.py",
      "import os, sitecustomize\nprint(sitecustomize.MARK, os.environ['PYTHONPATH'])\n",
    );
    expect((await record(python, "main.py")).stdout).toBe("theirs own\n");
  });

  test("cannot catch the refusal of a change outside its folder", async () => {
    const { project, retake, record, kept } = await createEscapes();
    await record(python, "escapes.py");
    const replayed = await retake(["replay", "run", "--", python, "escapes.py", "rmtree"], NO_SANDBOX);
    expect(replayed.code, replayed.stderr).toBe(4);
    expect(project.takeEffects()).toEqual([]);
    expect(kept()).toEqual({ "kept.txt": "mine" });
  });
});
