import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { decide } from "../../../src/sdk/decisions/decide.ts";
import { DecisionLog } from "../../../src/sdk/decisions/log.ts";
import { parseExact, toExact, writeExact } from "../../../src/sdk/events/exact-json.ts";
import { goldenPath, goldenRows } from "../../support/golden.js";
import { hasShared } from "../../support/shared.js";

const LINE = '{"id":"d","timestamp":"1","options":["a"],"chosen":"a","rationale":"r","meta":null}\n';
let dir;
let file;

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "retake-decisions-"));
  file = join(dir, "log.jsonl");
});
afterEach(() => {
  vi.useRealTimers();
  rmSync(dir, { recursive: true });
});

async function saved(log) {
  await log.toJsonl(file);
  return readFileSync(file, "utf8");
}

function load(content) {
  writeFileSync(file, content);
  return DecisionLog.fromJsonl(file);
}

test("keeps decisions in order, with outcomes set later", () => {
  const log = new DecisionLog();
  expect([log.isEmpty(), log.last()]).toEqual([true, undefined]);
  const first = log.add(["a", "b"], "a", "first", { turn: 1 });
  log.add(["a", "b"], "A", "second");
  expect([log.setOutcome(first, "x"), log.setOutcome(first, "y"), log.setOutcome("nope", "z")]).toEqual([
    true,
    true,
    false,
  ]);
  expect(log.findById(first)).toMatchObject({ outcome: "y", meta: { turn: 1 }, choseListedOption: true });
  expect(log.last()).toMatchObject({ outcome: null, meta: null, choseListedOption: false });
  expect([log.length, log.decisions.map((decision) => decision.rationale)]).toEqual([2, ["first", "second"]]);
});

test("ids are unique and sort by time, even when the clock stops or goes back", () => {
  const make = () => Array.from({ length: 500 }, () => decide({ options: [], chosen: "a" }));
  const early = make();
  vi.useFakeTimers({ now: 0 });
  const ids = [...early, ...make()].map((decision) => decision.id);
  expect(ids).toEqual([...new Set(ids)].sort());
  expect(ids[0]).toMatch(/^dec_[0-9a-f]{24}$/);
  expect(BigInt(`0x${ids[0].slice(4, 20)}`)).toBe(BigInt(early[0].timestamp));
});

test("writes what the Rust reader takes: sorted keys, whole integers, no half surrogates", async () => {
  const log = new DecisionLog();
  const meta = { z: 2n ** 64n - 1n, 9: 1e21, 10: new Date(0), gone: undefined };
  log.setOutcome(log.add(["\ud83d"], "a", "r", meta), "");
  meta.z = "changed afterwards";
  expect((await saved(log)).replace(/^.*?"options"/, "")).toBe(
    ':["\ufffd"],"chosen":"a","rationale":"r","outcome":"",' +
      '"meta":{"10":"1970-01-01T00:00:00.000Z","9":1e21,"z":18446744073709551615}}\n',
  );
});

test("refuses what it could not write", () => {
  const meta = {};
  meta.self = meta;
  expect(() => decide({ options: ["a"], chosen: "a", meta })).toThrow("circular");
  expect(() => decide({ options: [1], chosen: "a" })).toThrow("must be strings");
  expect(() => decide({ options: [], chosen: "a" }).setOutcome({})).toThrow("must be a string");
});

test("a byte-order mark is fine", async () => {
  expect(await saved(await load(`\ufeff${LINE}`))).toBe(LINE);
});

test("a bad line fails the load, naming file and line", async () => {
  await expect(load(`${LINE}\n{"id":"d"}\n${LINE}`)).rejects.toThrow(`${file}:3: \`timestamp\` is missing`);
  await expect(load(Buffer.concat([Buffer.from(LINE), Buffer.of(0xff)]))).rejects.toThrow(
    ":2: the text is not UTF-8",
  );
  await expect(DecisionLog.fromJsonl(join(dir, "none"))).rejects.toThrow("cannot read");
});

test("saving replaces the file whole and keeps its mode, and the last save stands", async () => {
  const log = await load(LINE);
  chmodSync(file, 0o600);
  const before = statSync(file);
  const earlier = log.toJsonl(file);
  log.add([], "b", "later");
  await Promise.all([earlier, log.toJsonl(file)]);
  expect((await DecisionLog.fromJsonl(file)).length).toBe(2);
  expect(statSync(file).mode).toBe(before.mode);
  expect(readdirSync(dir)).toEqual(["log.jsonl"]);
});

test("a save that fails leaves nothing behind", async () => {
  mkdirSync(file);
  await expect(new DecisionLog().toJsonl(file)).rejects.toThrow("cannot save");
  expect(readdirSync(dir)).toEqual(["log.jsonl"]);
});

test("exact JSON agrees with the built-in on every value", () => {
  const property = fc.property(fc.jsonValue(), (value) => {
    const text = JSON.stringify(value);
    const written = writeExact(parseExact(text));
    expect(JSON.parse(written)).toEqual(JSON.parse(text));
    expect(writeExact(toExact(value))).toBe(written);
    expect(writeExact(parseExact(written))).toBe(written);
  });
  fc.assert(property, { seed: 4, numRuns: 500 });
});

test("floats are spelled as Rust spells them", () => {
  const floats = "[1e15,1e16,0.00001,0.0000015,1.50,-0]";
  expect(writeExact(parseExact(floats))).toBe("[1000000000000000.0,1e16,0.00001,1.5e-6,1.5,-0.0]");
});

describe.skipIf(!hasShared)("against the Rust crate", () => {
  test.each(["decisions.jsonl", "decisions-live.jsonl"])("%s round-trips unchanged", async (name) => {
    expect(await saved(await DecisionLog.fromJsonl(goldenPath(name)))).toBe(
      readFileSync(goldenPath(name), "utf8"),
    );
  });

  const onPurpose = ["record as array", "byte order mark"];
  const cases = goldenRows("reader-cases.jsonl").filter(
    ({ format, name }) => format === "decisions" && !onPurpose.includes(name),
  );
  test.each(cases)("$name", async ({ input, accepted, rewritten }) => {
    if (accepted) expect(await saved(await load(input))).toBe(rewritten);
    else await expect(load(input)).rejects.toThrow(/log\.jsonl:\d+: /);
  });
});
