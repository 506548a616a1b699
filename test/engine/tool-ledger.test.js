import { describe, expect, test } from "vitest";
import { LoadedTape } from "../../src/engine/replay/loaded-tape.ts";
import { ToolLedger } from "../../src/engine/replay/tool-ledger.ts";
import { frameReply } from "../../src/providers/index.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { Tape } from "../../src/tape/tape.ts";
import { createHeader } from "../../src/tape/writer.ts";
import { STREAMED, TWO_CALLS, WHOLE } from "../providers/support.js";
import { at, follow, LIVE_MODEL, record, replay } from "./harness.js";

test.each([...WHOLE, ...STREAMED])("an uncaptured tool is noticed in %s", (_label, protocol, url, body) => {
  const { status, headers, chunks } = frameReply(protocol, { url, body }, { toolCalls: TWO_CALLS });
  const events = [
    { type: "step.start", kind: "http", method: "POST", url, body: { text: JSON.stringify(body) } },
    { type: "step.response", status, headers },
    { type: "step.receive", base64: Buffer.concat(chunks).toString("base64") },
    { type: "step.end", outcome: "ok" },
  ].map((event) => ({ ...event, t: 0, n: 1 }));
  const lines = [createHeader({ id: "a", createdAt: new Date(0).toISOString() }), ...events];
  const tape = new Tape(bufferSource(Buffer.from(lines.map((line) => JSON.stringify(line)).join("\n"))), "a");
  expect(new ToolLedger(new LoadedTape(tape)).uncapturedTools()).toEqual(["weather"]);
});

describe("a reply that asks for tools", () => {
  /** The model asks for `asked`. The program runs `made` as steps, and then calls the model again. */
  const loop =
    (asked, made, { isLast = false, ...fields } = {}) =>
    async (io) => {
      await io.model("first", { calls: asked });
      for (const name of made) await io.tool(name, fields);
      if (!isLast) await io.model("second");
    };
  const captures = (adapters, wrappedTools) => ({
    captures: { adapters: new Set(adapters), wrappedTools: new Set(wrappedTools) },
  });
  const wrap = (tool) => ({ type: "wrap in tool", tool });

  test.each([
    ["is served where each was a step", loop(["a", "b"], ["b", "a"]), {}],
    ["is refused where one was not", loop(["a", "b"], ["a"]), {}, wrap("b")],
    ["is refused where one of two equal calls was not", loop(["a", "a"], ["a"]), {}, wrap("a")],
    ["is served where tools may run", loop(["a"], []), { runTools: true }],
    ["is served where their adapter is in effect", loop(["a"], ["a"], { via: "sdk" }), captures(["sdk"], [])],
    [
      "is refused where their adapter is not",
      loop(["a"], ["a"], { via: "sdk" }),
      {},
      { type: "restore adapter" },
    ],
    ["is refused as the last reply too", loop(["a"], [], { isLast: true }), {}, wrap("a")],
    [
      "is served as the last reply where the tool is wrapped",
      loop(["a"], [], { isLast: true }),
      captures([], ["a"]),
    ],
    [
      "is served where their wrapper is there again",
      loop(["a"], ["a"], { wrappedAfter: 0 }),
      captures([], ["a"]),
    ],
    ["is refused where their wrapper is gone", loop(["a"], ["a"], { wrappedAfter: 0 }), {}, wrap("a")],
    ["is served where their wrapper was made after it", loop(["a"], ["a"], { wrappedAfter: 1 }), {}],
    ["is served where it came inside a tool", (io) => io.tool("outer", { body: loop(["a"], []) }), {}],
  ])("%s", async (_claim, program, options, advice) => {
    expect((await replay(await record(program), program, options)).mismatch?.advice).toEqual(advice);
  });

  test("never reaches the program when it is refused", async () => {
    const program = (io) => io.model("first", { calls: ["a"] });
    expect((await replay(await record(program), program)).error.message).toContain("it would really run");
  });

  test("is not accounted for by a tool that ran before it came", async () => {
    const program = (io) =>
      Promise.all([io.model("first", { calls: ["a"] }), io.tool("a")]).then(() => io.model("second"));
    expect((await replay(await record(program), program)).mismatch?.advice).toEqual(wrap("a"));
  });
});

const CALL = JSON.stringify({ output: [{ type: "function_call", call_id: "c1", name: "a" }] });

describe("a reply to a request that is no known model call", () => {
  const poll = (io, options) => io.request("poll", { answer: CALL, ...options });
  const thenModel = (program) => (io) => program(io).then(() => io.model("next"));

  test.each([
    ["is refused for an uncaptured tool", poll, "uncaptured"],
    [
      "needs one step for a call that two polls show",
      (io) =>
        poll(io)
          .then(() => poll(io))
          .then(() => io.tool("a")),
    ],
    ["may echo a call that the request held", (io) => poll(io, { body: CALL })],
    [
      "is refused though a skipped tool saw the call first",
      (io) => io.tool("outer", { body: poll }).then(() => poll(io)),
      "uncaptured",
    ],
  ])("%s", async (_claim, start, reason) => {
    const program = thenModel(start);
    expect((await replay(await record(program), program)).mismatch?.reason).toBe(reason);
  });
});

describe.each([
  ["a suite", LIVE_MODEL],
  ["a fork", { ...at(1), live: "model" }],
])("in %s, a live model's reply", (_where, mode) => {
  const recorded = () => record((io) => io.model("first", { calls: ["known"] }).then(() => io.tool("known")));

  test.each([
    ["reaches the program where the tape captured its tool", "known", undefined],
    ["is refused where nothing would capture its tool", "new", "uncaptured"],
  ])("%s", async (_claim, tool, reason) => {
    const { value, mismatch } = await follow(await recorded(), mode, (io) =>
      io.model("m", { calls: [tool] }),
    );
    expect([value, mismatch?.reason]).toEqual([reason ? undefined : "m:new", reason]);
  });

  test("is refused wherever its stream is cut into pieces", async () => {
    const [tape, stream] = [await recorded(), `data: {"text":"Hi"}\n\ndata: ${CALL}\n\n`];
    for (let cut = 1; cut < stream.length; cut += 3) {
      const answer = [stream.slice(0, cut), stream.slice(cut)];
      const { mismatch, events } = await follow(tape, mode, (io) => io.request("v1/responses", { answer }));
      expect(mismatch?.reason).toBe("uncaptured");
      expect(JSON.stringify(events.filter(({ type }) => type === "step.receive"))).not.toContain(
        "function_call",
      );
    }
  });

  test("arrives whole and in order after it was held back", async () => {
    const answer = ["data: {}\n\n", ...`data: ${CALL.replace('"a"', '"known"')}\n\n`.match(/.{1,9}/gs)];
    const { value } = await follow(await recorded(), mode, (io) => io.request("v1/responses", { answer }));
    expect(value).toBe(answer.join(""));
  });
});

describe("a message that asks for a tool", () => {
  const session = (turns, isCaptured) => async (io) => {
    const answer = (id) => JSON.stringify({ type: "function_call", call_id: id, name: "a" });
    const socket = await io.socket("v1/realtime", { answer });
    for (let turn = 0; turn < turns; turn++) {
      await socket.ask(`call-${turn}`);
      if (isCaptured) await io.tool("a", { callId: `call-${turn}` });
    }
    await socket.close();
  };

  test.each([
    ["is served where the tool was a step", true, undefined],
    ["is refused where it was not", false, "uncaptured"],
  ])("%s", async (_claim, isCaptured, reason) => {
    const program = session(2, isCaptured);
    expect((await replay(await record(program), program)).mismatch?.reason).toBe(reason);
  });
});
