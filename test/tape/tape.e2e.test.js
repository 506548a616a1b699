import { randomBytes } from "node:crypto";
import { appendFileSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { http } from "../../src/engine/kinds/http.ts";
import { Recorder } from "../../src/engine/recorder.ts";
import { TapeSink } from "../../src/engine/tape-sink.ts";
import { systemClock } from "../../src/node/system-clock.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { sealTape } from "../../src/tape/seal.ts";
import { Tape } from "../../src/tape/tape.ts";
import { createHeader, TapeWriter } from "../../src/tape/writer.ts";
import { createProject } from "../support/project.js";
import { prose } from "./prose.js";

/** Writes a plain tape of requests whose bodies `bodyOf` gives. */
function writeTape(count, bodyOf) {
  const path = createProject().path("run.retake");
  const open = () =>
    TapeWriter.create(path, createHeader({ id: "run", createdAt: new Date().toISOString() }));
  const scrubber = new Scrubber({ onBlob: (hash, data) => recorder.blob(hash, data) });
  const recorder = new Recorder(new TapeSink({ open, closed() {} }, systemClock), scrubber);
  recorder.sink.open();
  for (let n = 1; n <= count; n++) {
    const call = { kind: "http", method: "POST", url: "http://model/", headers: [], body: bodyOf(n) };
    recorder.start({ n, call, kind: http }, false);
  }
  recorder.close({ type: "run.end", status: "completed" });
  return path;
}

function read(path, use) {
  const tape = Tape.open(path);
  try {
    return use(tape);
  } finally {
    tape.close();
  }
}

const types = (path) => read(path, (tape) => [...tape.events()].map(({ type }) => type));

test("2,000 turns of 1 KB take a few MB, and any turn can be rebuilt from either form", () => {
  const all = Array.from({ length: 2000 }, (_, turn) => `"${prose(turn, 997)}",`).join("");
  const bodyOf = (n) => `{"messages":[${all.slice(0, n * 1000 - 1)}]}`;
  const path = writeTape(2000, bodyOf);
  const plain = readFileSync(path);
  expect(plain.length).toBeLessThan(3_000_000);

  for (const finish of [() => {}, sealTape]) {
    finish(path);
    read(path, (tape) => {
      for (const n of [2000, 1, 1234, 1235]) expect(tape.requestText(n) === bodyOf(n)).toBe(true);
    });
  }
  expect(gunzipSync(readFileSync(path)).equals(plain)).toBe(true);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("an image is stored once, whichever requests hold it", () => {
  const images = [0, 1].map(
    () => `data:image/png;base64,iVBORw0KGgo${randomBytes(150_000).toString("base64")}`,
  );
  const bodyOf = (n) => JSON.stringify({ about: prose(n, 200), images: n % 3 ? [images[n % 2]] : images });
  const path = writeTape(12, bodyOf);
  expect(statSync(path).size).toBeLessThan(2.1 * images[0].length);
  read(path, (tape) => {
    for (let n = 1; n <= 12; n++) expect(tape.expand(tape.requestText(n)) === bodyOf(n)).toBe(true);
  });
});

test("a chain of deltas restarts, so that no step needs much of the tape", () => {
  const path = writeTape(60, (n) => [n, n + 1, n + 2].map((seed) => prose(seed, 50_000)).join(""));
  const whole = read(path, (tape) => [...tape.events()].filter(({ body }) => body?.text));
  expect(whole.length).toBeGreaterThanOrEqual(3);
  expect(whole.length).toBeLessThanOrEqual(5);
});

test("a torn last line costs only that line", () => {
  const path = writeTape(2, String);
  appendFileSync(path, '{"type":"step.st');
  expect(types(path)).toEqual(["step.start", "step.start", "run.end"]);
  sealTape(path);
  expect(types(path)).toEqual(["step.start", "step.start", "run.end"]);
});

test("a tape reads the same after an editor, git or gzip has been at it", () => {
  const path = writeTape(2, String);
  const edited = `\uFEFF${readFileSync(path, "utf8").replaceAll("\n", "\r\n\r\n")}{"type":"from-the-future","t":1}`;
  for (const bytes of [edited, gzipSync(edited)]) {
    writeFileSync(path, bytes);
    expect(types(path)).toEqual(["step.start", "step.start", "run.end"]);
  }
});

test.each([
  ["a line that is not JSON", (lines) => lines.with(2, "{oops"), /run\.retake:3: .*not valid JSON/],
  [
    "a missing field",
    (lines) => lines.with(1, '{"type":"step.end","t":1}'),
    /run\.retake:2: "n" of this step\.end/,
  ],
  ["a lost header", (lines) => lines.slice(1), /run\.retake:1: this is not a Retake tape/],
  [
    "a newer format",
    (lines) => lines.with(0, lines[0].replace(/"version":\d+/, '"version":9')),
    /format version 9/,
  ],
  [
    "a required unknown event",
    (lines) => lines.with(1, '{"type":"new","required":true}'),
    /event type "new"/,
  ],
])("%s is reported with its place", (_fault, damage, message) => {
  const path = writeTape(2, String);
  writeFileSync(path, damage(readFileSync(path, "utf8").split("\n")).join("\n"));
  expect(() => types(path)).toThrow(message);
});

test("damage inside the compressed data, or in a delta, is a clear error", () => {
  const path = writeTape(2, (n) => `${prose(1, 500)}${n}`);
  writeFileSync(`${path}.bad`, readFileSync(path, "utf8").replace("[0,500]", "[0,900]"));
  expect(() => read(`${path}.bad`, (tape) => tape.requestText(2))).toThrow(/:3: its delta copies more/);

  sealTape(path);
  writeFileSync(path, readFileSync(path).fill(7, 60, 80));
  expect(() => types(path)).toThrow(/cannot decompress/);
});
