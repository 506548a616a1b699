import { appendFileSync } from "node:fs";
import Database from "libsql";
import { describe, expect, test } from "vitest";
import { discoverLogs } from "../../src/interop/discover.ts";
import { importFiles } from "../../src/interop/import-files.ts";
import { Store } from "../../src/storage/store.ts";
import { createProject } from "../support/project.js";
import {
  contextAt,
  exportedText,
  fromLines,
  importAndShow,
  outline,
  readFixture,
  shown,
  toLines,
} from "./support.js";

const storeOf = (project) => new Store({ dir: project.store });
const seenAt = async (project, run, step) => JSON.stringify(await contextAt(project, run, step));

async function importAll(project, ...sources) {
  const outcomes = [];
  const found = sources.map((source) => (typeof source === "string" ? project.path(source) : source));
  for await (const outcome of importFiles(storeOf(project), found)) outcomes.push(outcome);
  return outcomes;
}

/** The model calls, tool calls and input tokens of all the runs in the store. */
async function counted(project) {
  const runs = await Promise.all(
    storeOf(project)
      .ids()
      .map((id) => shown(project, id)),
  );
  const sum = (name) => runs.reduce((total, { totals }) => total + totals[name], 0);
  return ["modelCalls", "toolCalls", "inputTokens"].map(sum);
}

describe("Claude Code", () => {
  const user = (content) => ({ type: "user", message: { role: "user", content } });
  const reply = (id, input_tokens, content = [{ type: "text", text: `Reply ${id}` }]) => ({
    type: "assistant",
    message: { id, role: "assistant", content, usage: { input_tokens, output_tokens: 1 } },
  });
  const log = (fields, lines) => toLines(lines.map((line, n) => ({ uuid: `u${n}`, ...fields, ...line })));
  const FIRST = [
    user("Fix the build"),
    reply("msg_01aaaaaaaaaaaaaaaaaaaaaa", 100, [{ type: "tool_use", id: "t1", name: "Bash", input: {} }]),
    user([{ type: "tool_result", tool_use_id: "t1", content: "built" }]),
    reply("msg_01bbbbbbbbbbbbbbbbbbbbbb", 200),
  ];
  const LONGER = [...FIRST, user("And the tests"), reply("msg_01cccccccccccccccccccccc", 400)];
  const FILES = { "a.jsonl": log({ sessionId: "a" }, FIRST), "b.jsonl": log({ sessionId: "b" }, LONGER) };

  test.each(["a b", "b a", "a b a b"])("a fork's copies count once, imported as %s", async (order) => {
    const project = createProject(FILES);
    for (const name of order.split(" ")) await importAll(project, `${name}.jsonl`);
    expect(await counted(project)).toEqual([3, 1, 700]);
  });

  test("a fork shows what it copied, marked as reused", async () => {
    const project = createProject(FILES);
    await importAll(project, "a.jsonl");
    const fork = await importAndShow(project, "b.jsonl");
    expect(fork.steps.map(({ reused }) => reused)).toEqual([true, true, true, undefined]);
    expect(fork).toMatchObject({ totals: { inputTokens: 400 }, reused: { inputTokens: 300 } });
  });

  test.each(["otlp", "atif", "messages"])(
    "a fork's copies stay out of its totals through %s",
    async (format) => {
      const project = createProject(FILES);
      await importAll(project, "a.jsonl");
      const fork = await importAndShow(project, "b.jsonl");
      const elsewhere = createProject({ exported: await exportedText(project, fork.id, format) });
      expect((await importAndShow(elsewhere, "exported")).totals).toEqual(fork.totals);
    },
  );

  test.each([
    [{ apiErrorStatus: 429 }, "Limit reached", 0],
    [{}, "API Error: 529 Overloaded", 0],
    [{}, "API Error: 504 Gateway Timeout", 1],
    [{}, "Request timed out", 1],
  ])("only a call that may have been billed leaves the totals open: %j %s", async (fields, text, unknown) => {
    const failure = { ...fields, isApiErrorMessage: true, ...reply("e", 0, [{ type: "text", text }]) };
    failure.message.model = "<synthetic>";
    const project = createProject({ "a.jsonl": log({ sessionId: "a" }, [user("Hi"), failure]) });
    const { totals } = await importAndShow(project, "a.jsonl");
    expect(totals).toMatchObject({ modelCalls: 1, unpricedCalls: unknown, uncountedCalls: unknown });
  });

  test("a fork that is imported again takes over the responses of a removed run", async () => {
    const project = createProject(FILES);
    const [{ runs }] = await importAll(project, "a.jsonl", "b.jsonl");
    storeOf(project).remove(runs[0].header.id);
    await importAll(project, "b.jsonl");
    expect(await counted(project)).toEqual([3, 1, 700]);
  });

  test("a side question's log repeats the session as context", async () => {
    const side = log({ sessionId: "a", isSidechain: true, agentId: "side" }, LONGER);
    const project = createProject({ ...FILES, "a/subagents/agent-side.jsonl": side });
    const run = await importAndShow(project, "a.jsonl");
    expect(outline(run)).toEqual(["model", "Bash", "model", "sub-agent", "model in 4"]);
    expect(await seenAt(project, run, 5)).toMatch(/Fix the build.*built.*And the tests/);
  });

  test("different responses to which a gateway gave one id both count", async () => {
    const session = (sessionId) =>
      log({ sessionId }, [user("Hi"), reply("msg_0", 5, [{ type: "text", text: sessionId }])]);
    const project = createProject({ "a.jsonl": session("a"), "b.jsonl": session("b") });
    await importAll(project, "a.jsonl", "b.jsonl");
    expect(await counted(project)).toEqual([2, 0, 10]);
  });

  test.each([["Stop"], [[{ type: "text", text: "Stop" }]]])(
    "a queued prompt %j is in the context",
    async (prompt) => {
      const queued = { type: "attachment", attachment: { type: "queued_command", prompt } };
      const project = createProject({ "a.jsonl": log({ sessionId: "a" }, FIRST.toSpliced(3, 0, queued)) });
      expect(await seenAt(project, await importAndShow(project, "a.jsonl"), 3)).toMatch(/built.*Stop/);
    },
  );
});

describe("Codex", () => {
  const ID = "019e0000-0000-7000-8000-000000000001";
  const line = (type, payload) => ({ timestamp: "2026-05-07T01:00:00Z", type, payload });
  const count = (total_tokens) => {
    const info = { last_token_usage: { input_tokens: 100 }, total_token_usage: { total_tokens } };
    return line("event_msg", { type: "token_count", info });
  };
  const turn = (text, total) => [
    line("response_item", { type: "message", role: "user", content: text }),
    line("response_item", { type: "message", role: "assistant", content: `About ${text}` }),
    count(total),
  ];
  const kept = [line("session_meta", { id: ID }), ...turn("one", 100)];
  const history_base = { thread_id: ID, end_byte_offset: toLines(kept).length };
  const later = toLines([line("session_meta", { id: ID, history_base }), count(100), ...turn("three", 200)]);
  const FIRST = { [`archived_sessions/rollout-${ID}.jsonl`]: toLines([...kept, ...turn("undone", 200)]) };
  const LATER_PATH = `sessions/2026/05/09/rollout-${ID}_019e0000-0000-7000-8000-000000000002.jsonl`;

  test("a thread's second file adds its calls, with the history that it kept", async () => {
    const project = createProject({ ...FIRST, [LATER_PATH]: later });
    await importAll(project, "sessions", "archived_sessions");
    expect(await counted(project)).toEqual([3, 0, 300]);
    const context = await seenAt(project, await importAndShow(project, LATER_PATH), 1);
    expect(context).toMatch(/About one.*three/);
    expect(context).not.toContain("undone");
  });

  test("a second file alone says that it lacks its history", async () => {
    const run = await importAndShow(createProject({ [LATER_PATH]: later }), LATER_PATH);
    expect(run.totals.modelCalls).toBe(1);
    expect(run.origin.lacks).toContain("the history that it continues");
  });

  test("copies count once where no id shows their age, and a like session counts again", async () => {
    const project = createProject({
      "logs/a.jsonl": toLines(kept),
      "logs/b.jsonl": toLines([
        line("session_meta", { id: "b", forked_from_id: ID }),
        ...kept,
        ...turn("two", 200),
      ]),
      "logs/c.jsonl": toLines([line("session_meta", { id: "c" }), ...turn("one", 100)]),
    });
    await importAll(project, "logs");
    expect(await counted(project)).toEqual([3, 0, 300]);
  });
});

describe("Gemini CLI", () => {
  const [header, ...lines] = fromLines(readFixture("gemini-cli.jsonl"));
  const said = (id, content) => ({ id, type: "user", content });
  const answered = (id, more) => ({
    id,
    type: "gemini",
    content: "Yes.",
    model: "m",
    tokens: { input: 7 },
    ...more,
  });

  test.each([
    ["a rewind", { $rewindTo: "g-4" }],
    ["a patch", { $patch: { removeIds: ["g-4"] } }],
    ["a new list", { $set: { messages: lines.filter(({ id }) => id && id !== "g-4") } }],
  ])("a reply that %s drops still counts, and leaves the context", async (_, change) => {
    const project = createProject({
      log: toLines([header, ...lines, change, said("5", "Sure?"), answered("6")]),
    });
    const run = await importAndShow(project, "log");
    expect(run.totals).toMatchObject({ modelCalls: 3, inputTokens: 257 });
    const context = await seenAt(project, run, 5);
    expect(context.match(/closes at 6|At six|Sure/g)).toEqual(["closes at 6", "Sure"]);
  });

  test("a result that a patch masks is masked for later calls only", async () => {
    const $patch = { updates: [{ id: "g-2", toolCalls: [{ id: "c1", result: "Masked" }] }] };
    const project = createProject({
      log: toLines([header, ...lines, { $patch }, said("5", "Sure?"), answered("6")]),
    });
    const run = await importAndShow(project, "log");
    const seen = async (step) => (await seenAt(project, run, step)).match(/closes at 6|Masked|At six|Sure/g);
    expect(await seen(4)).toEqual(["closes at 6"]);
    expect(await seen(5)).toEqual(["Masked", "At six", "Sure"]);
  });

  test("the older form, one document, is the same run", async () => {
    const messages = [...new Map(lines.filter(({ id }) => id).map((line) => [line.id, line])).values()];
    const project = createProject({
      a: readFixture("gemini-cli.jsonl"),
      b: JSON.stringify({ ...header, messages }),
    });
    expect((await importAll(project, "a", "b"))[1].runs[0].change).toBe("unchanged");
  });

  test("its list of typed prompts is passed over", async () => {
    const prompts = [{ sessionId: "s", messageId: 0, type: "user", message: "Hi" }];
    const project = createProject({ "tmp/logs.json": JSON.stringify(prompts) });
    expect(await importAll(project, "tmp")).toMatchObject([{ status: "skipped" }]);
  });

  test("a sub-agent's chat goes under its tool call", async () => {
    const toolCalls = [{ id: "c", name: "investigate", status: "success", agentId: "helper" }];
    const project = createProject({
      "chats/session-1.jsonl": toLines([header, said("1", "Look"), answered("2", { toolCalls })]),
      [`chats/${header.sessionId}/helper.jsonl`]: toLines([
        { ...header, sessionId: "helper" },
        answered("3"),
      ]),
    });
    const [{ runs }, ...others] = await importAll(project, "chats");
    expect(outline(await shown(project, runs[0].header.id))).toEqual(["model", "investigate", "model in 2"]);
    expect(others).toEqual([]);
  });
});

describe("pi", () => {
  const [header, ...entries] = fromLines(readFixture("pi.jsonl"));
  const usage = { input: 7, output: 1 };
  const reply = (parentId) => ({
    type: "message",
    id: "last",
    parentId,
    message: { role: "assistant", usage },
  });

  test("a branch sees only its own ancestors", async () => {
    const project = createProject({ log: toLines([header, ...entries, reply("e2")]) });
    const context = await contextAt(project, await importAndShow(project, "log"), 4);
    expect(context.map(({ role }) => role)).toEqual(["system", "user"]);
  });

  test.each([
    [{ content: "Edited" }, ["Edited"]],
    [null, null],
  ])("the edit %j applies to later calls only", async (replacement, expected) => {
    const edit = { type: "context_edit", id: "x", parentId: "e5", targetId: "e2", replacement };
    const project = createProject({ log: toLines([header, ...entries, edit, reply("x")]) });
    const run = await importAndShow(project, "log");
    const promptAt = async (step) =>
      (await contextAt(project, run, step))
        .find(({ role }) => role === "user")
        ?.parts.map(({ text }) => text) ?? null;
    expect(await promptAt(4)).toEqual(expected);
    expect((await promptAt(1))[0]).toContain("café");
  });

  test("a compaction is a call of its own, and its summary replaces what it did not keep", async () => {
    const compaction = {
      type: "compaction",
      id: "c",
      parentId: "e5",
      summary: "In short",
      firstKeptEntryId: "e5",
      usage,
    };
    const project = createProject({ log: toLines([header, ...entries, compaction, reply("c")]) });
    const run = await importAndShow(project, "log");
    expect(run.totals).toMatchObject({ modelCalls: 4, inputTokens: 384 });
    expect((await seenAt(project, run, 5)).match(/In short|café|At six/g)).toEqual(["In short", "At six"]);
  });

  test("a fork's copies count once", async () => {
    const fork = toLines([{ ...header, id: "pi-2" }, ...entries, reply("e5")]);
    const project = createProject({ a: readFixture("pi.jsonl"), b: fork });
    await importAll(project, "a", "b");
    expect(await counted(project)).toEqual([3, 1, 377]);
  });
});

describe("OpenCode", () => {
  const { info, messages } = JSON.parse(readFixture("opencode.json"));
  const PATH = ".local/share/opencode/opencode.db";

  function addSession(project, id, parent, saved) {
    const database = new Database(project.path(PATH));
    database.exec(`
      create table if not exists session (id, parent_id, title, directory, version, time_created, time_updated);
      create table if not exists message (id, session_id, time_created, time_updated, data);
      create table if not exists part (id, message_id, session_id, time_updated, data)`);
    const insert = (table, row) =>
      database.prepare(`insert into ${table} values (${row.map(() => "?")})`).run(row);
    insert("session", [id, parent, id, "/shop", "1", 1, 1]);
    for (const [n, { info, parts }] of saved.entries()) {
      insert("message", [id + n, id, n, 1, JSON.stringify({ ...info, id: undefined })]);
      for (const [index, part] of parts.entries())
        insert("part", [index, id + n, id, 1, JSON.stringify(part)]);
    }
    database.close();
  }

  test("a database gives each session, with its sub-agents inside and its fork's copies counted once", async () => {
    const project = createProject({ [PATH]: "" });
    const delegating = structuredClone(messages);
    const [, tool] = delegating[1].parts;
    Object.assign(tool, { tool: "task", state: { ...tool.state, metadata: { sessionId: "child" } } });
    addSession(project, "a", null, delegating);
    addSession(project, "b", null, delegating);
    addSession(project, "child", "a", [{ info: { role: "assistant", tokens: { input: 7 } }, parts: [] }]);
    expect(outline(await importAndShow(project, PATH))).toEqual(["model", "task", "model in 2", "model"]);
    expect(await counted(project)).toEqual([3, 1, 377]);
  });

  test("discovery reads only the sessions of a database that changed", async () => {
    const project = createProject({ [PATH]: "" });
    const discover = async () => (await importAll(project, ...discoverLogs({}, project.dir)[0].files))[0];
    addSession(project, "a", null, messages);
    await discover();
    addSession(project, "b", null, messages.slice(0, 1));
    expect((await discover()).runs.map(({ header }) => header.name)).toEqual(["b"]);
  });

  test("the older form, a file for each part, is the same run as its export", async () => {
    const files = {
      "export.json": readFixture("opencode.json"),
      "storage/session/global/ses_1.json": JSON.stringify(info),
    };
    for (const { info, parts } of messages) {
      files[`storage/message/ses_1/${info.id}.json`] = JSON.stringify(info);
      for (const [n, part] of parts.entries())
        files[`storage/part/${info.id}/prt_${n}.json`] = JSON.stringify(part);
    }
    const outcomes = await importAll(createProject(files), "export.json", "storage");
    expect(outcomes.map(({ runs }) => runs[0].change)).toEqual(["added", "unchanged"]);
  });

  test("a message with several steps is several calls", async () => {
    const merged = { info: messages[2].info, parts: [...messages[1].parts, ...messages[2].parts] };
    const project = createProject({ log: JSON.stringify({ info, messages: [messages[0], merged] }) });
    expect((await importAndShow(project, "log")).totals).toMatchObject({ modelCalls: 2, costUsd: 0.75 });
  });
});

test("a Cursor transcript keeps its text and calls, and grows in place", async () => {
  const name = "c0a80000-0000-4000-8000-000000000001.jsonl";
  const wrapped = (role, ...content) => ({ role, message: { content } });
  const lines = [
    wrapped("user", { type: "text", text: "<user_query>\nList the kites\n</user_query>" }),
    wrapped("assistant", { type: "text", text: "Reading." }, { type: "tool_use", name: "Read", input: {} }),
    { type: "turn_ended", status: "success" },
  ];
  const project = createProject({ [name]: toLines(lines.slice(0, 1)) });
  await importAll(project, name);
  project.write(name, toLines(lines));
  const run = await importAndShow(project, name);
  expect(run).toMatchObject({ name: "List the kites", steps: [{ text: "Reading." }, { name: "Read" }] });
  expect(storeOf(project).ids()).toHaveLength(1);
});

describe("discovery", () => {
  const SESSION = ".claude/projects/shop/session.jsonl";
  const AGENT = ".claude/projects/shop/session/subagents/agent-abc.jsonl";
  const agentLines = fromLines(readFixture("claude-code/session/subagents/agent-abc.jsonl"));
  const HOME = {
    [SESSION]: readFixture("claude-code/session.jsonl"),
    [AGENT]: toLines(agentLines.slice(0, -1)),
    ".claude/projects/shop/memory/MEMORY.md": "# Notes",
    ".codex/sessions/2026/05/04/rollout.jsonl": readFixture("codex.jsonl"),
    ".gemini/tmp/shop/chats/session-1.jsonl": readFixture("gemini-cli.jsonl"),
    ".gemini/tmp/shop/logs.json": "[]",
    ".pi/agent/sessions/shop/1.jsonl": readFixture("pi.jsonl"),
  };

  async function discover(project) {
    const outcomes = await importAll(project, ...discoverLogs({}, project.dir).flatMap(({ files }) => files));
    return outcomes
      .filter(({ status }) => status !== "unchanged")
      .map(({ format, runs }) => `${format} ${runs[0].change}`);
  }

  test("finds each agent's logs, and then reads only the session whose sub-agent wrote more", async () => {
    const project = createProject(HOME);
    expect(await discover(project)).toEqual([
      "claude-code added",
      "codex added",
      "gemini-cli added",
      "pi added",
    ]);
    expect(await discover(project)).toEqual([]);
    appendFileSync(project.path(AGENT), toLines(agentLines.slice(-1)));
    expect(await discover(project)).toEqual(["claude-code replaced"]);
  });

  test("follows the agents' own variables", () => {
    const project = createProject(HOME);
    const found = discoverLogs({ CODEX_HOME: project.path(".codex") }, project.path("elsewhere"));
    expect(found.map(({ agent }) => agent)).toEqual(["Codex"]);
  });
});
