import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { messageText } from "../../src/analysis/values.ts";
import { importRuns } from "../../src/interop/import.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { listRuns } from "../../src/services/inspect.ts";
import { scoreRun, tagRun } from "../../src/services/labels.ts";
import { compareRuns } from "../../src/services/runs.ts";
import { readSession } from "../../src/services/session.ts";
import { removeUser } from "../../src/services/user-removal.ts";
import { findRun } from "../../src/storage/find-run.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { maskedLabel } from "../../src/storage/pseudonym-key.ts";
import { Store } from "../../src/storage/store.ts";
import { exportedText, shown } from "../interop/support.js";
import { addRun, message, modelStep } from "../storage/runs.js";
import { CHAT_RUNS, labels, requestRun } from "../storage/sessions.js";
import { createProject } from "../support/project.js";
import { chatSpan, span, tracesBody } from "../support/team.js";

function storeWith(runs) {
  const project = createProject();
  const folder = new Store({ dir: project.store });
  for (const run of runs) addRun(folder, run);
  const store = new FolderRunStore(folder);
  onTestFinished(() => store.close());
  const ids = async (filter) => (await listRuns({ dir: folder.dir, ...filter })).map(({ id }) => id);
  return { project, folder, store, ids, target: { store, config: () => ({}) } };
}

test("a server's start-up is in no list, search or sum, and is not `last`", async () => {
  const { folder, store, ids } = storeWith(CHAT_RUNS);
  expect(await ids()).toEqual(["fork", "ann2", "bob1", "ann1"]);
  expect((await store.catalog.search({ text: "migrate", limit: 9 })).hits).toEqual([]);
  expect((await store.catalog.stats({ by: "name" })).total.calls).toBe(4);
  expect((await store.catalog.facets()).statuses.reduce((sum, { runs }) => sum + runs, 0)).toBe(4);
  expect(findRun(folder, "last").id).toBe("fork");
  expect(await store.catalog.count({ ids: ["boot"] })).toBe(1);
});

test("a start-up run is listed if it has a turn, or if no request names it", async () => {
  const talks = { id: "boot", events: [modelStep(1, { messages: [message("user", "Warm up")] })] };
  const { folder, ids } = storeWith([CHAT_RUNS[3], { id: "idle" }, talks]);
  expect((await ids()).sort()).toEqual(["ann1", "boot", "idle"]);
  expect(findRun(folder, "last").id).toBe("boot");
});

test("a session or user matches exactly, however long it is", async () => {
  const long = "x".repeat(600);
  const others = ["a", "b"].map((id) => ({ id, events: [labels({ user: long + id })] }));
  const { ids } = storeWith([...CHAT_RUNS, ...others]);
  expect(await ids({ session: "chat-2" })).toEqual(["bob1"]);
  expect(await ids({ user: "ann" })).toEqual(["fork", "ann2", "ann1"]);
  expect(await ids({ user: "a*" })).toEqual([]);
  expect(await ids({ user: `${long}a` })).toEqual(["a"]);
});

test("a session that is a credential stays off the tape, and is found by its value alone", async () => {
  const [mine, other] = ["k9Xw2mQ7pL4vT8zR1nB6", "h3Jd8sW5yC0fG7aK2eU9"];
  const stored = (value) => Scrubber.of({ SESSION_TOKEN: value }).scrubLabel(value);
  expect(stored(mine)).not.toContain(mine);
  const { ids } = storeWith([mine, other].map((id) => ({ id, events: [labels({ session: stored(id) })] })));
  expect(await ids({ session: mine })).toEqual([mine]);
});

test("later labels replace the session and user, and add to the rest", async () => {
  const events = [
    labels({ session: "s", user: "<redacted:email:1f>", tags: ["a"], metadata: { plan: "free", seats: 1 } }),
    labels({ session: "t", user: "<redacted:email>", tags: ["b"], metadata: { plan: "pro" } }),
  ];
  const { project, target } = storeWith([{ id: "run", events }]);
  expect((await tagRun(target, "run", { remove: ["a"] })).tags).toEqual(["b"]);
  expect(await shown(project, "run")).toMatchObject({
    session: "t",
    user: "<redacted:email:1f>",
    metadata: { plan: "pro", seats: 1 },
    request: null,
  });
});

test("a session reads as one conversation, without its history repeated or its forks", async () => {
  const history = [message("user", "Refund it"), message("assistant", "Refunded")];
  const turn = (id, minute, fields) => requestRun(id, minute, { session: "chat-1", history, ...fields });
  const failed = turn("ann3", 7, { asks: "When?" });
  failed.events[2][1] = { type: "step.end", t: 9, n: 1, outcome: "error" };
  const retried = turn("ann4", 8, {
    history: [...history, message("user", "When?")],
    asks: "Well?",
    reply: "Today",
  });
  const { turns } = await readSession(storeWith([...CHAT_RUNS, failed, retried]).store, ["chat-1"]);
  expect(turns.map(({ run, messages, forks }) => [run, messages.map(messageText), forks])).toEqual([
    ["ann1", ["Where is my parcel?", "In Leeds"], []],
    ["ann2", ["Refund it", "Refunded"], ["fork"]],
    ["ann3", ["When?"], []],
    ["ann4", ["Well?", "Today"], []],
  ]);
});

test("search reads the URL and both bodies, and no header", async () => {
  const { store } = storeWith([CHAT_RUNS[3]]);
  const kinds = async (text) => (await store.catalog.search({ text, limit: 9 })).hits.map(({ kind }) => kind);
  expect([await kinds("kiwi café"), await kinds("mango"), await kinds("zebra")]).toEqual([
    ["request"],
    ["response"],
    [],
  ]);
});

test("diff compares the request and the response, but not their headers", async () => {
  const again = requestRun("again", 9, { asks: "Hello", reply: "Hi" });
  const { folder } = storeWith([...CHAT_RUNS, again]);
  expect((await compareRuns(folder, "bob1", "again")).diff.identical).toBe(true);
  const { differences } = (await compareRuns(folder, "bob1", "ann2")).diff;
  const fields = (kind) => differences.find((one) => one.kind === kind).changes.map(({ field }) => field);
  expect([fields("input"), fields("ending")]).toEqual([["body"], ["response.status", "response.body"]]);
});

test.each(["tape", "otlp", "atif"])(
  "labels, scores and the request survive an export as %s",
  async (format) => {
    const more = [labels({ tags: ["prod"], metadata: { plan: "pro" } })];
    const { project, target } = storeWith([
      requestRun("run", 1, { session: "s", user: "u", asks: "?", reply: "!", more }),
    ]);
    const score = { name: "thumbs", value: -1, comment: "Wrong" };
    await scoreRun(target, "run", score);
    await tagRun(target, "run", { add: ["bug"] });
    expect(await imported(await exportedText(project, "run", format))).toMatchObject({
      session: "s",
      user: "u",
      tags: ["prod", "bug"],
      metadata: { plan: "pro" },
      scores: [score],
      request: { method: "POST", path: "/api/chat", status: 200 },
    });
  },
);

async function imported(text, options) {
  const project = createProject({ file: text });
  const { runs } = await importRuns(
    new Store({ dir: project.store }),
    { path: project.path("file") },
    options,
  );
  return shown(project, runs[0].header.id);
}

test.each([
  [{ "session.id": "s", "user.id": 7, metadata: { plan: "pro", langgraph_step: 1 } }],
  [{ "gen_ai.conversation.id": "s", "enduser.id": "7", "langfuse.trace.metadata.plan": "pro" }],
  [
    {
      "ai.telemetry.metadata.sessionId": "s",
      "ai.telemetry.metadata.userId": "7",
      "ai.telemetry.metadata.plan": "pro",
    },
  ],
  [
    {
      "mlflow.spanType": '"AGENT"',
      "mlflow.trace.session": '"s"',
      "mlflow.trace.user": '"7"',
      metadata: { plan: "pro" },
    },
  ],
])("a trace is labelled by %j", async (attributes) => {
  const spans = [span({ trace: 1, id: 1, attributes }), chatSpan({ trace: 1, id: 2, parent: 1 }, ["Hi"])];
  const run = await imported(tracesBody(spans));
  expect(run).toMatchObject({ session: "s", user: "7", metadata: { plan: "pro" } });
  expect(run.metadata.langgraph_step).toBeUndefined();
});

test("an imported user whom a pattern redacts is still told from another", async () => {
  const redact = { email: { pattern: "\\w+@acme\\.com", labelKey: "key" } };
  const attributes = { "user.id": "ann@acme.com", "session.id": "bob@acme.com" };
  const { user, session } = await imported(tracesBody([span({ trace: 1, id: 1, attributes })]), { redact });
  expect([user, session]).toEqual(["ann", "bob"].map((name) => maskedLabel(`${name}@acme.com`, redact)));
  expect(user).toMatch(/^<redacted:email:\w+>$/);
  expect(user).not.toBe(session);
});

test("a benchmark's reward is a score", async () => {
  const trial = { task_id: 1, reward: 0, traj: [{ role: "user", content: "Hi" }] };
  expect((await imported(JSON.stringify([trial]))).scores).toEqual([
    { name: "reward", value: 0, comment: null },
  ]);
});

test("removing a user leaves no byte of their runs, their forks or what those started", async () => {
  const descendants = [
    { id: "bare", name: "Leeds", forkedFrom: { run: "fork", step: 1 } },
    { id: "child", parent: { run: "bare", key: "1", unlisted: true } },
  ];
  const { folder, store, target } = storeWith([...CHAT_RUNS, ...descendants]);
  await scoreRun(target, "ann1", { name: "thumbs", value: 0, comment: "Not Leeds" });
  await store.catalog.search({ text: "Leeds", limit: 1 });
  const holding = () =>
    readdirSync(folder.dir, { recursive: true, withFileTypes: true }).filter(
      (file) =>
        file.isFile() && /leeds|chat-1/i.test(readFileSync(join(file.parentPath, file.name), "latin1")),
    );
  expect(holding().length).toBeGreaterThanOrEqual(3);

  expect((await removeUser(store, ["ann"])).sort()).toEqual(["ann1", "ann2", "bare", "child", "fork"]);
  expect(holding()).toEqual([]);
  expect(folder.ids().sort()).toEqual(["bob1", "boot", "setup", "thread", "worker"]);
});

test.each([" ", "<redacted:email>"])("the user %j cannot be removed", async (user) => {
  const { store } = storeWith([{ id: "run", events: [labels({ user })] }]);
  await expect(removeUser(store, [user])).rejects.toMatchObject({ code: "bad_usage" });
});
