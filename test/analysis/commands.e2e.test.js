import { readFileSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { widthOf } from "../../src/cli/print/width.ts";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { tapePaths } from "../support/runs.js";

const DESK = [
  { text: "Let me look.", toolCalls: [{ name: "lookup", args: { order: 42 } }] },
  { toolCalls: [{ name: "research", args: { topic: "lost parcels" } }] },
  {
    text: "The parcel is lost, so I refund it.",
    toolCalls: [
      { name: "refund", args: { amount: 500 } },
      { name: "refund", args: { amount: 50 } },
    ],
  },
  "I could not refund you.",
];
const RESEARCH = [{ toolCalls: [{ name: "search", args: { query: "policy" } }] }, "Refund it."];

let tape;

/** A project whose store holds the run "desk". It is recorded once, and copied for later tests. */
async function deskProject() {
  const model = await serveModel(
    ({ messages, turn }) => (messages[0].role === "system" ? DESK : RESEARCH)[turn],
  );
  const project = createProject();
  project.copyProgram("inspect/refund-desk.js", "agent.js");
  const { env } = model;
  if (tape) {
    project.write(tape.path, tape.bytes);
    return { project, env };
  }
  const recorded = await project.retake(["record", "--name", "desk", "--", "node", "agent.js"], { env });
  expect(recorded.code, recorded.stderr).toBe(0);
  const [path] = tapePaths(project);
  tape = { path: relative(project.dir, path), bytes: readFileSync(path) };
  return { project, env };
}

test("the reading commands report every step of a recorded agent", async () => {
  const { project } = await deskProject();
  const run = await project.json(["show", "desk", "--step", "9"]);
  expect(run).toMatchObject({ name: "desk", status: "completed", forkedFrom: null, messageCount: 10 });
  expect(run.totals).toMatchObject({ modelCalls: 6, toolCalls: 4, unpricedCalls: 0 });
  expect(run.steps.map(({ n, parent, kind, status }) => `${n} ${parent} ${kind} ${status}`)).toEqual([
    "1 null effect ok",
    "2 null model ok",
    "3 null tool ok",
    "4 null model ok",
    "5 null tool ok",
    "6 5 model ok",
    "7 5 tool ok",
    "8 5 model ok",
    "9 null model ok",
    "10 null tool error",
    "11 null model ok",
  ]);
  expect(run.messages.map(({ role }) => role).join(" ")).toBe("system user assistant tool assistant tool");
  expect(run.changes.previous).toBe(4);
  expect(run.steps[9].verdicts).toMatchObject([{ hook: "no-large-refunds", action: "continue", step: 10 }]);
  expect(run.decisions).toMatchObject([
    { derived: false, chosen: "call", outcome: "Called", choseListedOption: false },
    { derived: true, chosen: "lookup", rationale: "Let me look.", options: ["lookup", "research", "refund"] },
    { chosen: "research", outcome: "Refund it.", toolStep: 5 },
    { chosen: "search", step: 6, toolStep: 7 },
    { chosen: "refund", status: "skipped", toolStep: null, verdicts: [{ reason: "over the limit" }] },
    { chosen: "refund", status: "error", toolStep: 10, outcome: "TypeError: The card has expired" },
  ]);

  const { stdout: timeline } = await project.retake(["show", "desk"]);
  expect(timeline).toContain("6  │ model  gpt-4o");
  expect(timeline).toContain('no-large-refunds skipped refund {"amount":500}: over the limit');
  expect(timeline).toContain("refund failed: The card has expired (step 10)");
  expect(timeline).not.toContain("\x1b");

  const narrow = await project.retake(["show", "desk"], { env: { COLUMNS: "50" } });
  expect(Math.max(...narrow.stdout.split("\n").map(widthOf))).toBe(50);
  const coloured = await project.retake(["show", "desk", "--step", "4"], { env: { FORCE_COLOR: "1" } });
  expect(coloured.stdout).toContain("\x1b[1m");
  expect(coloured.stdout).toContain("Changed since step 2");
  expect(coloured.stdout).not.toContain("\x1b[2J");

  const { stdout: story } = await project.retake(["why", "desk"]);
  expect(story).toMatch(
    /because +The parcel is lost.*\n.*500.*\n.*no-large-refunds skipped it: over the limit/,
  );
  expect(story).toContain("The program chose call (not among the options)");
  expect(story.match(/over the limit/g)).toHaveLength(1);
  const { decisions } = await project.json(["why", "desk", "--step", "7"]);
  expect(decisions).toMatchObject([{ chosen: "search", outcome: "Lost parcels are refunded" }]);
});

test("diff of a fork inside a sub-agent names only the forked step", async () => {
  const { project, env } = await deskProject();
  const fork = ["fork", "desk", "--at", "7", "--result", '"No refunds"', "--name", "what-if"];
  expect((await project.retake([...fork, "--", "node", "agent.js"], { env })).code).toBe(0);

  const different = await project.retake(["diff", "desk", "what-if", "--json"]);
  expect(different.code).toBe(3);
  const { differences, firstDifference, b } = JSON.parse(different.stdout);
  expect(firstDifference).toBe(7);
  expect(differences).toMatchObject([
    { a: 7, b: 7, changes: [{ field: "result", a: "Lost parcels are refunded", b: "No refunds" }] },
  ]);
  expect([b.reused.modelCalls, b.spent.modelCalls]).toEqual([3, 3]);

  const { stdout } = await project.retake(["diff", "desk", "what-if"]);
  expect(stdout).toMatch(/- Lost parcels are refunded\n +\+ No refunds/);
  expect(await project.json(["diff", "desk", "desk"])).toMatchObject({
    identical: true,
    firstDifference: null,
  });
});

test("bad steps and damaged tapes are reported, and what can be read is shown", async () => {
  const { project } = await deskProject();
  for (const command of ["show", "why"]) {
    const { code, stdout, stderr } = await project.retake([command, "desk", "--step", "99", "--json"]);
    expect([code, stdout]).toEqual([2, ""]);
    expect(stderr).toContain("numbered 1 to 11");
  }

  const lines = gunzipSync(tape.bytes).toString().split("\n");
  const at = lines.findIndex((line) => line.includes('"step.start"') && JSON.parse(line).n === 4);
  writeFileSync(project.path("damaged.retake"), lines.with(at, "{oops").join("\n"));
  const damaged = await project.retake(["show", "damaged.retake", "--json"]);
  expect(damaged.code).toBe(2);
  expect(damaged.stderr).toContain(`damaged.retake:${at + 1}:`);
  expect(JSON.parse(damaged.stdout).steps).toHaveLength(3);

  writeFileSync(project.path("torn.retake"), [...lines.slice(0, at + 1), '{"type":"st'].join("\n"));
  const torn = await project.json(["show", "torn.retake"]);
  expect(torn).toMatchObject({ status: "interrupted", torn: true });
  expect(torn.steps.map(({ status }) => status)).toEqual(["ok", "ok", "ok", "open"]);
});

test("a run is running while its program lives, and --raw prints an exchange", async () => {
  const { env } = await serveModel(() => "Hello there");
  const project = createProject({
    "agent.js": `
      const body = JSON.stringify({ model: "gpt-4o", messages: [{ role: "user", content: "Hi" }] });
      const request = { method: "POST", headers: { "content-type": "application/json" }, body };
      await (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", request)).text();
      console.log("waiting");
      process.stdin.resume();`,
  });
  const program = project.start(process.execPath, ["--import", "retake/register", "agent.js"], {
    env,
    input: null,
  });
  await expect.poll(() => program.output.stdout, { timeout: 60_000 }).toContain("waiting");
  expect(await project.json(["show", "last"])).toMatchObject({
    status: "running",
    steps: [{ status: "ok" }],
  });

  program.child.stdin.end();
  await program.done;
  const { stdout } = await project.retake(["show", "last", "--step", "1", "--raw"]);
  expect(stdout).toMatch(/POST http.*"content":"Hi".*Response.*200.*Hello there/s);
});
