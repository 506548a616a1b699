import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { readChanges, readContext } from "../../src/analysis/context.ts";
import { derivedDecisions } from "../../src/analysis/decisions.ts";
import { readOutline, summarize } from "../../src/analysis/outline.ts";
import { scanSteps } from "../../src/analysis/scanner.ts";
import { readRaw, readStep } from "../../src/analysis/step-detail.ts";
import { messageText } from "../../src/analysis/values.ts";
import { startOf, truncate, widthOf } from "../../src/cli/print/width.ts";
import { inspectRun, listRuns } from "../../src/services/inspect.ts";
import { CHAT, opening, openTape, tapeOf, temporaryStore, writeRun } from "./tapes.js";

const viewsOf = (tape, options) => Array.from(scanSteps(tape, options), ({ view }) => view);
const findingsOf = (write) =>
  readOutline(tapeOf(write)).findings.map(({ kind, steps }) => `${kind} ${steps}`);

/** Also checks that a scan of the run and a look-up of each step give the same contexts. */
async function contextsOf(write) {
  const store = temporaryStore();
  const id = writeRun(store, write);
  const tape = openTape(store, id);
  const { turns } = await inspectRun(id, { dir: store.dir });
  for (const { view, call } of scanSteps(tape)) {
    if (!call) continue;
    expect(readChanges(tape, view.n).previous).toBe(call.changes.previous);
    expect(readContext(tape, view.n).messages).toHaveLength(call.messageCount);
  }
  for (const turn of turns) expect(turn.messages).toEqual(readContext(tape, turn.step).messages);
  return JSON.parse(JSON.stringify(turns)).map(({ messages }) => messages.map(messageText));
}

describe("steps", () => {
  const streamed = {
    model: "gpt-4o",
    messages: opening(),
    stream: true,
    stream_options: { include_usage: true },
  };
  const reply = { text: "abcdef", usage: { inputTokens: 5, outputTokens: 2 } };

  test.each([
    ["cancelled after its last event", { outcome: "cancelled" }, "ok", "abcdef", 5],
    ["cancelled unread", { outcome: "cancelled", chunks: () => [] }, "ok", "", null],
    ["left unread at exit", { outcome: null, chunks: () => [] }, "ok", "", null],
    ["cancelled midway", { outcome: "cancelled", chunks: (all) => all.slice(0, 2) }, "aborted", "ab", null],
    ["aborted midway", { outcome: "aborted", chunks: (all) => all.slice(0, 2) }, "aborted", "ab", null],
    ["never ended", { outcome: null, chunks: (all) => all.slice(0, 2) }, "open", "ab", null],
  ])("a stream %s", (_, options, status, text, inputTokens) => {
    const tape = tapeOf((run) => run.model(streamed, reply, options));
    const summary = summarize(tape);
    expect(viewsOf(tape)).toMatchObject([{ status, text }]);
    expect(readStep(tape, 1)).toEqual(viewsOf(tape)[0]);
    expect(summary.totals.inputTokens).toBe(inputTokens);
  });

  test("a patched request is shown as it was sent, at the user's own price", () => {
    const sent = {
      url: CHAT,
      body: { text: JSON.stringify({ model: "mine", messages: opening("Be rude.") }) },
    };
    const tape = tapeOf((run) => run.model({ model: "mine", messages: opening() }, reply, { sent }));
    expect(messageText(readContext(tape, 1).messages[0])).toBe("Be rude.");
    expect(readRaw(tape, 1).original.body.text).toContain("You help.");
    expect(summarize(tape).totals).toMatchObject({ costUsd: null, unpricedCalls: 1 });
    expect(summarize(tape, { prices: { mine: { input: 1e6, output: 2e6 } } }).totals.costUsd).toBe(9);
  });

  test("steps inside a long sub-agent come in order without waiting for its end", () => {
    const tape = tapeOf((run) => {
      const parent = run.start({ kind: "tool", name: "agent", args: {} });
      for (let index = 0; index < 20; index++) run.tool("read", index, "x ".repeat(500_000), { parent });
      run.end(parent, { result: "done" });
    });
    const views = viewsOf(tape);
    expect(views.map(({ n }) => n)).toEqual(Array.from({ length: 21 }, (_, index) => index + 1));
    expect(views[0]).toMatchObject({ status: "ok", result: "done" });
  });

  test("images are filled in unless they are asked for lazily", () => {
    const url = `data:image/png;base64,${randomBytes(6000).toString("base64")}`;
    const content = [{ type: "image_url", image_url: { url } }];
    const tape = tapeOf((run) => run.model({ model: "m", messages: [{ role: "user", content }] }, reply));
    const urlIn = (options) => readContext(tape, 1, options).messages[0].parts[0].url;
    expect(urlIn({})).toBe(url);
    expect(urlIn({ lazyBlobs: true })).toMatch(/^data:image\/png;base64,<blob:\w+>$/);
  });

  test("a policy's verdict belongs to the step it was given in, even if its call id was used before", () => {
    const verdict = (action, step) => ({
      type: "hook",
      hook: "h",
      action,
      step,
      call: { id: "c", name: "pay", args: 1 },
    });
    const tape = tapeOf((run) => {
      run.event(verdict("skip"));
      const guarded = run.start({ kind: "tool", name: "pay", args: 1, callId: "c" });
      run.event(verdict("continue", guarded));
      run.end(guarded);
    });
    expect(viewsOf(tape)[0].verdicts).toMatchObject([{ action: "continue", step: 1 }]);
    expect(readStep(tape, 1)).toEqual(viewsOf(tape)[0]);
    expect(readOutline(tape).notes.map(({ step }) => step)).toEqual([null, 1]);
  });

  test("the outcome of an uncaptured tool is what the model was told", () => {
    const tape = tapeOf((run) => {
      const chat = run.chat(opening());
      chat.answer(chat.ask({ toolCalls: [{ name: "search", args: {} }] })[0], "found");
      chat.ask({ toolCalls: [{ name: "search", args: {} }] });
    });
    expect([...derivedDecisions(tape)]).toMatchObject([
      { outcome: "found", toolStep: null },
      { outcome: null, status: "unanswered" },
    ]);
  });
});

describe("contexts", () => {
  test("interleaved conversations with a changing prompt and a sliding window", async () => {
    const contexts = await contextsOf((run) => {
      const chats = [run.chat(opening()), run.chat(opening())];
      for (let turn = 0; turn < 5; turn++) {
        chats.forEach((chat, index) => {
          chat.messages[0] = { role: "system", content: `It is ${turn} o'clock.` };
          if (turn > 1) chat.messages.splice(1, 2);
          chat.turn({ turn }, `result ${index}.${turn}`);
        });
      }
    });
    expect(contexts.at(-1)).toEqual(["It is 4 o'clock.", "result 1.2", 'search({"turn":3})', "result 1.3"]);
  });

  test("history that the provider holds, and items referred to by id", async () => {
    const contexts = await contextsOf((run) => {
      const ask = (body, text) =>
        JSON.parse(run.model({ model: "m", ...body }, { text }, { url: "http://127.0.0.1/v1/responses" }));
      const first = ask({ instructions: "Old rules", input: "one" }, "1");
      const second = ask({ instructions: "New rules", input: "two", previous_response_id: first.id }, "2");
      ask({ input: "three", previous_response_id: second.id }, "3");
      ask({ input: [{ type: "item_reference", id: first.output[0].id }] }, "4");
      ask({ input: "five", conversation: "c" }, "5");
      ask({ input: "six", conversation: "c" }, "6");
    });
    expect(contexts.slice(1)).toEqual([
      ["New rules", "one", "1", "two"],
      ["one", "1", "two", "2", "three"],
      ["1"],
      ["five"],
      ["five", "5", "six"],
    ]);
  });

  test("a history that is resent after the provider held it is not counted twice", async () => {
    const contexts = await contextsOf((run) => {
      const ask = (body, reply) =>
        JSON.parse(run.model({ model: "m", ...body }, reply, { url: "http://127.0.0.1/v1/responses" }));
      const first = ask({ input: "one" }, { text: "1" });
      ask({ input: "two", previous_response_id: first.id }, { toolCalls: [{ id: "c", name: "search" }] });
      const result = { type: "function_call_output", call_id: "c", output: "found" };
      ask({ input: [{ role: "user", content: "two" }, result] }, { text: "3" });
    });
    expect(contexts[2]).toEqual(["two", "found"]);
  });

  test("a context that goes back to a reply from before the run is partial", () => {
    const tape = tapeOf((run) => {
      const ask = (body) =>
        JSON.parse(
          run.model(
            { model: "m", input: "q", ...body },
            { text: "a" },
            { url: "http://127.0.0.1/v1/responses" },
          ),
        );
      ask({ previous_response_id: ask({ previous_response_id: "resp_earlier" }).id });
      ask({});
    });
    expect([1, 2, 3].map((n) => readContext(tape, n).partial)).toEqual([true, true, false]);
  });

  test("imported calls that continue a step which is no longer recent", async () => {
    const contexts = await contextsOf((run) => {
      function call(text, continues) {
        const messages = [{ role: "user", parts: [{ type: "text", text }] }];
        const n = run.start({ kind: "model", continues, body: { text: JSON.stringify({ messages }) } });
        run.end(n, { reply: { parts: [{ type: "text", text: `re ${text}` }], usage: null } });
      }
      for (let n = 1; n <= 20; n++) call(`q${n}`, n > 1 ? n - 1 : undefined);
      call("branch", 2);
    });
    expect(contexts[19]).toHaveLength(39);
    expect(contexts[20]).toEqual(["q1", "re q1", "q2", "re q2", "branch"]);
  });
});

describe("findings", () => {
  test("a healthy run has none, also with conversations side by side", () => {
    const found = findingsOf((run) => {
      const [one, other] = [
        run.chat(opening()),
        run.chat([opening()[0], { role: "user", content: "Else." }]),
      ];
      for (const turn of [1, 2, 3]) one.turn({ turn }, "a");
      other.turn({ turn: 4 }, "b");
      one.ask({ text: "Done." });
      other.ask({ text: "Done." });
      run.chat(opening()).ask({ text: "The same task again." });
    });
    expect(found).toEqual([]);
  });

  test("repeats, errors, unoffered tools and cut-off replies", () => {
    const found = findingsOf((run) => {
      const chat = run.chat(opening());
      chat.turn({ q: 1 }, "a");
      chat.turn({ q: 1 }, "a");
      chat.ask({ toolCalls: [{ name: "invented", args: {} }] });
      run.end(run.start({ kind: "tool", name: "invented", args: {} }), { outcome: "error", error: "No" });
      chat.ask({ text: "The answer is" }, { chunks: ([body]) => [body.replace('"stop"', '"length"')] });
    });
    expect(found).toEqual(["tool_error 6", "unoffered_tool 5", "cut_off 7", "repeated_call 2,4"]);
  });

  test("a poll is no repeated call, but a charge that is made twice is", () => {
    const found = findingsOf((run) => {
      for (const id of ["ch_1", "ch_2"]) run.tool("charge", { cents: 5 }, id);
      for (const result of ["a", "a"]) run.tool("write_stdin", { chars: "" }, result);
      for (const result of ["a", "a"]) run.tool("getJobStatus", { id: 1 }, result);
      for (const result of ["busy", "busy", "busy", "done"]) run.tool("get_job", { id: 1 }, result);
    });
    expect(found).toEqual(["repeated_call 1,2"]);
  });

  test("a compaction that keeps nothing but the system prompt", () => {
    const found = findingsOf((run) => {
      const chat = run.chat(opening());
      for (const turn of [1, 2, 3]) chat.turn({ turn }, "a");
      chat.messages.splice(1, 99, { role: "user", content: "Summary" });
      chat.ask({ text: "Done." });
    });
    expect(found).toEqual(["history_shrank 7"]);
  });

  test("a changed prefix counts only where the cache stopped serving it", () => {
    const found = findingsOf((run) => {
      const chat = run.chat(opening());
      [0, 900, 900, 0].forEach((cacheReadTokens, turn) => {
        if (turn > 1) chat.messages[0] = { role: "system", content: `Turn ${turn}` };
        chat.ask({ text: `${turn}`, usage: { inputTokens: 1000, cacheReadTokens } });
        chat.say(`More ${turn}`);
      });
    });
    expect(found).toEqual(["cache_broken 4"]);
  });
});

test.each([
  ["running", () => true],
  ["interrupted", () => false],
])("a run with no end is %s, by what the caller knows of its writer", (status, isWriterAlive) => {
  expect(
    summarize(
      tapeOf(() => "killed"),
      { isWriterAlive },
    ).status,
  ).toBe(status);
});

test("listRuns gives the newest first with later tags, and passes over a file that is no tape", async () => {
  const store = temporaryStore();
  const older = writeRun(store, () => "killed", { createdAt: "2020-01-01T00:00:00Z", tags: ["a"] });
  const newer = writeRun(store, () => {});
  store.updateSidecar(older, { tags: ["a", "b"] });
  writeFileSync(store.tapePath("broken"), "not a tape");
  expect(await listRuns({ dir: store.dir })).toMatchObject([
    { id: newer, status: "completed" },
    { id: older, status: "interrupted", tags: ["a", "b"] },
  ]);
});

test("text is measured in columns", () => {
  expect(["荷物", "e\u0301", "👩‍👩‍👧", "ok"].map(widthOf)).toEqual([4, 1, 2, 2]);
});

test("text is cut between characters", () => {
  expect(startOf("a荷物", 4)).toBe("a荷");
  expect(truncate("📦📦📦", 5)).toBe("📦📦…");
});
