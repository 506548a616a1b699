import { afterEach, describe, expect, test, vi } from "vitest";
import { modeFor } from "../../src/engine/replay/modes.ts";
import { Progress } from "../../src/engine/replay/progress.ts";
import { Volatile } from "../../src/engine/replay/volatile/volatile.ts";
import { load, REPLAY } from "./harness.js";

const [THURSDAY, SUNDAY] = ["2026-12-31T08:02:30Z", "2027-01-03T17:45:10Z"];
const [ONE, OTHER] = ["01a2cb1f-366d-7260-9d3d-c6fe4e404bc4", "72f9df85-be32-43bd-b048-96b200851f0c"];

afterEach(() => vi.unstubAllEnvs());

/** The rules for a tape of one model call and one minute, by default of a program that is not Node. */
function rules({
  recordedAt = THURSDAY,
  now = SUNDAY,
  zone = "UTC",
  entry = "proxy",
  profile = {},
  path = "chat/completions",
  reply = "",
} = {}) {
  vi.stubEnv("TZ", zone);
  const process = { entry, script: "agent", node: "22", timeZone: zone, host: "h", pid: 1 };
  const url = `http://service.test/v1/${path}`;
  const tape = load({
    header: { createdAt: recordedAt, process },
    events: [
      { type: "step.start", t: 60_000, n: 1, kind: "http", method: "POST", url },
      { type: "step.receive", t: 60_000, n: 1, text: reply },
    ],
  });
  const progress = new Progress(tape, modeFor(REPLAY, tape), []);
  const volatile = new Volatile(progress, [profile], () => Date.parse(now));
  return {
    volatile,
    allowed: () => [...progress.allowed.values()].map(({ message }) => message),
    matches: (recorded, actual) => volatile.compareRequests(tape.steps.get(1), recorded, actual).isEqual,
    printsTheSame: (recorded, actual) => new Set(volatile.comparableStdout(recorded, actual)).size === 1,
  };
}

const said = (role, content, more) => ({ model: "m", messages: [{ role, content, ...more }] });
const task = (text) => said("user", text);
const system = (text) => said("system", text);
const output = (text) => said("tool", text, { tool_call_id: "call_1" });

describe("today's date", () => {
  test.each([
    ["2026-12-31", "2027-01-03"],
    ["2026/12/31", "2027/1/3"],
    ["20261231", "20270103"],
    ["12/31/2026", "1/3/2027"],
    ["31.12.26", "03.01.27"],
    ["2026年12月31日", "2027年1月3日"],
    ["Thursday, December 31, 2026", "Sunday, January 3, 2027"],
    ["Thursday the 31st of December 2026", "Sunday the 3rd of January 2027"],
    ["Thu Dec 31 2026", "Sun Jan 03 2027"],
    ["Thu Dec 31 08:02:35 UTC 2026", "Sun Jan  3 17:45:10 UTC 2027"],
    ["Thu, 31 Dec 2026 08:03:01 +0000", "Sun,  3 Jan 2027 17:45:09 +0000"],
    ["December 2026", "January 2027"],
    ["2026-12-31T08:02:31.123Z", "2027-01-03T17:45:10.000Z"],
    ["2026-12-31 08:00", "2027-01-03 17:00"],
    ["8:02 AM", "5:45 PM"],
    ["1798704150196", "1798998310000"],
    ["2026-12-31, due 2026-12-31 or 2027-01-03", "2027-01-03, due 2026-12-31 or 2027-01-03"],
  ])("as %s stands for the recorded one", (recorded, actual) => {
    const { matches, printsTheSame } = rules();
    expect(matches(task(`It is ${recorded}.`), task(`It is ${actual}.`))).toBe(true);
    expect(printsTheSame(recorded, actual)).toBe(true);
  });

  test.each([
    ["2026-12-30", "2027-01-02"],
    ["2026-12-31", "2027-01-04"],
    ["2026-12-30", "2027-01-03"],
    ["2027-01-03", "2026-12-31"],
    ["2026-12-31", "3 January 2027"],
    ["Thursday", "Monday"],
    ["2026-12-31 14:00", "2027-01-03 15:00"],
    ["at 08:00", "at 17:00"],
    ["31 items", "3 items"],
  ])("does not make %s equal to %s", (recorded, actual) => {
    expect(rules().matches(task(recorded), task(actual))).toBe(false);
  });

  test("stands for either day of a recording that crossed midnight", () => {
    const { matches } = rules({ recordedAt: "2026-12-30T23:59:30Z" });
    expect(matches(task("2026-12-30 2026-12-31"), task("2027-01-03 2027-01-03"))).toBe(true);
  });

  test("is the local date or that of UTC, but the same in both runs", () => {
    const { matches } = rules({ zone: "Pacific/Honolulu", now: "2027-01-03T08:00:00Z" });
    expect(matches(task("2026-12-30 and 2026-12-31"), task("2027-01-02 and 2027-01-03"))).toBe(true);
    expect(matches(task("2026-12-30"), task("2027-01-03"))).toBe(false);
  });

  test("is a difference for a Node program, whose clock is served", () => {
    const { matches, printsTheSame } = rules({ entry: "program" });
    expect(matches(task("2026-12-31"), task("2027-01-03"))).toBe(false);
    expect(printsTheSame("2026-12-31", "2027-01-03")).toBe(false);
  });
});

describe("a tool's output", () => {
  test.each([
    ["3 passed in 0.52s", "3 passed in 980ms"],
    ["real\t0m0.003s", "real\t1m0.100s"],
    ["Wall time: 0.0000 seconds", "Wall time: 1.2 seconds"],
    ['{"exit_code":0,"duration_seconds":0.1}', '{"exit_code":0,"duration_seconds":12}'],
    ["Process Group PGID: 48211", "Process Group PGID: 17"],
    ["wrote /tmp/tmp.Zx81KqWm0p/out.txt", "wrote /tmp/tmp.aQ7bLLs9Ye/out.txt"],
    ["/tmp/go-build2837461923/a", "/tmp/go-build94810237/a"],
    [`job ${ONE}`, `job ${OTHER}`],
  ])("may have %s in another form, but a task may not", (recorded, actual) => {
    const { volatile, matches } = rules();
    expect(volatile.isSameOutput(1, recorded, actual)).toBe(true);
    expect(matches(output(recorded), output(actual))).toBe(true);
    expect(matches(task(recorded), task(actual))).toBe(false);
  });

  test.each([
    ["3 passed in 0.52s", "2 passed in 0.52s"],
    ["Process exited with code 0", "Process exited with code 1"],
    ["/tmp/alpha/a.txt", "/tmp/gamma/a.txt"],
    ["/tmp/run-1001", "/tmp/run-1002"],
    ["Arrives in 5 minutes", "Arrives in 50 minutes"],
    ["Retry in 2s", "Retry in 90s"],
    ["Music of the 1980s", "Music of the 1990s"],
    ["Failed to process 3 files", "Failed to process 4 files"],
    ["It took 2 attempts", "It took 3 attempts"],
    [{ cents: 5 }, { cents: 6 }],
  ])("differs between %j and %j, and nothing is listed", (recorded, actual) => {
    const { volatile, allowed } = rules();
    expect(volatile.isSameOutput(1, recorded, actual)).toBe(false);
    expect(allowed()).toEqual([]);
  });

  test("has each kind of difference listed once", () => {
    const { volatile, allowed } = rules();
    volatile.isSameOutput(1, { pid: 900, log: "took 1s" }, { pid: 7, log: "took 2s" });
    volatile.isSameOutput(2, "took 3s", "took 4s");
    expect(allowed()).toEqual(["a process id differs", "a duration differs"]);
  });
});

describe("what an agent makes up", () => {
  const history = (call, other, answered) => ({
    messages: [
      { role: "assistant", tool_calls: [{ id: call }, { id: other }].map((id) => ({ ...id, function: {} })) },
      { role: "tool", tool_call_id: answered, content: "ok" },
    ],
  });
  const called = (id) => said("assistant", [{ type: "tool_use", id: "a", name: "refund", input: { id } }]);

  test.each([
    ["a cache key", { prompt_cache_key: ONE }, { prompt_cache_key: OTHER }],
    ["metadata", { metadata: { session: ONE }, user: "a" }, { metadata: { session: OTHER }, user: "b" }],
    ["an item's id", { input: [{ id: ONE, role: "user" }] }, { input: [{ id: OTHER, role: "user" }] }],
    ["the ids of calls", history("a", "b", "a"), history("c", "d", "c")],
    ["a session in the system prompt", system(`Session ID: ${ONE}`), system(`Session ID: ${OTHER}`)],
    ["a scratch folder there", { system: "Use /tmp/agent-x7Kp2Q" }, { system: "Use /tmp/agent-9fLw0a" }],
  ])("is no difference in %s, except for a Node program", (_, recorded, actual) => {
    const requests = [recorded, actual].map((fields) => ({ messages: [], ...fields }));
    expect(rules().matches(...requests)).toBe(true);
    expect(rules({ entry: "program" }).matches(...requests)).toBe(false);
  });

  test.each([
    ["messages", (user) => ({ user, text: "Hi" })],
    ["orders", (id) => ({ input: { id, action: "refund" } })],
  ])("is compared in a request to /%s that is for no model", (path, body) => {
    expect(rules({ path }).matches(body("a"), body("b"))).toBe(false);
  });

  test("is not a UUID that the tape gave it", () => {
    expect(rules({ reply: `${ONE} ${OTHER}` }).printsTheSame(ONE, OTHER)).toBe(false);
    expect(rules({ reply: ONE }).printsTheSame(ONE, OTHER)).toBe(true);
  });

  test.each([
    ["another model", { model: "a", user: "a" }, { model: "b", user: "b" }],
    ["a result that answers another call", history("a", "b", "a"), history("c", "d", "d")],
    ["an id among a call's arguments", called(ONE), called(OTHER)],
    ["a stored prompt", { prompt: { id: ONE, version: "1" } }, { prompt: { id: OTHER, version: "1" } }],
    ["a reference to a stored item", { input: [{ id: ONE }] }, { input: [{ id: OTHER }] }],
    ["a session in the task", task(`Close session ${ONE}`), task(`Close session ${OTHER}`)],
    ["another id in the system prompt", system(`Tenant ${ONE}`), system(`Tenant ${OTHER}`)],
    ["a time limit in the system prompt", system("Answer in 5s"), system("Answer in 9s")],
  ])("does not hide %s", (_, recorded, actual) => {
    expect(rules().matches({ messages: [], ...recorded }, { messages: [], ...actual })).toBe(false);
  });
});

describe("a profile", () => {
  const profile = {
    ignoreFields: ["trace"],
    ignoreStdoutFields: ["item.log"],
    ignorePatterns: { branch: "^On branch .*" },
  };
  const blocks = (...texts) => task(texts.map((text) => ({ type: "text", text })));

  test("leaves its fields and patterns out of a request, and nothing else", () => {
    const { matches } = rules({ entry: "program", profile });
    const recorded = { ...blocks("On branch a", "Go"), trace: 1 };
    expect(matches(recorded, blocks("On branch b", "Go"))).toBe(true);
    expect(matches(recorded, blocks("Go"))).toBe(true);
    expect(matches(recorded, blocks("On branch b", "Stop"))).toBe(false);
  });

  test("leaves its fields out of the JSON lines of stdout, and lists those that differed", () => {
    const { printsTheSame, allowed } = rules({ entry: "program", profile });
    const printed = (log, text) => `start\n${JSON.stringify({ item: { log, text } })}\n`;
    expect(printsTheSame(printed("a", "done"), printed("b", "done"))).toBe(true);
    expect(printsTheSame(printed("a", "done"), printed("a", "failed"))).toBe(false);
    expect(allowed()).toEqual(["the ignored field item.log differs in stdout"]);
  });
});
