import { describe, expect, test } from "vitest";
import { AT_DIVERGENCE, at, follow, LIVE_MODEL, load, REPLAY, record, replay } from "./harness.js";

const KEY = "a-secret-of-the-recording";
const DUMMY_KEY = "retake-dummy-API_KEY-value";

describe("a mismatch", () => {
  const program = (io) =>
    io.tool("a", { args: { n: 1 } }).then(() => io.request("b", { body: '{"x":1,"y":2}' }));
  const withBody = (body) => (io) => io.tool("a", { args: { n: 1 } }).then(() => io.request("b", { body }));

  test.each([
    [
      "shows the argument that changed",
      (io) => io.tool("a", { args: { n: 2 } }),
      { step: 1, diff: "n\n- 1\n+ 2" },
    ],
    ["shows the field that changed", withBody('{"x":1,"y":3}'), { step: 2, diff: "y\n- 2\n+ 3" }],
    ["shows the step that came instead", (io) => io.tool("z"), { step: 1, diff: "- tool a\n+ tool z" }],
    [
      "names an added call",
      (io) => program(io).then(() => io.tool("z")),
      { reason: "extra", diff: "+ tool z null" },
    ],
    ["names a call that was never made", async () => {}, { step: 1, reason: "missing" }],
  ])("%s", async (_claim, edited, mismatch) => {
    expect((await replay(await record(program), edited)).mismatch).toMatchObject(mismatch);
  });

  test.each([
    ["the order of fields", '{"y":2,"x":1}', {}],
    ["a field that is ignored", '{"x":1,"y":3}', { ignoreFields: ["y"] }],
  ])("is not made of %s", async (_what, body, options) => {
    expect(await replay(await record(program), withBody(body), options)).toMatchObject({
      value: "b:old",
      mismatch: undefined,
    });
  });

  test.each([
    ["a", "step 2 (tool b): the program never made this call"],
    ["abc", "step 3: the program asked for tool c, which the recording does not hold"],
    ["ac", "step 2: the recording has tool b, but the program asked for tool c"],
  ])("of the calls %s with ab is put in words", async (names, words) => {
    const calling = (tools) => async (io) => {
      for (const name of tools) await io.tool(name);
    };
    expect((await replay(await record(calling("ab")), calling(names))).mismatch.message).toBe(
      `Diverged at ${words}`,
    );
  });

  test("is found between integers that round to the same number", async () => {
    const recorded = await record(withBody('{"id":9007199254740992}'));
    expect((await replay(recorded, withBody('{"id":9007199254740993}'))).mismatch).toMatchObject({ step: 2 });
  });

  test("is reported after a timeout where the program stays alive without its call", async () => {
    const edited = (io) => {
      const cancel = io.clock.after(500_000, () => {});
      return io.request("b", { body: '{"x":1,"y":2}' }).finally(cancel);
    };
    expect(await replay(await record(program), edited)).toMatchObject({
      mismatch: { step: 1, reason: "missing" },
      elapsed: 5000,
    });
  });

  test("advises resume for a step that a killed recording never finished", async () => {
    expect((await replay(await record(program, { killAt: 15 }), program)).mismatch).toMatchObject({
      step: 2,
      reason: "unfinished",
      advice: { type: "resume" },
    });
  });

  test("is not made of a step that the recording left open too", async () => {
    const race = (io) =>
      Promise.race([io.tool("slow", { body: () => new Promise(() => {}) }), io.tool("fast")]);
    expect(await replay(await record(race), race)).toMatchObject({ value: "fast:old", mismatch: undefined });
  });
});

describe("a fork does not send", () => {
  const send = (key) => (io) => io.request("a", { headers: [["authorization", `Bearer ${key}`]] });

  const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

  test.each([
    ["in UTF-16", utf16(DUMMY_KEY)],
    ["in big-endian UTF-16", utf16(DUMMY_KEY).swap16()],
    ["in UTF-16 without a byte-order mark", utf16(DUMMY_KEY).subarray(2)],
    ["in the base64 of UTF-16", utf16(`key ${DUMMY_KEY}`).toString("base64")],
    ["in upper-case hex", Buffer.from(DUMMY_KEY).toString("hex").toUpperCase()],
    ["among other bytes", Buffer.from(`\xff${DUMMY_KEY}`, "latin1")],
    ["or a placeholder, in UTF-16", utf16("<redacted:api-key>")],
  ])("a dummy key %s", async (_how, sent) => {
    const inBody = (body) => (io) => io.request("a", { body });
    const inArguments = (value) => (io) => io.tool("a", { args: [value] });
    for (const program of [inBody, inArguments]) {
      const fork = await follow(await record(program("hello")), at(1), program(sent));
      expect(fork).toMatchObject({ live: [], mismatch: { reason: "placeholder" } });
    }
  });

  test("a dummy key", async () => {
    const fork = await follow(await record(send(KEY), { env: { API_KEY: KEY } }), at(1), send(DUMMY_KEY));
    const mismatch = { reason: "placeholder", advice: { type: "set variable", name: "API_KEY" } };
    expect(fork).toMatchObject({ live: [], mismatch });
  });

  test("the rest of a dummy key that an upload has cut in two", async () => {
    const program = (text) => (io) => {
      const upload = io.upload("u");
      for (const piece of [text.slice(0, 9), text.slice(9)]) upload.write(piece);
      upload.end();
      return upload.reply;
    };
    const fork = await follow(await record(program("some plain text")), at(1), program(DUMMY_KEY));
    expect(fork.mismatch).toMatchObject({ reason: "placeholder" });
  });

  test("a result that was redacted for good", async () => {
    const token = `ghp_${"a1B2c3".repeat(6)}`;
    const program = async (io) => io.request("b", { body: await io.tool("a", { body: async () => token }) });
    const mismatch = { step: 2, reason: "placeholder", advice: { type: "fork earlier" } };
    expect(await follow(await record(program), at(2), program)).toMatchObject({ live: [], mismatch });
  });

  test.each([
    ["text", DUMMY_KEY],
    ["binary", new TextEncoder().encode(DUMMY_KEY)],
    ["UTF-16", utf16(DUMMY_KEY)],
  ])("a dummy key in a %s message", async (_what, message) => {
    const program = (value) => async (io) => (await io.socket("s")).ask(value);
    const fork = await follow(await record(program("hello")), at(1), program(message));
    expect(fork).toMatchObject({ live: ["connect s"], mismatch: { reason: "placeholder" } });
  });
});

describe("once a run has stopped", () => {
  test("a program that swallows the error reaches nothing", async () => {
    const edited = async (io) => {
      await io.tool("x").catch(() => {});
      await Promise.allSettled([io.tool("b"), io.request("c"), io.socket("s")]);
      return io.attempt("process", "git");
    };
    const recorded = await record((io) => io.tool("a").then(() => io.tool("b")));
    expect(await follow(recorded, at(2), edited)).toMatchObject({ live: [], value: false });
  });

  test("calls that waited to go live with the refused one stay unsent", async () => {
    const recorded = await record((io) => Promise.all([io.tool("a"), io.request("b"), io.tool("c")]));
    const edited = (io) =>
      Promise.all([io.request("b", { headers: [["x-key", DUMMY_KEY]] }), io.tool("c"), io.tool("a")]);
    expect(await follow(recorded, at(2), edited)).toMatchObject({
      live: [],
      mismatch: { reason: "placeholder" },
    });
  });

  test("a model call whose body was still coming stays unsent", async () => {
    const edited = (io) => {
      io.upload("m", { path: "/v1/chat/completions" }).write("{");
      return io.tool("x");
    };
    expect((await follow(await record((io) => io.tool("a")), LIVE_MODEL, edited)).live).toEqual([]);
  });

  test("a fork at divergence does not go live after all", async () => {
    const recorded = await record((io) => io.tool("a").then(() => io.request("b")));
    const edited = async (io) => {
      await Promise.allSettled([io.request("b", { headers: [["x-key", DUMMY_KEY]] }), io.tool("x")]);
      return io.attempt("optional");
    };
    expect(await follow(recorded, AT_DIVERGENCE, edited)).toMatchObject({ live: [], value: false });
  });
});

describe("something that cannot be recorded", () => {
  const between = (what) => async (io) => {
    await io.tool("a");
    const wasAllowed = io.attempt(what, "git");
    await io.tool("b").catch(() => {});
    return wasAllowed;
  };

  test.each([
    ["stops a replay", "process", REPLAY, {}, false, "uncaptured"],
    ["stops a fork before its cut", "socket", at(2), {}, false, "uncaptured"],
    ["happens in a fork that is live", "process", at(1), {}, true],
    ["happens where tools may run", "process", REPLAY, { runTools: true }, true],
    ["is dropped without stopping a replay if it is optional", "optional", REPLAY, {}, false],
    ["happens in a fork that is live if it is optional", "optional", at(1), {}, true],
  ])("%s", async (_claim, what, mode, options, isAllowed, reason) => {
    const { value, mismatch } = await follow(await record(between(what)), mode, between(what), options);
    expect([value, mismatch?.reason]).toEqual([isAllowed, reason]);
  });

  test("happens inside a tool that runs again", async () => {
    const program = (io) =>
      io.tool("a", { replay: "run", body: async (inner) => inner.attempt("process", "git") });
    expect(await replay(await record(program), program)).toMatchObject({ value: true, mismatch: undefined });
  });

  test("is noted on the tape once", async () => {
    const { events } = await record(async (io) => [
      io.attempt("process", "git"),
      io.attempt("process", "git"),
    ]);
    expect(events.filter(({ type }) => type === "uncaptured")).toMatchObject([{ target: "git" }]);
  });
});

describe("a tape is refused", () => {
  test.each([
    ["for a kind of step that is unknown", { kind: "teleport" }, {}, /steps of the kind "teleport"/],
    ["for later rules of matching", {}, { rules: { match: 99, clock: 1 } }, /version 99 of the match rules/],
    ["for later rules of the clock", {}, { rules: { match: 1, clock: 99 } }, /version 99 of the clock rules/],
  ])("%s", async (_why, fields, header, message) => {
    const [start, ...rest] = (await record((io) => io.tool("a"))).events;
    expect(() => load({ header, events: [{ ...start, ...fields }, ...rest] })).toThrow(
      expect.objectContaining({ code: "newer_format", message: expect.stringMatching(message) }),
    );
  });
});

test("a boundary that uses an unknown kind is told where to add it", async () => {
  const { error } = await record(async (io) => io.tool("a", { kind: "teleport" }));
  expect(error.message).toBe('The step kind "teleport" has no entry in step-kinds.ts');
});
