import { describe, expect, test } from "vitest";
import { readContext } from "../../src/analysis/context.ts";
import { diffTapes } from "../../src/analysis/diff/diff.ts";
import { readOutline, summarize } from "../../src/analysis/outline.ts";
import { scanSteps } from "../../src/analysis/scanner.ts";
import { stepHolds } from "../../src/analysis/search.ts";
import { readRaw, readStep } from "../../src/analysis/step-detail.ts";
import { everyKind, openSocket, upload } from "./every-kind.js";
import { CHAT, opening, tapeOf } from "./tapes.js";

/** Also checks that a scan and a look-up give the same view of each step. */
function stepsOf(write) {
  const tape = tapeOf(write);
  const views = Array.from(scanSteps(tape), ({ view }) => view);
  expect(views.map(({ n }) => readStep(tape, n))).toEqual(views);
  return views;
}

/** `write` is called once for each run, with whether it is B. */
function changedFields(write) {
  const [a, b] = [false, true].map((isB) => ({ tape: tapeOf((run) => write(run, isB)) }));
  return diffTapes(a, b).differences.map(
    ({ kind, changes }) => `${kind}: ${changes.map(({ field }) => field)}`,
  );
}

describe("a kind that the table does not list", () => {
  test("is shown as a call", () => {
    const args = { sql: "select city from trips" };
    expect(stepsOf(everyKind)[0]).toMatchObject({
      kind: "query",
      name: "select",
      args,
      result: [{ city: "Bergen" }],
    });
  });

  test("may be named like a property of every object", () => {
    const tape = tapeOf((run) =>
      run.end(run.start({ kind: "constructor", name: "x", args: 1 }), { result: 2 }),
    );
    expect(readOutline(tape).rows).toMatchObject([
      { kind: "constructor", label: "x", input: "1", output: "2" },
    ]);
  });

  test("is not counted as a tool call", () => {
    expect(summarize(tapeOf(everyKind))).toMatchObject({ stepCount: 4, totals: { toolCalls: 1 } });
  });

  test("is compared by its result", () => {
    expect(changedFields((run, isB) => everyKind(run, { city: isB ? "Oslo" : "Bergen" }))).toEqual([
      "query: result",
    ]);
  });
});

describe("a WebSocket", () => {
  test("lists its messages in order, each with its direction and time", () => {
    const [{ traffic }] = stepsOf((run) => {
      const socket = openSocket(run);
      socket.send("hé");
      socket.receive(Buffer.from([0xff]));
      socket.close();
    });
    expect(traffic).toEqual({
      sent: 1,
      received: 1,
      omitted: 0,
      messages: [
        { number: 1, direction: "sent", atMs: 3, bytes: 3, text: "hé" },
        { number: 2, direction: "received", atMs: 4, bytes: 1, base64: "/w==" },
        { number: 3, direction: "sent", atMs: 5, bytes: 28, value: { code: 1000, reason: "bye" }, end: true },
      ],
    });
  });

  test("keeps only the first and last of many messages", () => {
    const { traffic } = stepsOf(everyKind)[1];
    expect(traffic).toMatchObject({ sent: 1, received: 301, omitted: 103 });
    expect(traffic.messages.slice(99, 101).map(({ number }) => number)).toEqual([100, 204]);
  });

  test("keeps only the start of a long message", () => {
    const [{ traffic }] = stepsOf((run) => openSocket(run).send("a b ".repeat(25_000)));
    expect(traffic.messages).toMatchObject([{ text: "a b ".repeat(5000), bytes: 100_000, truncated: true }]);
  });

  test("is found by a message that its view leaves out", () => {
    const tape = tapeOf(everyKind);
    expect([...scanSteps(tape)].map((step) => stepHolds(tape, step, "hailstorm"))).toEqual([
      false,
      true,
      false,
      false,
    ]);
  });

  test.each([
    ["ok", "left open by a program that exited", (run) => openSocket(run)],
    ["open", "cut off by a kill", (run) => openSocket(run) && "killed"],
    ["error", "refused", (run) => run.end(openSocket(run, { status: 401 }).n)],
  ])("is %s when %s", (status, _, write) => {
    expect(stepsOf(write)).toMatchObject([{ status }]);
  });

  test("does not differ by its host, or by how the two directions interleave", () => {
    const fields = changedFields((run, isB) => {
      const socket = openSocket(run, { url: `ws://127.0.0.1:${isB ? 4101 : 4100}/live` });
      const events = [() => socket.send("a"), () => socket.receive("b")];
      for (const event of isB ? events : events.reverse()) event();
    });
    expect(fields).toEqual([]);
  });

  test("differs by a message past those that are compared by value", () => {
    const fields = changedFields((run, isB) => {
      const socket = openSocket(run);
      socket.receive("a b ".repeat(260_000));
      socket.receive(`${isB}`);
    });
    expect(fields).toEqual(["websocket: messages received"]);
  });
});

describe("a streamed request", () => {
  const long = (end) => ["a", "é ".repeat(200_000), "é ".repeat(200_000), end];

  test("is shown with its body and trailers, without the encoded response", () => {
    expect(readRaw(tapeOf(everyKind), 3)).toEqual({
      request: expect.objectContaining({ body: { text: "first half, second half" } }),
      original: null,
      response: {
        status: 200,
        headers: [["Content-Type", "application/json"]],
        body: { text: "stored" },
        chunks: 1,
        trailers: [["grpc-status", "0"]],
      },
    });
  });

  test("has its size in its view", () => {
    expect(stepsOf(everyKind)[2]).toMatchObject({ status: "ok", requestBytes: 23, responseBytes: 6 });
  });

  test("is cut between characters when it is long", () => {
    const { body } = readRaw(
      tapeOf((run) => upload(run, ["ab", ...long("")])),
      1,
    ).request;
    expect([Buffer.byteLength(body.text), body.omittedBytes]).toEqual([999_999, 200_004]);
  });

  test("differs by its last byte", () => {
    expect(changedFields((run, isB) => upload(run, long(isB ? "1" : "2")))).toEqual(["http: body"]);
  });

  test("does not differ by how it was split", () => {
    expect(changedFields((run, isB) => upload(run, isB ? [long("").join("")] : long("")))).toEqual([]);
  });

  test("is decoded if it is a model call", () => {
    const body = JSON.stringify({ model: "gpt-4o", messages: opening() });
    const reply = JSON.stringify({ choices: [{ message: { role: "assistant", content: "Found." } }] });
    const write = (run) => upload(run, [body.slice(0, 20), body.slice(20)], { url: CHAT, reply });
    expect(stepsOf(write)).toMatchObject([{ kind: "model", model: "gpt-4o", text: "Found." }]);
    expect(readContext(tapeOf(write), 1).messages).toHaveLength(2);
  });
});

describe("files", () => {
  test("a step lists the net change to each path", () => {
    const [{ files }] = stepsOf((run) => {
      const step = run.start({ kind: "tool", name: "edit", args: {} });
      const changed = (changes) =>
        run.event({
          type: "files",
          step,
          changes: Object.entries(changes).map(([path, change]) => ({ path, change })),
        });
      changed({ kept: "added", temporary: "added", replaced: "removed" });
      changed({ kept: "changed", temporary: "removed", replaced: "added" });
      run.end(step);
    });
    expect(files).toEqual([
      { path: "kept", change: "added" },
      { path: "replaced", change: "changed" },
    ]);
  });

  test("a change outside all steps is a note", () => {
    expect(readOutline(tapeOf(everyKind)).notes).toMatchObject([
      { type: "files", files: [{ path: "log.txt" }] },
    ]);
  });
});

test("runs that leave different content in one file differ", () => {
  const fields = changedFields((run, isB) => {
    const after = { type: "file", mode: 0o644, hash: (isB ? "b" : "a").repeat(64) };
    const step = run.start({ kind: "tool", name: "edit", args: {} });
    run.event({ type: "files", step, changes: [{ path: "a.txt", change: "added", after }] });
    run.end(step);
    run.event({ type: "files.output", files: [{ path: "report.md", existed: false, after }] });
  });
  expect(fields).toEqual(["tool: files", "ending: files"]);
});

test("runs with different input differ", () => {
  const fields = changedFields((run, isB) => run.event({ type: "run.input", kind: "request", value: isB }));
  expect(fields).toEqual(["input: value"]);
});

test.each([
  ["codex", ["/opt/codex/bin/codex", "exec"], "exec"],
  ["codex", ["/opt/my codex/codex", "exec"], "exec"],
  ["git status", "git status --short", "--short"],
  ["ls", "TOOLS=1 ls -l", "TOOLS=1 ls -l"],
  ["sh", "cd fresh; sh run", "cd fresh; sh run"],
])("the row of the command %s, given as %j, goes on with %j", (name, command, input) => {
  const tape = tapeOf((run) => run.end(run.start({ kind: "process", name, args: { command } })));
  expect(readOutline(tape).rows).toMatchObject([{ label: name, input }]);
});
