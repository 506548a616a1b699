import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { MAX_NESTING, tryParseJson } from "../../src/base/json.ts";
import { hasValuesBeyond } from "../../src/base/json-text.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { compressMember } from "../../src/tape/members.ts";
import { Tape } from "../../src/tape/tape.ts";
import { tapeOf } from "../storage/runs.js";

const MIB = 1024 ** 2;
const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
const open = (bytes) => new Tape(bufferSource(bytes), "t");
const withEvents = (events) => open(tapeOf({ id: "a", events }));
const request = (n, body) => ({ type: "step.start", t: n, n, kind: "http", method: "POST", url: "/", body });
const header = tapeOf({ id: "a", status: null });

function doubling(steps) {
  const twice = (length) => [0, 1].map(() => [0, length]);
  const later = Array.from({ length: steps }, (_, n) =>
    request(n + 2, { base: n + 1, delta: twice(1000 * 2 ** n) }),
  );
  return [request(1, { text: "a".repeat(1000) }), ...later];
}

test("JSON is parsed up to the limit of nesting, whatever brackets its strings hold", () => {
  expect(tryParseJson(nested(MAX_NESTING))).toBeDefined();
  expect(tryParseJson(nested(MAX_NESTING + 1))).toBeUndefined();
  expect(tryParseJson(JSON.stringify([`"${nested(5000)}`, ...Array(5000).fill([])]))).toHaveLength(5001);
});

test.each(["\n", ""])("a line that is nested too deeply is refused, with the ending %j", (ending) => {
  const line = `{"type":"step.start","t":1,"n":1,"kind":"tool","name":"x","args":${nested(1e5)}}${ending}`;
  expect(() => [...open(Buffer.from(header + line)).events()]).toThrow(
    "t:2: the line is nested more than 1600",
  );
});

test("deltas that double a body past the limit are refused while it is still short", () => {
  const tape = withEvents(doubling(24));
  let longest = 0;
  function readAll() {
    for (const { n } of tape.events()) longest = tape.requestText(n).length;
  }
  expect(readAll).toThrow("t:20: its body comes to more than 128 MiB");
  expect(longest).toBeLessThan(MIB);
  expect(() => tape.requestText(15)).toThrow("128 MiB");
});

test("deltas that double a body within the limit are read", () => {
  expect(withEvents(doubling(12)).requestText(13)).toHaveLength(4_096_000);
});

test("a blob that is repeated past the limit is refused, in one text or across a line", () => {
  const blob = { type: "blob", t: 0, hash: "ab", data: "A".repeat(MIB) };
  const args = Array(600).fill("<blob:ab>");
  const tape = withEvents([blob, { type: "step.start", t: 1, n: 1, kind: "tool", name: "x", args }]);
  expect(() => [...tape.events()]).toThrow("t:3: the line with its blobs comes to more than 512 MiB");
  expect(() => tape.expand(args.join())).toThrow("512 MiB");
  expect(tape.expand("<blob:ab><blob:ab>")).toHaveLength(2 * MIB);
});

test("a line past the limit is refused", () => {
  const block = Buffer.alloc(MIB, "a");
  const read = (offset) => (offset < header.length ? header.subarray(offset) : block);
  const tape = new Tape({ size: 2 ** 40, read, close() {} }, "t");
  expect(() => [...tape.events()]).toThrow(`the line at byte ${header.length} comes to more than 512 MiB`);
});

test("another tool's gzip that unpacks past the limit is refused", () => {
  const bomb = Buffer.concat([gzipSync(header), ...Array(300).fill(gzipSync(Buffer.alloc(MIB, "\n")))]);
  expect(() => open(bomb)).toThrow("what another tool gzipped comes to more than 256 MiB");
});

test.each([
  [2 ** 31, "which is the limit"],
  [10, "cannot decompress"],
])("a member whose trailer states %d bytes is not inflated beyond that or the limit", (stated, message) => {
  const member = compressMember(header);
  member.writeUInt32LE(stated, member.length - 4);
  expect(() => open(member)).toThrow(message);
});

test("a short line of very many values is refused before they are built", () => {
  const line = `{"type":"step.start","t":1,"n":1,"kind":"tool","name":"x","args":[${"{},".repeat(1e7)}0]}\n`;
  expect(() => [...open(Buffer.from(header + line)).events()]).toThrow(
    "t:2: the line holds more than 20 million values",
  );
});

test("commas and brackets in strings are not values", () => {
  expect(hasValuesBeyond(JSON.stringify(['",[{,,', 1]), 2)).toBe(false);
  expect(hasValuesBeyond(JSON.stringify(['",[{,,', 1, 2]), 2)).toBe(true);
});

test("a tape is read whole from members of any size, empty ones included", () => {
  const plain = tapeOf({ id: "a", events: doubling(3) });
  const members = [...plain].flatMap((byte) => [Buffer.of(byte), Buffer.of()]).map(compressMember);
  expect([...open(Buffer.concat(members)).events()]).toEqual([...open(plain).events()]);
});
