import { once } from "node:events";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { serveModel } from "../../support/model.js";
import { createProject, ROOT } from "../../support/project.js";
import { calling } from "./support.js";

const node = (script) => ["--", "node", script];
const jsonLines = (text) =>
  text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
const usage = { inputTokens: 100, outputTokens: 10 };

async function succeeds(running) {
  const result = await running;
  expect(result.code, result.stderr).toBe(0);
  return result;
}

function projectWith(program) {
  const project = createProject();
  project.copyProgram(`agent/${program}`, program);
  return project;
}

test("the refund agent falls back, has its refund skipped, is explained, replays and forks", async () => {
  const project = createProject();
  for (const name of ["agent.js", "model.js", "policy.js"]) {
    cpSync(join(ROOT, "examples/refund-agent", name), project.path(name));
  }
  const model = project.start(process.execPath, ["model.js"], { env: { PORT: "0" } });
  const [url] = await once(model.child.stdout, "data");
  const env = { OPENAI_BASE_URL: url.trim() };

  const recorded = await succeeds(
    project.retake(["record", "--name", "refund", ...node("agent.js")], { env }),
  );
  expect(recorded.stdout.split("\n")).toEqual([
    "gpt-4o is busy; trying again in 200 ms",
    "falling back from gpt-4o to gpt-4o-mini",
    "look_up_order: done",
    "refund: not done",
    "escalate: done",
    "A manager will approve your refund. Your ticket is T-7.",
    "",
  ]);

  const { steps, decisions } = await project.json(["show", "refund"]);
  expect(steps.map((step) => step.name ?? step.httpStatus)).toEqual([
    429,
    429,
    200,
    "look_up_order",
    200,
    200,
    "escalate",
    200,
  ]);
  expect(decisions).toContainEqual(
    expect.objectContaining({ chosen: "managers", outcome: "Ticket T-7 opened" }),
  );

  const why = await succeeds(project.retake(["why", "refund"]));
  for (const words of [
    "a full refund is due",
    "no-large-refunds",
    "$480 is over the $100 limit",
    "30-day return window",
  ]) {
    expect(why.stdout).toContain(words);
  }

  const cheap = ["--at", "4", "--result", '{"item":"milk jug","usd":19}'];
  const forked = await succeeds(project.retake(["fork", "refund", "--name", "cheap", ...cheap], { env }));
  expect(forked.stdout).toMatch(/refund: done\nI have refunded \$19\.\n$/);

  model.child.kill();
  await model.done;
  expect((await succeeds(project.retake(["replay", "refund"]))).stdout).toBe(recorded.stdout);
  expect((await succeeds(project.retake(["replay", "cheap"]))).stdout).toBe(forked.stdout);
});

test("everything an observer or subscriber sees is the same on replay, and nothing comes twice", async () => {
  const project = projectWith("observed.js");
  const script = [
    { status: 500 },
    new Promise(() => {}),
    { ...calling(["read", { ms: 30 }], ["read", { ms: 1 }], ["missing"], ["pay"]), usage },
  ];
  const model = await serveModel(({ turn }, index) =>
    turn > 0 ? { text: "Done", usage } : script[Math.min(index, 2)],
  );
  const { env } = model;
  const recorded = await succeeds(
    project.retake(["record", "--name", "first", ...node("observed.js")], { env }),
  );

  const kinds = jsonLines(recorded.stdout).flatMap((line) => line.event?.kind ?? []);
  const count = (kind) => kinds.filter((each) => each === kind).length;
  expect(["agent_turn", "tool_call_streamed", "tool_invoked"].map(count)).toEqual([2, 4, 3]);
  expect(project.takeEffects()).toEqual(["asked", "paid"]);

  const replayed = await succeeds(project.retake(["replay", "first"]));
  expect(replayed.stdout).toBe(recorded.stdout);
  expect(project.takeEffects()).toEqual([]);

  await succeeds(project.retake(["fork", "first", "--at", "3"], { env }));
  expect(project.takeEffects()).toEqual(["asked", "paid"]);
});

test("an agent on a plain SDK gets envelopes from its steps, live and in an export", async () => {
  const project = projectWith("plain.js");
  const { env } = await serveModel(({ turn }) =>
    turn < 1 ? { ...calling(["search", { q: "hi" }]), usage } : { text: "Done", usage },
  );
  const recorded = await succeeds(project.retake(["record", ...node("plain.js")], { env }));
  const { id } = await project.json(["show", "last"]);
  const heard = jsonLines(recorded.stdout);
  expect(heard).toMatchObject([
    { run_id: id, event: { kind: "workflow_step", step_id: "load", ok: true } },
    {
      event: {
        kind: "tool_call_streamed",
        tool_name: "search",
        arguments_hash: "3377661230870200297",
        iteration: 0,
      },
    },
    { event: { kind: "agent_turn", input_tokens: 100, finish_reason: "tool_calls" } },
    { event: { kind: "tool_invoked", tool_id: "search", args_hash: "3377661230870200297", ok: true } },
    { event: { kind: "agent_turn", finish_reason: "stop" } },
    { run_id: id, tags: ["mine"], event: { kind: "harness_iteration" } },
  ]);
  expect((await succeeds(project.retake(["replay", "last"]))).stdout).toBe(recorded.stdout);

  const envelopes = await succeeds(project.retake(["export", "last", "--format", "envelopes"]));
  expect(jsonLines(envelopes.stdout).map(({ event }) => event.kind)).toEqual(
    heard.map(({ event }) => event.kind),
  );
  expect(envelopes.stdout).toContain('"args_hash":3377661230870200297,');

  const decisions = await succeeds(project.retake(["export", "last", "--format", "decisions"]));
  expect(jsonLines(decisions.stdout)).toMatchObject([
    {
      options: ["search"],
      chosen: "search",
      outcome: expect.stringContaining("found"),
      meta: { derived: true, step: 2 },
    },
    { chosen: "stop", outcome: "stopped", meta: null },
  ]);
});

test("under a policy, a token budget counts the run's model calls", async () => {
  const project = projectWith("plain.js");
  project.write(
    "policy.js",
    'import { budget } from "retake/hooks";\nexport default [budget({ name: "thrift", tokens: 200 })];\n',
  );
  const { env } = await serveModel(() => ({ ...calling(["search"]), usage }));
  const { code, stderr } = await project.retake(["record", "--policy", "policy.js", ...node("plain.js")], {
    env,
  });
  expect(code).toBe(1);
  expect(stderr).toContain("budget denied `search` at cost 0: 220 of 200 tokens used");
  expect((await succeeds(project.retake(["why", "last"]))).stdout).toContain("thrift");
});

test("dispatch makes one step for a wrapped tool or an iterator, and replay keeps generated ids", async () => {
  const project = projectWith("dispatching.js");
  const recorded = await succeeds(project.retake(["record", ...node("dispatching.js")]));
  expect((await project.json(["show", "last"])).steps).toMatchObject([
    { kind: "tool", name: "roll", args: { sides: 6 } },
    { kind: "tool", name: "faces", result: [1, 2] },
  ]);
  expect((await succeeds(project.retake(["replay", "last"]))).stdout).toBe(recorded.stdout);
});

test.each(["model", "tool"])("a run cancelled in its %s call replays", async (where) => {
  const project = projectWith("cancelled.js");
  const { env } = await serveModel(() => ({ text: "Let me wait for that", ...calling(["wait"]) }));
  const recorded = await succeeds(project.retake(["record", ...node("cancelled.js"), where], { env }));
  expect(jsonLines(recorded.stdout).at(-1)).toMatchObject({ type: "run_end", reason: "cancelled" });
  expect((await succeeds(project.retake(["replay", "last"]))).stdout).toBe(recorded.stdout);
});

test("a policy's terminate ends the loop's run, on replay too", async () => {
  const project = projectWith("cancelled.js");
  project.write(
    "policy.js",
    'export default [{ before: () => ({ action: "terminate", reason: "no waiting" }) }];\n',
  );
  const { env } = await serveModel(() => calling(["wait"]));
  const recorded = await succeeds(
    project.retake(["record", "--policy", "policy.js", ...node("cancelled.js")], { env }),
  );
  expect(jsonLines(recorded.stdout).at(-1).error).toBe("tool dispatch terminated: no waiting");
  expect((await succeeds(project.retake(["replay", "last"]))).stdout).toBe(recorded.stdout);
});

test("runs recorded at once in one process keep their own budgets, and a late outcome is exported", async () => {
  const project = projectWith("concurrent.js");
  const { env } = await serveModel(({ turn }) => (turn < 1 ? calling(["echo"]) : "Done"));
  const { stdout } = await succeeds(project.node(["concurrent.js"], { env }));
  const exported = await succeeds(project.retake(["export", stdout.trim(), "--format", "decisions"]));
  expect(jsonLines(exported.stdout).at(-1)).toMatchObject({ chosen: "close", outcome: "reopened later" });
});
