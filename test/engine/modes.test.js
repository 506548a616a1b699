import { describe, expect, test } from "vitest";
import {
  AT_DIVERGENCE,
  at,
  follow,
  LIVE_MODEL,
  REPLAY,
  RESUME,
  record,
  replay,
  startsOf,
} from "./harness.js";

/** Makes each call in turn. A name that starts with `m` is a model call, with `r` a request, and else a tool. */
const calls = (names) => async (io) => {
  const results = [];
  for (const name of names.split(" ")) {
    const [bare, status] = name.endsWith("!") ? [name.slice(0, -1), 500] : [name, 200];
    const method = { m: "model", r: "request" }[name[0]] ?? "tool";
    results.push(await io[method](bare, method === "tool" ? {} : { status }).catch(({ message }) => message));
  }
  return results.join(" ");
};

const modelOnly = (mode) => ({ ...mode, live: "model" });
const stop = (step, reason) => ({ step, reason });

describe("after a recording of m1 a m2 b", () => {
  test.each([
    ["replay serves every step", REPLAY, "m1 a m2 b", ""],
    ["replay stops at a changed call", REPLAY, "m1 x m2 b", "", stop(2, "changed")],
    ["replay stops at an added call", REPLAY, "m1 a m2 b x", "", stop(5, "extra")],
    ["replay reports a call that was left out", REPLAY, "m1 a m2", "", stop(4, "missing")],
    ["replay reports calls that changed places", REPLAY, "a m1 m2 b", "", stop(1, "missing")],
    ["a fork at the first step runs all of them", at(1), "m1 a m2 b", "m1 a m2 b"],
    ["a fork runs the steps from its cut on", at(3), "m1 a m2 b", "m2 b"],
    ["a fork may do anything from its cut on", at(3), "m1 a x y", "x y"],
    ["a fork runs a call again that it was served before its cut", at(3), "m1 a m2 a", "m2 a"],
    ["a fork stops at a change before its cut", at(3), "m1 x m2 b", "", stop(2, "changed")],
    ["a fork reports that it never reached its cut", at(3), "m1 a", "", stop(3, "missing")],
    ["a fork does not skip ahead to its cut", at(3), "m1 m2", "", stop(2, "missing")],
    ["a fork at divergence serves an unchanged program", AT_DIVERGENCE, "m1 a m2 b", ""],
    ["a fork at divergence serves nothing after a change", AT_DIVERGENCE, "m1 x m2 b", "x m2 b"],
    ["a fork at divergence runs an added call", AT_DIVERGENCE, "m1 a m2 b x", "x"],
    ["a fork at divergence goes live where a call was left out", AT_DIVERGENCE, "m1 m2 b", "m2 b"],
    ["a fork at divergence may end early", AT_DIVERGENCE, "m1 a", ""],
    ["a model-only fork serves the tools after its cut", modelOnly(at(3)), "m1 a m2 b", "m2"],
    ["a model-only fork may begin at a tool", modelOnly(at(2)), "m1 a m2 b", "m2"],
    ["a model-only fork serves any recorded call again", modelOnly(at(3)), "m1 a m9 a b a b m1", "m9 m1"],
    ["a model-only fork stops at a change before its cut", modelOnly(at(3)), "m1 x", "", stop(2, "changed")],
    [
      "a model-only fork refuses a tool that the tape lacks",
      modelOnly(at(3)),
      "m1 a m2 x",
      "m2",
      stop(4, "uncaptured"),
    ],
    ["a model-only fork refuses another request", modelOnly(at(3)), "m1 a m2 r", "m2", stop(4, "uncaptured")],
    ["a model-only fork goes live at a divergence", modelOnly(AT_DIVERGENCE), "m1 a m9 b a m2", "m9 m2"],
    [
      "a model-only fork refuses a new tool as its divergence",
      modelOnly(AT_DIVERGENCE),
      "m1 x",
      "",
      stop(2, "uncaptured"),
    ],
    ["resume runs what follows the tape", RESUME, "m1 a m2 b x", "x"],
    ["resume stops at a change", RESUME, "m1 x m2 b", "", stop(2, "changed")],
    ["resume reports a program that ends before its tape", RESUME, "m1 a", "", stop(3, "missing")],
    ["a live model is called while tools are served", LIVE_MODEL, "m1 a m2 b", "m1 m2"],
    ["a live model may get another prompt", LIVE_MODEL, "m9 a", "m9"],
    ["a live model may use tools in another order", LIVE_MODEL, "m1 b a", "m1"],
    ["a live model may use a tool more often", LIVE_MODEL, "m1 a a a", "m1"],
    [
      "a live model is stopped at a tool that the tape lacks",
      LIVE_MODEL,
      "m1 x m2",
      "m1",
      stop(1, "changed"),
    ],
  ])("%s", async (_claim, mode, names, live, mismatch) => {
    const outcome = await follow(await record(calls("m1 a m2 b")), mode, calls(names));
    expect(outcome.live.join(" ")).toBe(live);
    if (mismatch) return expect(outcome.mismatch).toMatchObject(mismatch);
    expect(outcome.mismatch).toBeUndefined();
    const ages = outcome.value.split(" ").map((result) => result.split(":"));
    expect(ages.map(([name]) => name).join(" ")).toBe(names);
    expect(ages.flatMap(([name, age]) => (age === "new" ? name : [])).join(" ")).toBe(live);
  });
});

test.each([1, 2, 3, 4, 5, 6])(
  "a fork of an agent loop at step %i reuses just the steps before it",
  async (n) => {
    const program = async (io) => {
      await io.model("m1", { calls: ["a", "b"] });
      await Promise.all([io.tool("a"), io.tool("b")]);
      await calls("m2 c m3")(io);
    };
    const fork = await follow(await record(program), at(n), program);
    expect(fork).toMatchObject({ live: ["m1", "a", "b", "m2", "c", "m3"].slice(n - 1), cutAt: n });
    expect(startsOf(fork).map(({ reused }) => reused === true)).toEqual(
      [1, 2, 3, 4, 5, 6].map((step) => step < n),
    );
  },
);

test("a model-only fork refuses a connection after its cut", async () => {
  const program = (io) => io.model("m1").then(() => io.attempt("socket", "db:5432"));
  const fork = await follow(await record(calls("m1")), modelOnly(at(1)), program);
  expect(fork).toMatchObject({ live: ["m1"], mismatch: { reason: "uncaptured" } });
});

test("a model-only fork replays by itself", async () => {
  const program = calls("m1 a m9 b a");
  const fork = await follow(await record(calls("m1 a m2 b")), modelOnly(at(3)), program);
  const value = "m1:old a:old m9:new b:old a:old";
  expect(await replay(fork, program)).toMatchObject({ value, live: [], mismatch: undefined });
});

describe("a tape that is not whole", () => {
  const gap = { type: "gap", t: 0, reason: "The disk was full" };
  test.each([
    ["with no end", (events) => events.slice(0, -1), "a"],
    ["with only a header", () => [], undefined],
    ["with a gap", (events) => [gap, ...events], "a"],
  ])("%s is never identical", async (_how, damage, names) => {
    const events = damage((await record(calls("a"))).events);
    const program = names ? calls(names) : async () => {};
    expect((await replay({ events }, program)).mismatch?.reason).toBe("unfinished");
  });

  test.each([RESUME, AT_DIVERGENCE])("can be continued by $type", async (mode) => {
    const events = (await record(calls("a"))).events.slice(0, -1);
    expect(await follow({ events }, mode, calls("a b"))).toMatchObject({ live: ["b"], mismatch: undefined });
  });
});

test.each([
  ["azureml-model-deployment", "a", "b", "changed"],
  ["x-model", undefined, "b", "changed"],
  ["x-portkey-provider", "a", "b", "changed"],
  ["x-portkey-provider", undefined, "b", undefined],
  ["x-deployment-id", "a", "b", undefined],
  ["x-device-model", "a", "b", undefined],
])("the header %s, from %s to %s, gives the verdict %s", async (name, before, now, reason) => {
  const program = (value) => (io) => io.request("r", { headers: value ? [[name, value]] : [] });
  expect((await replay(await record(program(before)), program(now))).mismatch?.reason).toBe(reason);
});

describe("a fork's tape", () => {
  test.each([
    ["at a step", at(3), "a b c", 3],
    ["at a changed call", AT_DIVERGENCE, "a x c", 2],
    ["at a call that was left out", AT_DIVERGENCE, "a c", 2],
    ["past the end where nothing differed", AT_DIVERGENCE, "a b c", 4],
  ])("marks its cut %s", async (_where, mode, names, cutAt) => {
    const fork = await follow(await record(calls("a b c")), mode, calls(names));
    expect(fork.cutAt).toBe(cutAt);
    expect(startsOf(fork).filter(({ reused }) => reused)).toHaveLength(cutAt - 1);
  });

  test("replays by itself", async () => {
    const program = calls("m1 a r1 b");
    const fork = await follow(await record(program), at(3), program);
    const value = "m1:old a:old r1:new b:new";
    expect(await replay(fork, program)).toMatchObject({ value, live: [], mismatch: undefined });
  });

  test("is not made where the fork stops before its cut", async () => {
    expect((await follow(await record(calls("a b c")), at(3), calls("a x"))).events).toEqual([]);
  });
});

describe("resume", () => {
  test.each([
    ["runs the tool that was cut off", "m1 a b", { killAt: 15 }, "a b"],
    ["sends the request that was cut off", "a m1 b", { killAt: 15 }, "m1 b"],
    ["sends the failed request that the run ended on", "a r1!", {}, "r1"],
    ["sends a failed model call that only a tool followed", "m1! a", {}, "m1"],
    ["serves a failed request that a tool followed", "r1! a", {}, ""],
    ["serves a failed model call that another followed", "m1! m2", {}, ""],
  ])("%s", async (_claim, names, options, live) => {
    const resumed = await follow(await record(calls(names), options), RESUME, calls(names.replace("!", "")));
    expect(resumed.mismatch).toBeUndefined();
    expect(resumed.live.join(" ")).toBe(live);
  });
});

describe("a fork's answer", () => {
  test.each([
    ["replaces a tool's result", { step: 2, result: "mine" }, "m1:old mine r1:new", "r1"],
    ["fails a tool", { step: 2, fail: "broken" }, "m1:old broken r1:new", "r1"],
    ["replaces a model's reply", { step: 1, result: "mine" }, "mine a:new r1:new", "a r1"],
    ["replaces a response", { step: 3, result: [1] }, "m1:old a:old [1]", ""],
    [
      "fails a model call with a status that is not retried",
      { step: 1, fail: "broken" },
      /^400 .*broken/,
      "a r1",
    ],
  ])("%s", async (_claim, answer, value, live) => {
    const program = calls("m1 a r1");
    const fork = await follow(await record(program), at(answer.step), program, { answer });
    expect(fork.value).toMatch(value);
    expect(fork.live.join(" ")).toBe(live);
  });

  const answer = { step: 1, result: "mine" };

  test("goes to its tool although the arguments have changed", async () => {
    const recorded = await record((io) => io.tool("a", { args: 1 }));
    const fork = await follow(recorded, at(1), (io) => io.tool("a", { args: 2 }), { answer });
    expect(fork).toMatchObject({ value: "mine", live: [] });
  });

  test("is given once", async () => {
    const fork = await follow(await record(calls("a")), at(1), calls("a a"), { answer });
    expect(fork.value).toBe("mine a:new");
  });

  test("is reported if no call took it", async () => {
    const fork = await follow(await record(calls("a")), at(1), calls("x"), { answer });
    expect(fork.mismatch).toMatchObject(stop(1, "missing"));
  });

  test("reaches a synchronous tool without a promise", async () => {
    const program = async (io) => `${io.syncTool("a")}!`;
    expect((await follow(await record(program), at(1), program, { answer })).value).toBe("mine!");
  });
});

test("a fork's patch changes only its live model calls", async () => {
  const program = calls("m1 m2 r1");
  const fork = await follow(await record(program), at(2), program, { patches: { model: "other" } });
  expect(fork.live).toEqual(["m2 to other", "r1"]);
});

describe("a tool with steps inside it", () => {
  const program = async (io) => `${await io.tool("outer", { body: calls("a m1 b") })} ${await io.tool("c")}`;

  test.each([
    ["is skipped whole on replay", REPLAY, ""],
    ["is skipped whole by a fork after it", at(5), "c"],
    ["runs whole in a fork at it", at(1), "outer a m1 b c"],
    ["is entered by a fork inside it", at(3), "outer m1 b c"],
    ["is skipped whole under a live model", LIVE_MODEL, ""],
  ])("%s", async (_claim, mode, live) => {
    const outcome = await follow(await record(program), mode, program);
    expect(outcome.mismatch).toBeUndefined();
    expect(outcome.live.join(" ")).toBe(live);
  });

  test("is entered by resume where it was cut off", async () => {
    const resumed = await follow(await record(program, { killAt: 25 }), RESUME, program);
    expect(resumed).toMatchObject({ live: ["outer", "b", "c"], value: "a:old m1:old b:new c:new" });
  });

  test("can be entered by a fork of a fork that skipped it", async () => {
    const fork = await follow(await record(program), at(5), program);
    expect((await follow(fork, at(4), program)).value).toBe("a:old m1:old b:new c:new");
  });

  test("stops a fork inside it at a change before the cut", async () => {
    const edited = (io) => io.tool("outer", { body: calls("x m1 b") });
    const fork = await follow(await record(program), at(4), edited);
    expect(fork).toMatchObject({ live: ["outer"], mismatch: stop(2, "changed") });
  });
});

describe('a tool with { replay: "run" }', () => {
  const program = (io) => io.tool("outer", { replay: "run", body: calls("a") });

  test("runs on replay while its inner steps are served", async () => {
    expect(await replay(await record(program), program)).toMatchObject({ live: ["outer"], value: "a:old" });
  });

  test("does not run where a fork had answered it", async () => {
    const fork = await follow(await record(program), at(1), program, { answer: { step: 1, result: "mine" } });
    expect(await replay(fork, program)).toMatchObject({ live: [], value: "mine" });
  });
});
