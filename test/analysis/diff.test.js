import { expect, test } from "vitest";
import { diffRuns } from "../../src/services/inspect.ts";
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
  expect(diff.fields).toEqual(["system message,tools.pay"]);
});

test("a system prompt that one run replaces midway is shown with the one that the other kept", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening("Be kind."));
    chat.turn({ turn: 1 }, "found");
    if (isB) chat.messages[0] = { role: "system", content: "Be rude." };
    for (const turn of [2, 3]) chat.turn({ turn }, "found");
  });
  expect(diff.differences).toMatchObject([
    { a: 3, changes: [{ field: "system message", a: "Be kind.", b: "Be rude." }] },
  ]);
  expect(diff.alignment.filter(({ carried }) => carried)).toMatchObject([
    { a: 5, carried: [{ index: 0, field: "system message" }] },
  ]);
});

test("the calls that asked for two paired tools are paired too", async () => {
  const diff = await diffOf((run, isB) => {
    const chat = run.chat(opening());
    if (isB) {
      chat.ask({ text: "Which one?" });
      chat.say("The red one.");
    }
    const [call] = chat.ask({ text: isB ? "Right." : "Well.", toolCalls: [{ name: "search", args: {} }] });
    run.tool("search", {}, "found", { callId: call.id });
  });
  expect(diff.alignment.map(brief)).toEqual(["added null 1", "changed 1 2", "same 2 3"]);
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

test("what a native agent makes up in each run is no difference", async () => {
  const write = (run, isB) => {
    const result = `Chunk ID: ${isB}\nWall time: 0.${Number(isB)} seconds\nOutput:\nok`;
    const messages = [...opening(), { role: "tool", tool_call_id: "a", content: result }];
    run.tool("shell", {}, result, { inferred: { askedBy: 1, ranMs: 0 } });
    run.model({ model: "m", messages, client_metadata: { turn: isB } }, { text: "Hi" });
  };
  const process = { entry: "proxy", script: "agent", node: "22", timeZone: "UTC", host: "h", pid: 1 };
  expect((await diffOf(write, { process })).fields).toEqual([]);
  expect((await diffOf(write)).fields).toEqual(["settings.client_metadata"]);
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
