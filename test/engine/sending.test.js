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

/** Writes each piece a millisecond after the last, and returns the reply. */
const uploading =
  (pieces, { ends = true, ...options } = {}) =>
  async (io) => {
    const upload = io.upload("u", options);
    for (const piece of pieces) await io.delay(1).then(() => upload.write(piece));
    if (ends) upload.end();
    return upload.reply;
  };

const identical = (value) => ({ value, live: [], mismatch: undefined });
const differs = (reason) => ({ live: [], mismatch: { step: 1, reason } });

describe("a short upload", () => {
  const program = uploading(['{"a":1,', '"b":2}']);

  test("goes out piece by piece while it is recorded", async () => {
    expect((await record(program)).live).toEqual(["open u", 'write {"a":1,', 'write "b":2}']);
  });

  test("is stored whole", async () => {
    expect(startsOf(await record(program))).toMatchObject([{ body: { text: '{"a":1,"b":2}' } }]);
  });

  test.each([
    ["matches by meaning", uploading(['{"b":2', ',"a":1', "}"]), identical("u:old")],
    [
      "matches a request that is made whole",
      (io) => io.request("u", { body: '{"a":1,"b":2}' }),
      identical("u:old"),
    ],
    [
      "is whole once it has its declared length",
      uploading(['{"a":1,"b":2}'], { ends: false, headers: [["content-length", "13"]] }),
      identical("u:old"),
    ],
    ["differs with its content", uploading(['{"a":1,', '"b":3}']), differs("changed")],
    ["is missing where its body never ends", uploading(['{"a":1,'], { ends: false }), differs("missing")],
  ])("%s", async (_claim, edited, expected) => {
    expect(await replay(await record(program), edited)).toMatchObject(expected);
  });

  test("goes out whole at a fork's cut", async () => {
    const fork = await follow(await record(program), at(1), program);
    expect(fork).toMatchObject({ live: ['u {"a":1,"b":2}'], value: "u:new" });
  });
});

describe("a long upload", () => {
  const half = Buffer.alloc(2.1 * 1024 * 1024, "some words ");
  const recording = record(uploading([half, half, "tail "]));

  test("is stored as a stream", async () => {
    expect(startsOf(await recording)).toMatchObject([{ streamed: true }]);
  });

  test.each([
    ["matches however it is cut", [Buffer.concat([half, half]), "ta", "il "], identical("u:old")],
    ["differs in its last bytes", [half, half, "toil "], differs("changed")],
  ])("%s", async (_claim, pieces, expected) => {
    expect(await replay(await recording, uploading(pieces))).toMatchObject(expected);
  });
});

describe("an upload that the server answered before its end", () => {
  const early = (pieces, options) => uploading(pieces, { answerAfter: 5, ends: false, ...options });

  test.each([
    ["is answered early again", early(["one ", "two "]), identical("u:old")],
    [
      "may go on past what was recorded",
      early(["one ", "two ", "three "], { ends: true }),
      identical("u:old"),
    ],
    ["differs with what was sent before the answer", early(["one ", "too "]), differs("changed")],
    ["differs where it ends sooner", early(["one "], { ends: true }), differs("changed")],
    ["is not answered until as much has been sent", early(["one "]), differs("missing")],
  ])("%s", async (_claim, edited, expected) => {
    expect(await replay(await record(early(["one ", "two "])), edited)).toMatchObject(expected);
  });

  test("matches a body that now ends at once", async () => {
    const atOnce = (io) => {
      const upload = io.upload("u");
      upload.write("one two ");
      upload.end();
      return upload.reply;
    };
    expect(await replay(await record(early(["one ", "two "])), atOnce)).toMatchObject(identical("u:old"));
  });
});

describe("a connection that carried x, then y after a tool", () => {
  /** `a` and `b` are tools, `.` closes the connection, and any other word is a message. */
  const talking = (words) => async (io) => {
    const socket = await io.socket("s");
    const results = [];
    for (const word of words.split(" ")) {
      if (word === ".") await socket.close();
      else results.push(await (/^[ab]$/.test(word) ? io.tool(word) : socket.ask(word)));
    }
    return results.join(" ");
  };

  test.each([
    ["is served on replay", REPLAY, "x a y .", identical("x:old a:old y:old")],
    ["is served under a live model", LIVE_MODEL, "a x y .", identical("a:old x:old y:old")],
    ["stops a replay at a changed message", REPLAY, "x a z .", differs("changed")],
    ["stops a replay at an added message", REPLAY, "x a y z .", differs("changed")],
    ["stops a replay that closes it early", REPLAY, "x a .", differs("changed")],
    ["stops a replay that leaves a message out", REPLAY, "x a", differs("missing")],
    ["stops a fork at a changed message before the cut", at(2), "z a y .", differs("changed")],
    [
      "is live from the start in a fork at it",
      at(1),
      "x a y .",
      { live: ["connect s", "x", "a", "y", "close"] },
    ],
    ["opens again at a fork's cut", at(2), "x a y .", { live: ["a", "connect s", "y", "close"] }],
    ["gives live answers after a fork's cut", at(2), "x a z .", { value: "x:old a:new z:new" }],
    [
      "opens again at the message that diverges",
      AT_DIVERGENCE,
      "x a z .",
      { live: ["connect s", "z", "close"] },
    ],
    ["opens again at the tool that diverges", AT_DIVERGENCE, "x b y .", { value: "x:old b:new y:new" }],
    ["stays served where nothing diverges", AT_DIVERGENCE, "x a y .", identical("x:old a:old y:old")],
  ])("%s", async (_claim, mode, words, expected) => {
    expect(await follow(await record(talking("x a y .")), mode, talking(words))).toMatchObject(expected);
  });

  test("opens again on resume", async () => {
    const program = talking("x a y .");
    const resumed = await follow(await record(program, { killAt: 25 }), RESUME, program);
    expect(resumed).toMatchObject({ value: "x:old a:new y:new", live: ["a", "connect s", "y", "close"] });
  });

  test("replays from the tape of a fork that opened it again", async () => {
    const fork = await follow(await record(talking("x a y .")), at(2), talking("x a z ."));
    expect(await replay(fork, talking("x a z ."))).toMatchObject(identical("x:old a:new z:new"));
  });
});

describe("a message", () => {
  const asking = (message) => async (io) => {
    const socket = await io.socket("s", { answer: () => "ok" });
    return socket.ask(message).finally(socket.close);
  };

  test("matches by meaning", async () => {
    expect(await replay(await record(asking('{"a":1,"b":2}')), asking('{"b":2,"a":1}'))).toMatchObject(
      identical("ok"),
    );
  });

  test("that a skipped tool sent is not waited for", async () => {
    const program = async (io) => {
      const socket = await io.socket("s");
      await io.tool("a", { body: (inner) => socket.ask("x", inner) });
      return socket.ask("y").finally(socket.close);
    };
    expect(await replay(await record(program), program)).toMatchObject(identical("y:old"));
  });
});
