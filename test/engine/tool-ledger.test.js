import { describe, expect, test } from "vitest";
import { LoadedTape } from "../../src/engine/replay/loaded-tape.ts";
import { ToolLedger } from "../../src/engine/replay/tool-ledger.ts";
import { frameReply } from "../../src/providers/index.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { Tape } from "../../src/tape/tape.ts";
import { createHeader } from "../../src/tape/writer.ts";
import { STREAMED, TWO_CALLS, WHOLE } from "../providers/support.js";
import { record, replay } from "./harness.js";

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
