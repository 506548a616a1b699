import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createHeader } from "../../src/tape/writer.ts";
import { ROOT } from "../support/project.js";
import {
  createImporter,
  exportedText,
  fromLines,
  readFixture,
  shown,
  storedText,
  toLines,
} from "./support.js";

const MANY = 250;
const LONG = "word ".repeat(5000);
const socket = [
  {
    type: "step.start",
    n: 1,
    kind: "websocket",
    name: "wss://example.org/live",
    args: { protocols: ["v1"] },
  },
  { type: "step.response", n: 1, status: 101, headers: [] },
  { type: "step.send", n: 1, value: "=hello" },
  ...Array.from({ length: MANY }, (_, index) => ({ type: "step.receive", n: 1, value: `tick ${index}` })),
  { type: "step.receive", n: 1, value: LONG },
  { type: "step.receive", n: 1, value: { $retake: "bytes", class: "Buffer", base64: "//4A" } },
  { type: "step.send", n: 1, value: { code: 1000, reason: "done" }, end: true },
  { type: "step.end", n: 1, outcome: "ok", result: { code: 1000 } },
];
const later = [
  { type: "step.start", n: 2, kind: "queue", body: "job", protocol: 5 },
  { type: "step.start", n: 3, parent: 2, kind: "tool", name: "count", args: {} },
  { type: "step.iterator", n: 3, async: true },
  { type: "step.receive", n: 3, value: 1 },
  {
    type: "files",
    step: 3,
    changes: [
      {
        path: "a.txt",
        change: "added",
        after: { type: "file", mode: 0o644, hash: "0".repeat(64), text: "private" },
      },
    ],
  },
  { type: "step.end", n: 3, outcome: "ok", result: null },
  { type: "step.receive", n: 2, text: "out" },
  { type: "step.receive", n: 2, base64: "/wA=" },
  { type: "step.end", n: 2, outcome: "ok", result: { acked: true } },
  { type: "step.start", n: 4, kind: "queue", name: "never ends", args: null },
  { type: "step.send", n: 4, text: "in" },
];
const input = { type: "run.input", kind: "request", value: { path: "/chat" } };
const outside = { type: "files", changes: [{ path: "b.txt", change: "removed" }] };
const TAPE = toLines([
  createHeader({ id: "kinds", createdAt: "2026-03-01T10:00:00.000Z" }),
  ...[input, ...socket, ...later, outside].map((event, index) => ({ ...event, t: index })),
]);

async function imported(text) {
  const { project, importBytes } = createImporter();
  const [{ header }] = (await importBytes(text)).runs;
  return { project, id: header.id, events: fromLines(storedText(project, header.id)) };
}

async function exportedAs(format) {
  const { project, id } = await imported(TAPE);
  return exportedText(project, id, format);
}

describe.each(["atif", "otlp"])("through %s", (format) => {
  test("steps of any kind come back the same", async () => {
    const [before, after] = [await imported(TAPE), await imported(await exportedAs(format))];
    expect((await shown(after.project, after.id)).steps).toEqual(
      (await shown(before.project, before.id)).steps,
    );
  });

  test("every message comes back whole, however many or long", async () => {
    const { events } = await imported(await exportedAs(format));
    expect(events.filter(({ n }) => n === 1)).toMatchObject(socket);
  });

  test("events outside all steps come back", async () => {
    const { events } = await imported(await exportedAs(format));
    expect(events).toEqual(
      expect.arrayContaining([input, outside].map((event) => expect.objectContaining(event))),
    );
  });

  test("the contents of files are left out", async () => {
    expect(await exportedAs(format)).not.toContain("private");
  });
});

test("a tape with unknown kinds is exported byte for byte", async () => {
  expect(await exportedAs("tape")).toBe(TAPE);
});

test("csv has a socket's messages", async () => {
  const [, row] = (await exportedAs("csv")).split("\r\n");
  expect(row).toMatch(
    /^kinds,1,,websocket,wss:\/\/example.org\/live,ok,.*,101,.*"1 sent: =hello\n2 received: tick 0\n/,
  );
});

test("an HTML page holds steps of any kind", async () => {
  const { project, id } = await imported(TAPE);
  const page = await exportedText(project, id, "html");
  const steps = Array.from(
    page.matchAll(/id="step-\d+">(.*)<\/script>/g),
    ([, json]) => JSON.parse(json).step,
  );
  expect(steps).toEqual((await shown(project, id)).steps);
});

test("steps of other kinds are not part of the conversation", async () => {
  expect(JSON.parse(await exportedAs("messages"))).toEqual([]);
});

describe("format 1", () => {
  test("a tape stays in it through import and export", async () => {
    const text = readFileSync(join(ROOT, "test/fixtures/tapes/v1/recorded.retake"), "utf8");
    const { project, id } = await imported(text);
    const exported = await exportedText(project, id, "tape");
    const withoutMachines = (lines) => lines.replace(/"(?:host|pid)":[^,}]*/g, "");
    expect(fromLines(exported)[0].version).toBe(1);
    expect(withoutMachines(exported)).toBe(withoutMachines(text));
  });

  test("a run that was imported in it is unchanged by importing its source again", async () => {
    const source = readFixture("codex.jsonl");
    const [header, ...events] = (await imported(source)).events;
    const { importBytes } = createImporter();
    await importBytes(toLines([{ ...header, version: 1, rules: { match: 1, clock: 1 } }, ...events]));
    expect((await importBytes(source)).runs[0].change).toBe("unchanged");
  });
});
