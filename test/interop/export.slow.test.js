import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { createHeader } from "../../src/tape/writer.ts";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import {
  contextAt,
  createImporter,
  exportedText,
  fixture,
  fromLines,
  importAndShow,
  outline,
  readFixture,
  shown,
  storedFiles,
  storedText,
  toLines,
} from "./support.js";

const header = (id, fields) => createHeader({ id, createdAt: "2026-03-01T10:00:00.000Z", ...fields });

function modelCall(n, messages, message, fields) {
  const body = { text: JSON.stringify({ model: "gpt-4o", messages }) };
  const usage = {
    prompt_tokens: 100 * n,
    completion_tokens: n,
    prompt_tokens_details: { cached_tokens: 10 },
  };
  const url = "https://api.openai.com/v1/chat/completions";
  return [
    { type: "step.start", n, kind: "http", method: "POST", url, body, ...fields },
    { type: "step.response", n, status: 200, headers: [["content-type", "application/json"]] },
    {
      type: "step.receive",
      n,
      text: JSON.stringify({ choices: [{ message, finish_reason: "stop" }], usage }),
    },
    { type: "step.end", n, outcome: "ok" },
  ];
}

/** A recording with every kind of step: parallel tools, a sub-agent, a tool that was not captured, a crash. */
function recording() {
  const call = (id, name) => ({ id, type: "function", function: { name, arguments: '{"order":7}' } });
  const question = { role: "user", content: "Refund order 7" };
  const asking = {
    role: "assistant",
    content: null,
    tool_calls: [call("a", "review"), call("b", "refund"), call("c", "log")],
  };
  const results = ["a", "b", "c"].map((id) => ({ role: "tool", tool_call_id: id, content: `result ${id}` }));
  const events = [
    { type: "step.start", n: 1, kind: "effect", name: "load", args: [] },
    { type: "step.end", n: 1, outcome: "ok", result: '=HYPERLINK("x"),\n"quoted"' },
    ...modelCall(2, [question], asking),
    { type: "step.start", n: 3, kind: "tool", name: "review", args: { order: 7 } },
    { type: "step.start", n: 4, kind: "tool", name: "refund", args: { order: 7 }, callId: "b" },
    ...modelCall(
      5,
      [{ role: "user", content: "Is it fair?" }],
      { role: "assistant", content: "Yes" },
      { parent: 3 },
    ),
    { type: "step.start", n: 6, parent: 4, kind: "http", method: "POST", url: "https://bank.test/refunds" },
    { type: "step.response", n: 6, status: 503, headers: [] },
    { type: "step.end", n: 6, outcome: "ok" },
    {
      type: "step.end",
      n: 4,
      outcome: "error",
      error: { $retake: "error", class: "Error", name: "Error", message: "Bank is down" },
    },
    { type: "step.end", n: 3, outcome: "ok", result: { fair: true } },
    ...modelCall(7, [question, asking, ...results], { role: "assistant", content: "-1: try later" }),
    { type: "step.start", n: 8, kind: "tool", name: "notify", args: "now" },
  ];
  const first = header("recorded", { name: "refund", tags: ["billing"], command: ["node", "agent.js"] });
  return toLines([first, ...events.map((event, index) => ({ ...event, t: index * 10 }))]);
}

async function exported(project, run, format) {
  const { code, stdout, stderr } = await project.retake(["export", run, "--format", format]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return stdout;
}

const importedElsewhere = (text) => importAndShow(createProject({ run: text }), "run");

/** All but what only a tape holds: a model call's address and stream, and the size of a response. */
function essentials({ name, tags, status, totals, steps, notes }) {
  return {
    name,
    tags,
    status,
    totals,
    notes: notes.map(({ atMs, ...note }) => note),
    steps: steps.map(({ provider, streamed, firstChunkMs, responseBytes, startMs, durationMs, ...step }) =>
      step.kind === "model" ? { ...step, url: undefined } : step,
    ),
  };
}

describe("tape", () => {
  const child = toLines([
    header("worker", { parent: { run: "recorded", key: "w" } }),
    { type: "stdout", text: "hi", t: 1 },
  ]);

  test("goes in and comes out byte for byte, with the tapes of its workers", async () => {
    const tape = `${recording()}{"type": "from-a-later-version", "big": 18446744073709551615}\n`;
    const first = createProject({ "a.retake": tape, "b.retake": child });
    await first.json(["import", "a.retake"]);
    expect(await exported(first, "refund", "tape")).toBe(tape);

    await first.json(["import", "b.retake"]);
    await first.retake(["export", "refund", "-o", "out/all.retake"]);
    expect((await first.json(["show", "out/all.retake"])).steps).toHaveLength(8);
    const second = createProject();
    await second.json(["import", first.path("out/all.retake")]);
    expect([storedText(second, "recorded"), storedText(second, "worker")]).toEqual([tape, child]);
  });

  test("does not choose what is executed", async () => {
    const project = createProject({
      "a.retake": recording(),
      "agent.js": 'import { writeFileSync } from "node:fs"; writeFileSync("ran", "");',
    });
    await project.json(["import", "a.retake"]);
    expect((await project.retake(["replay", "recorded"])).code).toBe(4);
    expect(readdirSync(project.dir)).not.toContain("ran");
  });

  test("never replaces a different run with its id, nor inherits trust from one", async () => {
    const project = createProject({
      "a.retake": recording(),
      "b.retake": recording().replace("agent.js", "other.js"),
      ".retake/local/recorded.json": "{}",
    });
    await project.json(["import", "a.retake"]);
    expect(readdirSync(project.path(".retake/local"))).toEqual([]);
    const { code, stderr } = await project.retake(["import", "b.retake"]);
    expect(code).toBe(2);
    expect(stderr).toContain("already holds a different run with the id recorded");
    expect(storedText(project, "recorded")).toBe(recording());
  });

  test.each([
    ["an id that is a path", (lines) => Object.assign(lines[0], { id: "../x" }), `:1: the header's "id"`],
    ["a later version", (lines) => Object.assign(lines[0], { version: 99 }), "format version 99"],
    ["a bad field", (lines) => Object.assign(lines[2], { outcome: 7 }), ':3: "outcome"'],
    [
      "a reply of the wrong shape",
      (lines) => Object.assign(lines[2], { reply: { model: 4, parts: [], usage: null } }),
      ':3: "reply"',
    ],
    ["a lost start", (lines) => lines.splice(1, 1), ":2: this step.end event belongs to step 1"],
    [
      "a delta with no base",
      (lines) => Object.assign(lines[3], { body: { base: 1, delta: [[0, 9]] } }),
      ":4: its delta",
    ],
  ])("is refused for %s", async (_, damage, message) => {
    const lines = fromLines(recording());
    damage(lines);
    const { project, importBytes } = createImporter();
    await expect(importBytes(toLines(lines))).rejects.toThrow(message);
    expect(storedFiles(project)).toEqual([]);
  });

  test("a failed export leaves the earlier file, and a tape is not written over itself", async () => {
    const project = createProject({
      "bad.retake": `${recording()}{oops\n`,
      "good.retake": recording(),
      "out.retake": "old",
    });
    expect((await project.retake(["export", "bad.retake", "-o", "out.retake"])).code).toBe(2);
    expect(readFileSync(project.path("out.retake"), "utf8")).toBe("old");
    expect(
      (await project.retake(["export", "good.retake", "--format", "csv", "-o", "good.retake"])).code,
    ).toBe(2);
  });
});

describe("atif", () => {
  test("a recording keeps its steps and totals, in a valid trajectory", async () => {
    const project = createProject({ "a.retake": recording() });
    const text = await exportedText(project, project.path("a.retake"), "atif");
    expect(essentials(await importedElsewhere(text))).toEqual(
      essentials(await shown(project, project.path("a.retake"))),
    );

    const { schema_version, steps, subagent_trajectories, final_metrics } = JSON.parse(text);
    expect(schema_version).toBe("ATIF-v1.8");
    expect(steps.map(({ step_id, source, llm_call_count }) => [step_id, source, llm_call_count])).toEqual([
      [1, "agent", 0],
      [2, "user", undefined],
      [3, "agent", 1],
      [4, "agent", 1],
      [5, "agent", 0],
    ]);
    expect(steps[2].observation.results).toMatchObject([
      {
        source_call_id: "a",
        subagent_trajectory_ref: [{ trajectory_id: subagent_trajectories[0].trajectory_id }],
      },
      { source_call_id: "b" },
      { source_call_id: "c", content: "result c" },
    ]);
    expect(steps[4].tool_calls[0].arguments).toEqual({ value: "now" });
    expect(final_metrics).toMatchObject({ total_prompt_tokens: 1400, total_cached_tokens: 30 });
  });

  test.each([
    "claude-code/session.jsonl",
    "codex.jsonl",
    "mini-swe-agent-1.traj.json",
    "atif/trajectory.json",
    "messages.json",
  ])("%s keeps its steps and totals", async (name) => {
    const project = createProject();
    const before = await importAndShow(project, fixture(name));
    const after = await importedElsewhere(await exportedText(project, before.id, "atif"));
    expect(essentials(after)).toEqual(essentials(before));
  });
});

test.each(["atif", "otlp"])(
  "%s keeps values beyond JSON, iterators, decisions and a failed attempt",
  async (format) => {
    const nothing = { $retake: "undefined" };
    const question = { role: "user", content: "Count" };
    const call = {
      id: "a",
      type: "function",
      function: { name: "count", arguments: JSON.stringify('{"to":2}') },
    };
    const asking = { role: "assistant", content: null, tool_calls: [call] };
    const [start] = modelCall(1, [question]);
    const events = [
      start,
      { type: "step.response", n: 1, status: 429, headers: [] },
      { type: "step.end", n: 1, outcome: "ok" },
      ...modelCall(2, [question], asking),
      { type: "step.start", n: 3, kind: "tool", name: "count", args: '{"to":2}' },
      {
        type: "hook",
        step: 3,
        hook: "limit",
        call: { id: "x", name: "count", args: '{"to":2}' },
        action: "continue",
      },
      { type: "step.iterator", n: 3, async: true },
      { type: "step.receive", n: 3, value: { $retake: "bigint", value: "1" } },
      { type: "step.end", n: 3, outcome: "ok", result: nothing },
      { type: "decision", id: "d", timestamp: "1", options: ["a"], chosen: "a", rationale: "", meta: "null" },
      { type: "decision.outcome", id: "d", outcome: "done" },
      { type: "step.start", n: 4, kind: "effect", name: "now", args: nothing },
      {
        type: "step.end",
        n: 4,
        outcome: "ok",
        result: { $retake: "date", value: "2026-03-01T10:00:00.000Z" },
      },
      ...modelCall(5, [question, asking, { role: "tool", tool_call_id: "a", content: "One" }], {
        content: "1",
      }),
      { type: "run.end", status: "completed" },
    ];
    const lines = [header("odd", { name: "odd" }), ...events.map((event, t) => ({ ...event, t }))];
    const project = createProject({ "a.retake": toLines(lines) });
    const before = await importAndShow(project, "a.retake");
    const again = createProject({ run: await exportedText(project, "odd", format) });
    const after = await importAndShow(again, "run");
    expect(outline(after)).toEqual(["model error", "model", "count", "now", "model"]);
    expect(essentials(after)).toEqual(essentials(before));
    expect(await contextAt(again, after, 5)).toEqual(await contextAt(project, before, 5));
  },
);

describe("messages", () => {
  test("a message list comes back as it was", async () => {
    const project = createProject();
    await importAndShow(project, fixture("messages.json"));
    const original = JSON.parse(readFixture("messages.json").replace(/(\\"order\\":) /g, "$1"));
    expect(JSON.parse(await exportedText(project, "last", "messages"))).toEqual(original);
  });

  test("an embedding call does not hide an agent that runs inside a step", async () => {
    const body = { text: JSON.stringify({ model: "text-embedding-3-small", input: "order" }) };
    const events = [
      { type: "step.start", n: 1, kind: "http", method: "POST", url: "https://x.test/v1/embeddings", body },
      { type: "step.start", n: 2, kind: "tool", name: "agent", args: {} },
      ...modelCall(3, [{ role: "user", content: "Hi" }], { content: "Hello" }, { parent: 2 }),
    ];
    const tape = toLines([header("nested"), ...events.map((event, t) => ({ ...event, t }))]);
    const project = createProject({ "a.retake": tape });
    const messages = JSON.parse(await exportedText(project, project.path("a.retake"), "messages"));
    expect(messages.map(({ content }) => content)).toEqual(["Hi", "Hello"]);
  });

  test("a recording gives its main agent's conversation", async () => {
    const messages = JSON.parse(
      await exported(createProject({ "a.retake": recording() }), "a.retake", "messages"),
    );
    expect(messages.map(({ role }) => role)).toEqual([
      "user",
      "assistant",
      "tool",
      "tool",
      "tool",
      "assistant",
    ]);
  });
});

test("csv has a row for each step, and its cells stay text", async () => {
  const project = createProject({ "a.retake": recording() });
  await project.retake(["export", "a.retake", "-o", "steps.csv"]);
  const rows = readFileSync(project.path("steps.csv"), "utf8").trimEnd().split("\r\n");
  expect(rows).toHaveLength(9);
  expect(rows[1]).toContain(`,"'=HYPERLINK(""x""),\n""quoted""",`);
  expect(rows[7]).toMatch(
    /^recorded,7,,model,gpt-4o,ok,2026-03-01T10:00:00.170Z,30,200,700,7,10,0,0,0.00\d+,.*,'-1: try later,,,,,$/,
  );
});

test("a real recording, with a retry and an image, survives each export", async () => {
  const toolCalls = ["cup", "saucer"].map((item) => ({ name: "stock", args: { item } }));
  const usage = { inputTokens: 900, outputTokens: 20, cacheReadTokens: 500, cacheWriteTokens: 300 };
  const limited = { status: 429, headers: { "retry-after-ms": "1" } };
  const { env } = await serveModel((_, index) => [limited, { toolCalls, usage }, "Both are."][index]);
  const project = createProject();
  project.copyProgram("formats/sdk-agent.js", "agent.js");
  await project.retake(["record", "--name", "stock", "--", "node", "agent.js"], { env });
  const recorded = await shown(project, "last");
  expect(outline(recorded)).toEqual(["model error", "model", "stock", "stock", "model"]);

  const atif = await exportedText(project, "last", "atif");
  expect(atif).toContain(`"path":"data:image/png;base64,QUJD`);
  expect(essentials(await importedElsewhere(atif))).toEqual(essentials(recorded));

  const messages = JSON.parse(await exportedText(project, "last", "messages"));
  expect(messages.map(({ role }) => role)).toEqual([
    "system",
    "user",
    "assistant",
    "tool",
    "tool",
    "assistant",
  ]);
  // The attempt that was refused left no message.
  const { totals } = await importedElsewhere(JSON.stringify(messages));
  expect(totals).toEqual({ ...recorded.totals, modelCalls: 2, unpricedCalls: 0, uncountedCalls: 0 });

  const tape = await exported(project, "last", "tape");
  expect(fromLines(tape)[0].process).toMatchObject({ host: "", pid: 0 });
  expect((await project.retake(["import", "-"], { input: tape })).stdout).toContain("unchanged");

  const elsewhere = createProject();
  elsewhere.copyProgram("formats/sdk-agent.js", "agent.js");
  await elsewhere.json(["import", "-"], { input: tape });
  expect((await elsewhere.retake(["replay", "stock", "--", "node", "agent.js"])).code).toBe(0);
});
