import { expect, test } from "vitest";
import { LoadedTape } from "../../src/engine/replay/loaded-tape.ts";
import { ToolLedger } from "../../src/engine/replay/tool-ledger.ts";
import { frameReply } from "../../src/providers/index.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { Tape } from "../../src/tape/tape.ts";
import { createHeader } from "../../src/tape/writer.ts";
import { STREAMED, TWO_CALLS, WHOLE } from "../providers/support.js";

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
