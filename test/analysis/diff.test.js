import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { record, tool } from "../../src/index.ts";
import { diffRuns } from "../../src/services/inspect.ts";
import { serveModel } from "../support/model.js";
import { hasShared, sharedFiles } from "../support/shared.js";
import { opening, temporaryStore, writeRun } from "./tapes.js";

const brief = ({ change, a, b }) => `${change} ${a} ${b}`;

/** `write` is called once for each run, with whether it is B. */
async function diffOf(write, header) {
  const store = temporaryStore();
  const [a, b] = [false, true].map((isB) => writeRun(store, (run) => write(run, isB), header));
  const diff = await diffRuns(a, b, { dir: store.dir });
  const fields = diff.differences.map((one) => one.changes.map(({ field }) => field).join());
  return { ...diff, briefs: diff.differences.map(brief), fields };
}

test("a changed prompt or tool list is one difference, however many calls repeat it", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening(isB ? "Be rude." : "Be kind."), {
      tools: isB ? ["search", "pay"] : ["search"],
    });
    for (const turn of [1, 2, 3]) chat.turn({ turn }, "found");
  });
  expect(diff.briefs).toEqual(["changed 1 1"]);
  expect(diff.fields).toEqual(["tools.pay,system message"]);
});

test("the same result passed on differently is a difference at the call that gets it", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening());
    for (const turn of [1, 2, 3]) chat.turn({ turn }, "found", isB && turn === 1 ? "fou" : "found");
  });
  expect(diff.differences).toMatchObject([
    { a: 3, changes: [{ field: "tool result", a: "found", b: "fou" }] },
  ]);
});

test("a result that one run never passes on is a difference", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening());
    chat.turn({}, "found");
    if (isB) chat.messages.pop();
    chat.ask({ text: "Done." });
  });
  expect(diff.briefs).toEqual(["changed 3 3"]);
});

test("the same messages in another order are a difference", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening());
    for (const text of isB ? ["two", "one"] : ["one", "two"]) chat.say(text);
    chat.ask({ text: "Done." });
  });
  expect(diff.differences).toMatchObject([{ a: 1, changes: [{ a: "one", b: "two" }] }]);
});

test("a field named as volatile is not compared, and its neighbours are", async () => {
  const write = (run, isB) => {
    run.model({ model: "m", messages: opening(), metadata: { id: isB }, seed: Number(isB) }, { text: "Hi" });
  };
  expect((await diffOf(write)).fields).toEqual(["settings.metadata,settings.seed"]);
  expect((await diffOf(write, { ignoreFields: ["metadata.id"] })).fields).toEqual(["settings.seed"]);
});

test("a changed result is one difference also where the client renames call ids", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening());
    chat.turn({}, `found ${isB}`);
    chat.messages.at(-2).tool_calls[0].id = "own";
    chat.messages.at(-1).tool_call_id = "own";
    chat.ask({ text: "Done." });
  });
  expect(diff.briefs).toEqual(["changed 2 2"]);
});

test("steps that only B adds start one past the end of A", async () => {
  const diff = await diffOf((run, isB) => {
    for (const index of isB ? [1, 2, 3] : [1, 2]) run.tool("work", index, "ok");
  });
  expect([diff.firstDifference, diff.briefs]).toEqual([3, ["added null 3"]]);
});

test("the order of parallel sub-agents is no difference, but that of sequential steps is", async () => {
  const parallel = await diffOf((run, isB) => {
    const names = isB ? ["c", "b", "a"] : ["a", "b", "c"];
    const agents = names.map((name) => run.start({ kind: "tool", name: "agent", args: name }));
    for (const index of [2, 0, 1]) run.tool("read", names[index], "text", { parent: agents[index] });
    for (const agent of agents) run.end(agent, { result: "done" });
  });
  expect(parallel).toMatchObject({ identical: true, firstDifference: null });

  const sequential = await diffOf((run, isB) => {
    for (const name of isB ? ["charge", "check"] : ["check", "charge"]) run.tool(name, {}, "ok");
  });
  expect(sequential).toMatchObject({ identical: false, firstDifference: 1 });
});

test("look-alike turns of parallel conversations pair within their own", async () => {
  const diff = await diffOf((run, isB) => {
    const chats = ["search", "browse"].map((name) => run.chat(opening(), { tools: [name] }));
    const beside = run.start({ kind: "effect", name: "wait", args: null });
    chats.forEach((chat, index) => {
      chat.messages[1].content = `Task ${index}`;
      chat.turn({}, "found");
    });
    for (const chat of isB ? chats.toReversed() : chats) chat.ask({ text: "Done." });
    run.end(beside);
  });
  expect(diff.briefs).toEqual([]);
  expect(diff.alignment.at(-1)).toEqual({ a: 7, b: 6, change: "same" });
});

test("a tool that starts while its reply still streams does not make turns parallel", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening());
    for (const args of isB ? [2, 1] : [1, 2]) {
      const [call] = chat.ask({ toolCalls: [{ name: "search", args: { args } }] }, { outcome: null });
      const n = run.start({ kind: "tool", name: "search", args: { args }, callId: call.id });
      run.end(n - 1);
      run.end(n, { result: "found" });
      chat.answer(call, "found");
    }
  });
  expect(diff.firstDifference).toBe(1);
});

test("a difference inside a sub-agent comes before the result that it changes", async () => {
  const diff = await diffOf((run, isB) => {
    const parent = run.start({ kind: "tool", name: "agent", args: {} });
    run.tool("read", {}, isB, { parent });
    run.end(parent, { result: isB });
  });
  expect([diff.firstDifference, diff.briefs]).toEqual([2, ["changed 1 1", "changed 2 2"]]);
});

test("verdicts, decisions and the ending are compared, but not their ids", async () => {
  const diff = await diffOf((run, isB) => {
    const decide = (chosen) =>
      run.event({
        type: "decision",
        id: `d${isB}`,
        timestamp: "1",
        options: [],
        chosen,
        rationale: "",
        meta: "1",
      });
    decide("same");
    run.event({
      type: "hook",
      hook: "limit",
      action: isB ? "skip" : "continue",
      call: { id: "c", name: "pay", args: 1 },
    });
    if (!isB) run.tool("pay", 1, "paid", { callId: "c" });
    run.tool("log", {}, "ok");
    decide(isB ? "escalate" : "close");
    return isB && "killed";
  });
  expect(diff.differences.map(({ change, kind }) => `${change} ${kind}`)).toEqual([
    "removed tool",
    "added verdict",
    "changed decision",
    "changed ending",
  ]);
});

/** A tau-bench conversation as turns: what the user said first, the reply, and the result of its call. */
function turnsOf(messages) {
  const turns = [];
  let said = [];
  for (const { role, content, tool_calls: calls } of messages) {
    const called = calls?.[0].function;
    if (role === "tool") {
      turns.at(-1).result = content;
    } else if (role === "assistant") {
      const call = called && { name: called.name, args: JSON.parse(called.arguments) };
      turns.push({ said, text: content ?? "", call });
      said = [];
    } else {
      said.push({ role, content });
    }
  }
  return turns;
}

/** Records a plain agent loop through the scripted model, and notes the step number of each turn. */
async function reenact(model, dir, turns) {
  const steps = new Map();
  const { runId } = await record({ dir }, async () => {
    const messages = [];
    let n = 0;
    for (const turn of turns) {
      model.next = { text: turn.text, toolCalls: turn.call && [turn.call] };
      messages.push(...turn.said);
      const body = JSON.stringify({ model: "gpt-4o", messages });
      const headers = { "content-type": "application/json" };
      const response = await fetch(`${model.url}/v1/chat/completions`, { method: "POST", headers, body });
      const { message } = (await response.json()).choices[0];
      messages.push(message);
      steps.set(turn, ++n);
      if (!turn.call) continue;
      const content = await tool(turn.call.name, async () => turn.result)(turn.call.args);
      messages.push({ role: "tool", tool_call_id: message.tool_calls[0].id, content });
      n++;
    }
  });
  return { runId, steps };
}

/** Each gives the turns that stand in place of `turn`, and the differences that follow from step numbers. */
const MUTATIONS = {
  result: (turn) => turn.call && [[{ ...turn, result: "edited" }], (a, b) => [`changed ${a + 1} ${b + 1}`]],
  reply: (turn) => [[{ ...turn, text: "edited" }], (a, b) => [`changed ${a} ${b}`]],
  prompt: (turn) =>
    turn.said.length > 0 && [
      [{ ...turn, said: turn.said.with(-1, { role: "user", content: "edited" }) }],
      (a, b) => [`changed ${a} ${b}`],
    ],
  args: (turn) =>
    turn.call && [
      [{ ...turn, call: { ...turn.call, args: { edited: true } } }],
      (a, b) => [`changed ${a} ${b}`, `changed ${a + 1} ${b + 1}`],
    ],
  insert: (turn) => [
    [
      { said: turn.said, text: "", call: { name: "inserted", args: {} }, result: "new" },
      { ...turn, said: [] },
    ],
    (_, b) => [`added null ${b}`, `added null ${b + 1}`],
  ],
  remove: (turn) =>
    turn.call && turn.said.length === 0 && [[], (a) => [`removed ${a} null`, `removed ${a + 1} null`]],
};

test.skipIf(!hasShared)(
  "real runs with seeded edits differ at exactly those steps",
  { timeout: 300_000 },
  async () => {
    const { dir } = temporaryStore();
    const model = await serveModel(() => model.next);
    const runs = JSON.parse(readFileSync(sharedFiles("corpus/trajectories/tau-bench")[0], "utf8"));
    const choice = fc.tuple(fc.nat(), fc.constantFrom(...Object.keys(MUTATIONS)));
    const plans = fc.sample(fc.array(choice, { minLength: 3, maxLength: 3 }), {
      seed: 1,
      numRuns: runs.length,
    });
    const applied = new Set();

    for (const [index, { traj }] of runs.entries()) {
      if (index % 2 === 1) continue;
      const turns = turnsOf(traj);
      const planted = new Map();
      for (const [place, name] of plans[index]) {
        const at = place % turns.length;
        // Beside another edit, or where a turn occurs twice, more than one answer would be right.
        const isAlone = ![at - 1, at, at + 1].some((near) => planted.has(turns[near]));
        const isUnique =
          turns.filter(({ call }) => JSON.stringify(call) === JSON.stringify(turns[at].call)).length === 1;
        const mutation = isAlone && (isUnique || !turns[at].call) && MUTATIONS[name](turns[at]);
        if (!mutation) continue;
        planted.set(turns[at], mutation);
        applied.add(name);
      }
      const a = await reenact(model, dir, turns);
      const b = await reenact(
        model,
        dir,
        turns.flatMap((turn) => planted.get(turn)?.[0] ?? turn),
      );
      const expected = [...planted].flatMap(([turn, [[first], differences]]) =>
        differences(a.steps.get(turn), b.steps.get(first)),
      );
      const { differences } = await diffRuns(a.runId, b.runId, { dir });
      expect(differences.map(brief).sort(), `run ${index}`).toEqual(expected.sort());
    }
    expect(applied.size).toBe(Object.keys(MUTATIONS).length);
  },
);
