import { once } from "node:events";
import { expect, test } from "vitest";
import { CLI, createProject } from "../support/project.js";
import { expectIdenticalReplay, storedText, tapeEvents, tapePaths } from "../support/runs.js";

const AGENT = `
  import { tool } from "retake";
  const read = tool("read", async () => "DB_PASSWORD=hunter2hunter");
  const login = tool("login", async () => "welcome");
  await login({ password: "abc", note: await read({ url: "postgres://app:s3cret@db.invalid/app" }) });
  console.log("PGPASSWORD=hunter2hunter");`;

/** What the first release wrote for `AGENT`, when none of this was redacted. */
function formatOneTape() {
  const call = (n, name, args, result) => [
    { type: "step.start", t: n, n, kind: "tool", name, args },
    { type: "step.end", t: n, n, outcome: "ok", result },
  ];
  const header = {
    type: "header",
    format: "retake",
    version: 1,
    rules: { match: 1, clock: 1 },
    id: "0123456789abcdef",
  };
  const process = {
    entry: "program",
    script: "agent.js",
    node: "v20.19.0",
    timeZone: "UTC",
    host: "",
    pid: 0,
  };
  const lines = [
    {
      ...header,
      name: null,
      tags: [],
      createdAt: "2026-01-01T00:00:00Z",
      command: null,
      gitCommit: null,
      process,
    },
    ...call(1, "read", { url: "postgres://app:s3cret@db.invalid/app" }, "DB_PASSWORD=hunter2hunter"),
    ...call(2, "login", { password: "abc", note: "DB_PASSWORD=hunter2hunter" }, "welcome"),
    { type: "stdout", t: 3, text: "PGPASSWORD=hunter" },
    { type: "stdout", t: 3, text: "2hunter\n" },
    { type: "run.end", t: 4, status: "completed", exitCode: 0 },
  ];
  return lines.map((line) => `${JSON.stringify(line)}\n`).join("");
}

test("a format 1 tape with credentials in clear replays, before and after it is redacted", async () => {
  const project = createProject({ "agent.js": AGENT, "old.retake": formatOneTape() });
  const replay = () => project.retake(["replay", "last", "--", process.execPath, "agent.js"]);
  await project.retake(["import", "old.retake"]);
  const before = await replay();
  expect(before.code, before.stderr).toBe(0);

  expect(await project.json(["search", "hunter2hunter"])).not.toEqual([]);
  expect(await project.json(["redact", "--all"])).toEqual([{ id: "0123456789abcdef", status: "redacted" }]);
  expect(storedText(project)).not.toMatch(/hunter|s3cret|"abc"/);
  expect(tapeEvents(tapePaths(project)[0])[0].version).toBe(1);
  const after = await replay();
  expect(after.code, after.stderr).toBe(0);
  expect(await project.json(["redact", "last"])).toMatchObject([{ status: "unchanged" }]);
});

test("a pattern removes text from a run's name, command and files, and the run replays without the pattern", async () => {
  const project = createProject({
    ".gitignore": "ignored.txt\n",
    "agent.js": `
      import { writeFileSync } from "node:fs";
      import { tool } from "retake";
      const save = tool("save", async (text) => ["notes.txt", "ignored.txt"].forEach((name) => writeFileSync(name, text)));
      await save("Ask Jo Smith today");
      console.log("Saved");`,
  });
  const recorded = await project.retake([
    "record",
    "--name",
    "for Jo Smith",
    "--",
    process.execPath,
    "agent.js",
    "Jo Smith",
  ]);
  expect((await project.retake(["redact", "last", "--pattern", "Jo Smith"])).code).toBe(0);
  expect(storedText(project)).not.toContain("Smith");
  await expectIdenticalReplay(project, recorded);
});

test("a run that is still being recorded is left alone, and named", async () => {
  const project = createProject({ "agent.js": `console.log("ready"); process.stdin.resume();` });
  const recording = project.start(process.execPath, [CLI, "record", "--", process.execPath, "agent.js"], {
    input: null,
  });
  await once(recording.child.stdout, "data");
  const redacted = await project.retake(["redact", "--all", "--pattern", "ready"]);
  recording.child.stdin.end();
  await recording.done;
  expect(redacted).toMatchObject({ code: 2, stderr: expect.stringContaining("still being recorded") });
  expect(storedText(project)).toContain("ready");
});

test("an import applies the project's patterns to a tape, and loses a password before the text that names it", async () => {
  const messages = [
    { role: "user", content: "Try hunter2hunter" },
    { role: "assistant", content: "I set DB_PASSWORD=hunter2hunter" },
  ];
  const project = createProject({
    "retake.config.json": JSON.stringify({ redact: { greeting: "welcome" } }),
    "chat.json": JSON.stringify(messages),
    "old.retake": formatOneTape(),
  });
  expect(await project.json(["import", "chat.json", "old.retake"])).toHaveLength(2);
  expect(storedText(project)).not.toMatch(/hunter|welcome/);
});
