import { cpSync, utimesSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { importFiles } from "../../src/interop/import-files.ts";
import { Store } from "../../src/storage/store.ts";
import { createProject } from "../support/project.js";
import {
  contextAt,
  FIXTURES,
  fixture,
  fromLines,
  importAndShow,
  outline,
  readFixture,
  storedFiles,
  storedText,
  toLines,
} from "./support.js";

describe("each format", () => {
  test.each([
    [
      "messages.json",
      ["model", "track unknown", "track unknown", "model", "track unknown", "model"],
      { inputTokens: null },
    ],
    ["daimon.json", ["model", "track", "model"], { inputTokens: null }],
    ["tau2-bench.json", ["model", "cancel"], { inputTokens: 50, costUsd: 0.01 }],
    ["swe-agent.traj", ["model", "bash unknown", "model", "bash unknown"], { inputTokens: null }],
    ["mini-swe-agent-1.traj.json", ["model", "model", "bash unknown"], { inputTokens: 30, costUsd: 0.5 }],
    [
      "mini-swe-agent-2.traj.json",
      ["model", "bash unknown", "model", "shell unknown"],
      { outputTokens: 11, costUsd: 0.75 },
    ],
    ["codex-legacy.jsonl", ["model", "shell unknown", "model"], { inputTokens: null }],
    [
      "codex.jsonl",
      ["model", "shell unknown", "model", "apply_patch unknown", "model"],
      { inputTokens: 360, cacheReadTokens: 164, outputTokens: 35, reasoningTokens: 6 },
    ],
    [
      "openhands.json",
      ["model", "execute_bash", "execute_bash error", "model"],
      { inputTokens: 230, cacheWriteTokens: 70, costUsd: 0.75 },
    ],
    [
      "gemini-cli.jsonl",
      ["model", "read_file", "read_file error", "model"],
      { inputTokens: 250, cacheReadTokens: 80, outputTokens: 26, reasoningTokens: 6 },
    ],
    ["pi.jsonl", ["model", "read", "model"], { inputTokens: 370, cacheWriteTokens: 40, costUsd: 0.75 }],
    ["opencode.json", ["model", "read", "model"], { inputTokens: 370, outputTokens: 26, costUsd: 0.75 }],
    ["openhands-sdk.jsonl", ["model", "terminal", "terminal error", "model"], { inputTokens: 30 }],
    [
      "claude-code/session.jsonl",
      ["model", "Bash error", "Task", "model in 3", "Glob in 3", "model in 3", "model"],
      { inputTokens: 4 * 115, cacheReadTokens: 400, outputTokens: 40 + 3 + 4 + 7 },
    ],
    ["claude-code/session/subagents/agent-abc.jsonl", ["model", "Glob", "model"], { outputTokens: 7 }],
    [
      "atif/trajectory.json",
      ["model", "delegate unknown", "model in 2", "sub-agent", "model in 4", "model"],
      { inputTokens: 150, costUsd: 1 },
    ],
  ])("%s", async (name, steps, totals) => {
    const run = await importAndShow(createProject(), fixture(name));
    expect(outline(run)).toEqual(steps);
    expect(run.totals).toMatchObject(totals);
  });

  test("a result goes to the nearest unanswered call, and every message is kept", async () => {
    const project = createProject();
    const run = await importAndShow(project, fixture("messages.json"));
    const results = run.steps.filter(({ kind }) => kind === "tool").map(({ result }) => result);
    expect(results).toEqual(["7 is lost", "8 is in Lyon", "7 is in Oslo"]);
    expect(run.messageCount).toBe(9);
    expect(JSON.stringify(await contextAt(project, run, 6))).toMatch(/about orders.*Café ☕.*Lyon.*Oslo/);
  });

  const call = { toolCallId: "a", toolName: "find" };
  test.each(
    Object.entries({
      "the AI SDK": [
        { role: "user", content: "Hi" },
        { role: "assistant", content: [{ type: "tool-call", ...call, input: { q: 1 } }] },
        { role: "tool", content: [{ type: "tool-result", ...call, output: { type: "text", value: "tea" } }] },
      ],
      Gemini: [
        { role: "user", parts: [{ text: "Hi" }] },
        { role: "model", parts: [{ functionCall: { name: "find", args: { q: 1 } } }] },
        { role: "user", parts: [{ functionResponse: { name: "find", response: "tea" } }] },
      ],
      Bedrock: [
        { role: "user", content: [{ text: "Hi" }] },
        { role: "assistant", content: [{ toolUse: { toolUseId: "a", name: "find", input: { q: 1 } } }] },
        { role: "user", content: [{ toolResult: { toolUseId: "a", content: [{ text: "tea" }] } }] },
      ],
      LangChain: [
        { role: "user", content: "Hi" },
        { type: "ai", content: "", tool_calls: [{ id: "a", name: "find", args: { q: 1 } }] },
        { type: "tool", tool_call_id: "a", content: "tea" },
      ],
    }),
  )("messages in the shapes of %s keep their text and calls", async (_, messages) => {
    const run = await importAndShow(createProject({ chat: JSON.stringify(messages) }), "chat");
    expect(run).toMatchObject({
      name: "Hi",
      steps: [{ kind: "model" }, { name: "find", args: { q: 1 }, result: "tea" }],
    });
  });

  test("what a Codex fork copied from its parent is context, and is not counted again", async () => {
    const id = (time) => `019e1625-${time}-7000-8000-000000000000`;
    const line = (type, payload) => ({ timestamp: "2026-05-11T08:00:00Z", type, payload });
    const said = (role, text) => line("response_item", { type: "message", role, content: text });
    const turn = (time, input_tokens) => [
      line("turn_context", { turn_id: id(time) }),
      said("user", `Question ${time}`),
      said("assistant", `Answer ${time}`),
      line("event_msg", { type: "token_count", info: { last_token_usage: { input_tokens } } }),
    ];
    const session = line("session_meta", { id: id(2000), forked_from_id: id(1000) });
    const project = createProject({ fork: toLines([session, ...turn(1001, 70), ...turn(2000, 5)]) });
    const run = await importAndShow(project, "fork");
    expect(run).toMatchObject({
      totals: { modelCalls: 1, inputTokens: 5 },
      steps: [{ text: "Answer 2000" }],
    });
    expect((await contextAt(project, run, 1)).map(({ role }) => role)).toEqual(["user", "assistant", "user"]);
  });

  test("trials with the same conversation stay apart, tagged by their reward", async () => {
    const runs = await createProject().json(["import", fixture("tau-bench.json")]);
    expect(runs.map(({ name, tags }) => [name, tags])).toEqual([
      ["task-3-trial-0", ["passed"]],
      ["task-3-trial-1", ["failed"]],
    ]);
  });
});

describe("Claude Code", () => {
  const lines = fromLines(readFixture("claude-code/session.jsonl"));
  const agentLines = fromLines(readFixture("claude-code/session/subagents/agent-abc.jsonl"));
  const nested = ["model", "Bash error", "Task", "model in 3", "Glob in 3", "model in 3", "model"];
  const say = (type, uuid, parentUuid, content) => ({
    type,
    uuid,
    parentUuid,
    sessionId: "s-1",
    message: { id: uuid, content },
  });

  test.each([
    ["beside the session", { "s.jsonl": toLines(lines), "agent-abc.jsonl": toLines(agentLines) }],
    ["in the session's own file", { "s.jsonl": toLines(lines.toSpliced(6, 0, ...agentLines)) }],
  ])("finds a sub-agent %s", async (_, files) => {
    expect(outline(await importAndShow(createProject(files), "s.jsonl"))).toEqual(nested);
  });

  test("a sub-agent that is still running goes under the call with its prompt", async () => {
    const project = createProject({
      "s.jsonl": toLines(lines.slice(0, 6)),
      "s-1/subagents/agent-abc.jsonl": toLines(agentLines.slice(0, 2)),
    });
    const run = await importAndShow(project, "s.jsonl");
    expect(outline(run)).toEqual(["model", "Bash error", "Task open", "model in 3", "Glob in 3 open"]);
    expect(run.status).toBe("interrupted");
  });

  test("a rewind and a compaction drop what the model no longer saw", async () => {
    const log = [
      say("user", "1", null, "first"),
      say("assistant", "2", "1", "one"),
      say("user", "3", "2", "regretted"),
      say("assistant", "4", "3", "two"),
      say("user", "5", "2", "again"),
      say("assistant", "6", "5", "three"),
      { type: "system", subtype: "compact_boundary", uuid: "7", parentUuid: null },
      say("user", "8", "7", "summary"),
      say("assistant", "9", "8", "four"),
    ];
    const project = createProject({ "s.jsonl": toLines(log) });
    const run = await importAndShow(project, "s.jsonl");
    const rewound = JSON.stringify(await contextAt(project, run, 3));
    expect(rewound).toMatch(/first.*one.*again/);
    expect(rewound).not.toContain("regretted");
    expect(JSON.stringify(await contextAt(project, run, 4))).not.toContain("first");
  });
});

describe("the command", () => {
  test("a folder gives each run once, with its companions inside, and passes over other files", async () => {
    const project = createProject({ "logs/README.md": "# Logs\n", "logs/.hidden/broken.json": "{" });
    cpSync(FIXTURES, project.path("logs"), { recursive: true });
    const { code, stdout, stderr } = await project.retake(["import", "logs"]);
    expect(code).toBe(0);
    expect(stdout.trim().split("\n")).toHaveLength(17);
    expect(stdout).toMatch(/added +run-1 +\(daimon; read only; lacks token usage/);
    expect(stderr).toMatch(
      /passed over 2 files:.*logs..hidden: it is hidden.*logs.README.md: this is not a format/s,
    );

    const again = await project.retake(["import", "logs"]);
    expect(again.stdout.match(/ unchanged /g)).toHaveLength(17);
    expect(storedFiles(project)).toHaveLength(17);
  });

  test("gzip on standard input is the same run as the file", async () => {
    const project = createProject();
    const [piped] = await project.json(["import", "-"], { input: gzipSync(readFixture("codex.jsonl")) });
    expect(await project.json(["import", fixture("codex.jsonl")])).toEqual([piped]);
  });

  test("a log being written imports up to its last whole line, grows in place, and never shrinks", async () => {
    const whole = readFixture("codex.jsonl");
    const project = createProject({ "early.jsonl": whole.slice(0, whole.indexOf("custom_tool_call")) });
    const early = await project.retake(["import", "early.jsonl", "--json"]);
    expect(early.code).toBe(0);
    expect(early.stderr).toMatch(/warning: early.jsonl:11: the last line is cut short/);
    const [{ id, totals }] = JSON.parse(early.stdout);
    expect(totals.modelCalls).toBe(1);

    const grown = [{ id, totals: { modelCalls: 3 } }];
    expect(await project.json(["import", fixture("codex.jsonl")])).toMatchObject(grown);
    expect(await project.json(["import", "early.jsonl"])).toMatchObject(grown);
    expect(storedFiles(project)).toHaveLength(1);
  });

  test("a bad file leaves nothing, not even its good runs, and does not stop the others", async () => {
    const trials = JSON.parse(readFixture("tau-bench.json"));
    trials[1].traj[0].role = "narrator";
    const project = createProject({ "bad.jsonl": toLines(trials) });
    const { code, stdout, stderr } = await project.retake([
      "import",
      "gone",
      "bad.jsonl",
      fixture("daimon.json"),
      "--json",
    ]);
    expect(code).toBe(2);
    expect(stderr).toContain("gone: there is no such file");
    expect(stderr).toContain(`bad.jsonl:2: a message's "role" is "narrator"`);
    expect(JSON.parse(stdout).map(({ name }) => name)).toEqual(["run-1"]);
    expect(storedFiles(project)).toHaveLength(1);
  });

  test("nothing is in the store before a file is read whole, and what a killed process left is cleared", async () => {
    const project = createProject({ ".retake/runs/old.tmp": "", ".retake/runs/busy.tmp": "" });
    utimesSync(project.path(".retake/runs/old.tmp"), 0, 0);
    const seen = new Set();
    const onProgress = () => seen.add(storedFiles(project).join());
    const store = new Store({ dir: project.store });
    for await (const { runs } of importFiles(store, [fixture("tau-bench.json")], { onProgress })) {
      expect(runs.length).toBeGreaterThan(1);
    }
    expect([...seen]).toEqual(["busy.tmp"]);
  });

  test("another store gives its runs, and not its other files", async () => {
    const project = createProject();
    const { id } = await importAndShow(project, fixture("daimon.json"));
    project.write(`.retake/spans/${id}`, "{");
    const outcomes = [];
    const store = new Store({ dir: project.path("mine") });
    for await (const { status } of importFiles(store, [project.store])) outcomes.push(status);
    expect([outcomes, store.ids()]).toEqual([["imported"], [id]]);
  });

  test("--format overrides detection, and an unknown one lists the formats", async () => {
    const project = createProject();
    const forced = await project.retake(["import", fixture("daimon.json"), "--format", "messages"]);
    expect(forced.stdout).toContain("Where is order 7?  (messages;");
    const unknown = await project.retake(["import", fixture("daimon.json"), "--format", "yaml"]);
    expect(unknown).toMatchObject({ code: 2, stderr: expect.stringContaining("claude-code, codex") });
  });

  test("keys and the user's patterns are redacted, an image is stored once, and names stay inert", async () => {
    const key = `sk-ant-api03-${"aB3".repeat(30)}`;
    const data = "QUJDabcd".repeat(1000);
    const image = { type: "image_url", image_url: { url: `data:image/png;base64,${data}` } };
    const call = { id: "c", function: { name: "login", arguments: JSON.stringify({ key }) } };
    const project = createProject({
      "retake.config.json": '{ "redact": { "customer": "cus_[0-9]+" } }',
      "chat.json": JSON.stringify([
        { role: "user", content: [{ type: "text", text: `\x1b[2J cus_42 has the key ${key}` }, image] },
        { role: "assistant", content: key, tool_calls: [call] },
        { role: "tool", tool_call_id: "c", content: key },
        { role: "user", content: [image] },
      ]),
    });
    const { stdout } = await project.retake(["import", "chat.json"]);
    const tape = storedText(project, stdout.slice(0, 16));
    expect(tape).not.toMatch(/sk-ant|cus_42/);
    expect(tape.split(data)).toHaveLength(2);
    expect(stdout).toContain("\\x1b[2J");
  });

  test("an ATIF reference does not reach outside its folder", async () => {
    const trajectory = JSON.parse(readFixture("atif/trajectory.summary.json"));
    const project = createProject({
      "outside.json": readFixture("atif/trajectory.cont-1.json"),
      "in/t.json": JSON.stringify({ ...trajectory, continued_trajectory_ref: "../outside.json" }),
    });
    expect((await project.retake(["import", "in/t.json"])).stdout).toContain("lacks its continuation");
  });
});
