import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { Matcher } from "../../src/engine/replay/matcher.ts";
import { modeFor } from "../../src/engine/replay/modes.ts";
import { Progress } from "../../src/engine/replay/progress.ts";
import { StandingResults } from "../../src/engine/replay/standing-results.ts";
import { UnsentWrites } from "../../src/engine/replay/unsent-writes.ts";
import { kindOfWords } from "../../src/engine/replay/volatile/id-shapes.ts";
import { Volatile } from "../../src/engine/replay/volatile/volatile.ts";
import { Run } from "../../src/engine/run.ts";
import { encodeValue } from "../../src/tape/values.ts";
import { FakeClock } from "./fake-clock.js";
import { load, REPLAY } from "./harness.js";

const [THEN, NOW] = ["2026-12-31T08:02:30.250Z", "2027-01-03T17:45:10.125Z"];
const [A, B, C] = ["V1StGXR8_Z5jdHi6B-myT", "i65XoAKvWoXcWCXb5NE_j", "vuw418ft6tLhRzi8BDQvg"];
const [ONE, OTHER] = ["01a2cb1f-366d-4260-9d3d-c6fe4e404bc4", "72f9df85-be32-43bd-b048-96b200851f0c"];

const CHECKPOINTS = ["1f1e7a52-8c3d-6a21-8000-5b1c9e0d7f3a", "1f1e7a52-8c3d-6a20-8000-5b1c9e0d7f3a"];
const TASKS = ["01a2cb1f-366d-5260-9d3d-c6fe4e404bc4", "72f9df85-be32-53bd-b048-96b200851f0c"];
const digests = (name, length) =>
  ["a", "b"].map((text) => createHash(name).update(text).digest("hex").slice(0, length));
const objectId = (time, rest) => Math.floor(Date.parse(time) / 1000).toString(16) + rest;

const insert = (...params) => ({
  kind: "db",
  name: "INSERT t",
  args: { driver: "pg", statement: "INSERT INTO t", params, access: "write" },
});
const post = (path, body) => ({
  kind: "http",
  method: "POST",
  url: `http://service.test/${path}`,
  headers: [],
  body: JSON.stringify(body),
});
const ask = (content) => post("v1/chat/completions", { model: "m", messages: [{ role: "user", content }] });

/** Matches `actual` against a tape of `recorded`. A recorded call's `result` is what it gave the program. */
function follow(recorded, actual, { request, source = "", header, entry = "request", reads = [] } = {}) {
  const steps = recorded.flatMap(({ result, args, body, ...start }, index) => [
    {
      type: "step.start",
      t: 0,
      n: index + 1,
      ...start,
      ...(args ? { args: encodeValue(args) } : { body: { text: body } }),
    },
    { type: "step.end", t: 2000, n: index + 1, outcome: "ok", result },
  ]);
  const input = request ? [{ type: "run.input", t: 0, kind: "request", value: request }] : [];
  const tape = load({
    header: { createdAt: THEN, process: { entry, script: null, timeZone: null, pid: 1 }, ...header },
    events: [...input, ...reads.map((read) => ({ type: "reads", t: 0, ...read })), ...steps],
  });
  const progress = new Progress(tape, modeFor(REPLAY, tape), []);
  const { scrubber } = new Run({ clock: new FakeClock(), env: {} });
  const volatile = new Volatile(
    progress,
    [],
    () => Date.parse(NOW),
    () => [source],
  );
  const matcher = new Matcher(
    progress,
    scrubber,
    [],
    volatile,
    new StandingResults(progress, scrubber, volatile, {}),
  );
  const matches = actual.every((call) => matcher.take(matcher.query(call), undefined));
  return { matches, allowed: [...progress.allowed.values()].map(({ message }) => message) };
}

const FORMS = [
  ["a parameter", (value) => value],
  ["JSON in a string", (value) => JSON.stringify({ value })],
  ["JSON in a Buffer", (value) => Buffer.from(JSON.stringify([{ value }]))],
  ["a key", (value) => ({ [value]: 1 })],
];

describe.each(FORMS)("as %s", (_name, form) => {
  const passes = (before, now) => follow([insert(form(before))], [insert(form(now))]).matches;

  test.each([
    [A, B],
    [`msg_${A}`, `msg_${B}`],
    [`run-${ONE}`, `run-${OTHER}`],
    CHECKPOINTS,
    ["1f20511f-1c5c-6640-ffff-5159e98a751d", "1f20511f-5417-6f80-ffff-787ba719642f"],
    ["cmj8x2k1p0003ab12q9w8e7r6", "cmj8x2k1p0000zz90q9w8e7r6"],
    [objectId(THEN, "9a2feaa0c55ad015"), objectId(NOW, "f99b453c1d304134")],
    [THEN, NOW],
    ["2026-12-31 08:02:31+00", "2027-01-03 17:45:10+00"],
    [Date.parse(THEN), Date.parse(NOW)],
  ])("%s may become %s", (before, now) => expect(passes(before, now)).toBe(true));

  test.each([
    [1999, 2999],
    ["4111222233", "5999888877"],
    ["awaiting_payment", "refund_requested"],
    ["getCustomerOrder", "setShippingLabel"],
    ["gpt-4o-2024-08-06", "gpt-4o-2025-11-20"],
    ["SKU-A1B2C3-0001", "SKU-A1B2C3-0002"],
    [`msg_${A}`, `run_${A}`],
    [`user_${A}`, `team_${B}`],
    [`${A} paid 10`, `${B} paid 11`],
    ["00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"],
    digests("sha256"),
    digests("sha256", 24),
    digests("sha256", 12),
    digests("md5"),
    TASKS,
    ['{"page":1,"by":"id"}', '{"skip":9,"to":"me"}'].map((text) => Buffer.from(text).toString("base64url")),
    [`${A}-draft`, `${B}-final`],
    [`chat_msg_${A}`, `chat_run_${B}`],
    [`try-1-${A}`, `try-2-${B}`],
    [Date.parse(THEN), Math.floor(Date.parse(NOW) / 1000)],
    ["2026-12-30T08:02:30.250Z", NOW],
    [THEN, "2027-01-04T17:45:10.125Z"],
    [THEN, "2026-12-31T08:02:31.250Z"],
  ])("%s may not become %s", (before, now) => expect(passes(before, now)).toBe(false));
});

test("what was let pass is listed", () => {
  expect(follow([insert(A, new Date(THEN))], [insert(B, new Date(NOW))]).allowed).toEqual([
    "an id that the program made up differs",
    "a time that the program read differs",
  ]);
});

test.each([
  ["keeps its partner", [[A], [A]], [[B], [B]], true],
  ["keeps its partner under a prefix", [[A], [`chat:x_${A}`]], [[B], [`chat:x_${B}`]], true],
  ["gets no second partner", [[A], [A]], [[B], [C]], false],
  ["gets no second partner in one call", [[A, A]], [[B, C]], false],
  ["is not shared", [[A], [C]], [[B], [B]], false],
  ["that was equal stays equal", [[A], [A]], [[A], [B]], false],
  ["that is equal elsewhere in the call stays equal", [[A, A]], [[A, B]], false],
  ["is not swapped", [[A, B]], [[B, A]], false],
])("an id %s", (_name, recorded, actual, expected) => {
  const calls = (lists) => lists.map((params) => insert(...params));
  expect(follow(calls(recorded), calls(actual)).matches).toBe(expected);
});

test.each([
  ["a row", (value) => ({ rows: [{ value }] })],
  [
    "the bytes of a row",
    (value) => ({ rows: [{ blob: `\\x${Buffer.from(`"${value}"`).toString("hex")}` }] }),
  ],
])("a value from %s is not made up", (_name, resultWith) => {
  const after = (given, before, now) =>
    follow([{ ...insert(), result: resultWith(given) }, insert(before)], [insert(), insert(now)]).matches;
  expect([after(C, A, B), after(A, A, B), after(B, A, B), after(THEN, THEN, NOW)]).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

test("an id that its own statement returns is made up", () => {
  const recorded = [{ ...insert(A), result: { rows: [{ id: A }] } }, insert(A, 1)];
  expect(follow(recorded, [insert(B), insert(A, 1)]).matches).toBe(true);
});

test.each([
  ["was in the request", { request: { url: `/chats/${ONE}` } }],
  ["is in the request", { request: { body: { text: `{"id":"${OTHER.toUpperCase()}"}` } } }],
  ["is written in the program", { source: `const TENANT = "${OTHER}";` }],
  ["is on a format 1 tape", { header: { version: 1 } }],
])("an id that %s is a difference", (_name, options) => {
  const calls = [ONE, OTHER].map((id) => [post("chats", { id })]);
  expect([follow(...calls).matches, follow(...calls, options).matches]).toEqual([true, false]);
});

test("a digest may differ only after a checkpoint's id has", () => {
  const after = (ids) =>
    follow(...[0, 1].map((side) => [insert(ids[side], TASKS[side]), insert(digests("md5")[side])])).matches;
  expect([after(CHECKPOINTS), after([A, B])]).toEqual([true, false]);
});

test("a whole process may differ only in ids that cannot be served", () => {
  const passes = (before, now, reads) =>
    follow([insert(before)], [insert(now)], { entry: "program", reads }).matches;
  expect([passes(A, B), passes(ONE, OTHER)]).toEqual([false, false]);
  expect(passes("cmj8x2k1p0003ab12q9w8e7r6", "cmj8x2k1p0000zz90q9w8e7r6")).toBe(true);
  expect(passes("tz4a98xxat96iws9zmbrgj3a", "pfh0haxfpzowht3oi213cqos")).toBe(true);
  expect(passes(ONE, OTHER, [{ site: "randomUUID @langchain/core:start (framework)", values: [ONE] }])).toBe(
    true,
  );
});

test("a served time stands only for another of its site, where reads may shift", () => {
  const [start, end] = [Date.parse(THEN), Date.parse(THEN) + 700];
  const passes = (entry, ...sites) => {
    const reads = [start, end].map((ms, index) => ({ site: `Date <main>:${sites[index]}`, values: [ms] }));
    return follow([insert(start)], [insert(end)], { entry, reads }).matches;
  };
  expect([passes("request", "f", "f"), passes("request", "f", "g"), passes("program", "f", "f")]).toEqual([
    true,
    false,
    false,
  ]);
});

test.each([
  ["INSERT INTO t VALUES ($1, $2)", "INSERT INTO t VALUES ($1, $2), ($3, $4)", true],
  ["INSERT INTO t VALUES ($1) RETURNING id", "INSERT INTO t VALUES ($1), ($2) RETURNING id", false],
  ["INSERT INTO t VALUES ($1, $2)", "INSERT INTO u VALUES ($1, $2)", false],
  [
    "INSERT INTO checkpoints (thread_id, checkpoint_ns, a)",
    "INSERT INTO checkpoint_writes (thread_id, checkpoint_ns, b)",
    true,
  ],
])("the answer of %s serves the unsent %s: %s", (recorded, actual, expected) => {
  const argsOf = (statement) => ({ driver: "pg", statement, access: "write" });
  const start = { type: "step.start", t: 0, n: 1, kind: "db", name: "INSERT", args: argsOf(recorded) };
  const tape = load({ events: [start, { type: "step.end", t: 1, n: 1, outcome: "ok" }] });
  const { scrubber } = new Run({ clock: new FakeClock(), env: {} });
  const writes = new UnsentWrites("none", new Progress(tape, modeFor(REPLAY, tape), []), scrubber, {});
  expect(writes.answerFor({ call: {} }, argsOf(actual)) !== undefined).toBe(expected);
});

test("a service's address may hold a made-up id, and nothing else new", () => {
  const matches = (path) => follow([post(`chats/${A}`, {})], [post(path, {})]).matches;
  expect([matches(`chats/${B}`), matches(`users/${B}`)]).toEqual([true, false]);
});

test("a model may be told only an id that is already paired", () => {
  expect(follow([insert(A), ask(`Chat ${A}`)], [insert(B), ask(`Chat ${B}`)]).matches).toBe(true);
  expect(follow([ask(`Chat ${A}`)], [ask(`Chat ${B}`)]).matches).toBe(false);
});

test.each([
  ["base64url", 21],
  ["base64url", 16],
])("random ids in %s of %i characters are alike", (encoding, length) => {
  const id = (seed) => createHash("sha256").update(String(seed)).digest(encoding).slice(0, length);
  const seeds = Array.from({ length: 2000 }, (_, seed) => seed);
  expect(seeds.filter((seed) => kindOfWords(id(seed), id(-seed - 1), () => false) !== "random")).toEqual([]);
});
