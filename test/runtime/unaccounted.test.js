import { expect, test } from "vitest";
import { Script } from "../../src/runtime/playback/script.ts";
import { ToolLedger } from "../../src/runtime/playback/unaccounted.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { Tape } from "../../src/tape/tape.ts";
import { createHeader } from "../../src/tape/writer.ts";
import { frameReply } from "../../src/wire/index.ts";
import { STREAMED, TWO_CALLS, WHOLE } from "../wire/support.js";

test.each([...WHOLE, ...STREAMED])("an uncaptured tool is noticed in %s", (_label, protocol, url, body) => {
  const { status, headers, chunks } = frameReply(protocol, { url, body }, { toolCalls: TWO_CALLS });
  const events = [
    { type: "step.start", kind: "http", method: "POST", url, body: { text: JSON.stringify(body) } },
    { type: "step.response", status, headers },
    { type: "step.chunk", base64: Buffer.concat(chunks).toString("base64") },
    { type: "step.end", outcome: "ok" },
  ].map((event) => ({ ...event, t: 0, n: 1 }));
  const lines = [createHeader({ id: "a", createdAt: new Date(0).toISOString() }), ...events];
  const tape = new Tape(bufferSource(Buffer.from(lines.map((line) => JSON.stringify(line)).join("\n"))), "a");
  expect(new ToolLedger(new Script(tape)).uncapturedTools()).toEqual(["weather"]);
});
