import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import {
  createImporter,
  FIXTURE_NAMES,
  fromLines,
  readFixture,
  recordsOf,
  shown,
  storedFiles,
  storedText,
} from "./support.js";

const utf16 = (text) => Buffer.from(text, "utf16le");

/** A zstd frame with a window of 128 KiB and one stored block, since Node 20 cannot compress one. */
function zstdOf(text) {
  const header = Buffer.from("28b52ffd0038000000", "hex");
  header.writeUIntLE((Buffer.byteLength(text) << 3) | 1, 6, 3);
  return Buffer.concat([header, Buffer.from(text)]);
}

const SAVED_AS = {
  "with a byte-order mark": (text) => `\ufeff${text}`,
  "with CRLF": (text) => text.replaceAll("\n", "\r\n"),
  "as UTF-16LE": (text) => utf16(`\ufeff${text}`),
  "as UTF-16BE": (text) => utf16(`\ufeff${text}`).swap16(),
  "with blank lines": (text) => `\n \n${text.replaceAll("\n", "\n\n")}`,
  "with no final newline": (text) => text.trimEnd(),
  "pretty-printed": (_, records) => records.map((record) => JSON.stringify(record, null, "\t")).join("\n"),
  "with zstd": (text) => zstdOf(text),
  "as gzipped UTF-16": (text) => gzipSync(utf16(`\ufeff${text}`)),
};

describe("a file as people save it gives the same runs", () => {
  test.each(Object.entries(SAVED_AS))("%s", async (_, save) => {
    const { project, importBytes, warnings } = createImporter();
    for (const name of FIXTURE_NAMES) {
      const { runs } = await importBytes(readFixture(name));
      const unchanged = runs.map(({ header }) => ({ header, change: "unchanged" }));
      expect((await importBytes(save(readFixture(name), recordsOf(name)))).runs, name).toEqual(unchanged);

      const tape = storedText(project, runs[0].header.id);
      expect((await importBytes(save(tape, fromLines(tape)))).runs[0].change, name).toBe("unchanged");
    }
    expect(warnings).toEqual([]);
  });
});

test.each([
  ["counts saved as text are read", /(_tokens":)(\d+)/g, '$1"$2"'],
  ["Python's NaN is read as null", '"info":null', '"info":NaN'],
])("%s", async (_, pattern, replacement) => {
  const { importBytes } = createImporter();
  const log = readFixture("codex.jsonl");
  const retyped = log.replace(pattern, replacement);
  expect(retyped).not.toBe(log);
  await importBytes(log);
  expect((await importBytes(retyped)).runs[0].change).toBe("unchanged");
});

describe("anything else is refused with its line and cause", () => {
  const user = '{"role":"user","content":"hi"}';
  test.each([
    ["an empty file", "", "input:1: the file is empty"],
    ["prose", "Dear diary", 'it starts with "Dear diary", not with JSON'],
    ["other JSON", '{"name":"app"}', "input:1: this is not a format"],
    ["a trailing comma", `[\n${user},\n]`, "input:3: not valid JSON: expected a value, found `]`"],
    ["a cut-off document", `[\n${user},\n{"role"`, "input:3: the JSON is cut off"],
    ["a line cut inside a string", `${user}\n{"role":"us\n${user}\n`, "input:2: not valid JSON"],
    ["a line cut between fields", `${user}\n{"role":"user",\n${user}\n`, "input:2: not valid JSON"],
    ["a line that is no object", `${user}\n\n42\n`, "input:3: expected a message"],
    [
      "Latin-1",
      Buffer.from(`${user}\n{"role":"user","content":"café"}\n`, "latin1"),
      "input:2: the text is not valid UTF-8",
    ],
    ["UTF-16LE with no mark", utf16(`[${user}]`), "UTF-16 without a byte-order mark"],
    ["UTF-16BE with no mark", utf16(user).swap16(), "UTF-16 without a byte-order mark"],
    ["a mark in the middle", `\ufeff${user}\n\ufeff${user}\n`, /input:2: .* found a byte-order mark/],
    ["two layers of gzip", gzipSync(gzipSync(user)), "input: it is gzipped twice"],
    ["a bad escape", '{"role":"\\q"}', "expected an escape such as"],
    ["a short escape", '{"role":"\\u12"}', "expected four hex digits"],
    ["cut-off gzip", gzipSync(readFixture("codex.jsonl")).subarray(0, 200), "the gzip data is damaged"],
    ["cut-off zstd", zstdOf(user).subarray(0, 20), "the zstd data is damaged"],
    ["a zip archive", Buffer.from("PK\x03\x04"), "it is a zip archive"],
    ["text under an unknown name", '{"role":"user","body":"hi"}', 'a message has no "content", only "body"'],
    ["a log with no message", '{"type":"session_meta","payload":{"id":"1"}}', "it holds no run"],
    ["a later ATIF with a bare version", '{"schema_version":"2.0","agent":{},"steps":[]}', "reads ATIF-v1.x"],
    [
      "a time in another form",
      '{"source":"user","observation":"null","timestamp":"01/02/2026"}',
      "not in ISO 8601",
    ],
    [
      "an OpenCode role",
      readFixture("opencode.json").replace('"assistant"', '"Assistant"'),
      "must be user or assistant",
    ],
    [
      "a Gemini CLI type",
      readFixture("gemini-cli.jsonl").replace('"gemini"', '"Gemini"'),
      'must be "gemini"',
    ],
    ["a later ATIF", '{"schema_version":"ATIF-v2.0","steps":[]}', "Retake reads ATIF-v1.x"],
    ["deep nesting", "[".repeat(1_000_000), "nested more than 400 deep"],
  ])("%s", async (_, data, message) => {
    const { project, importBytes } = createImporter();
    await expect(importBytes(data)).rejects.toThrow(message);
    expect(storedFiles(project)).toEqual([]);
  });

  test("a gzip bomb is refused long before its end", async () => {
    const member = gzipSync(Buffer.alloc(16 * 1024 ** 2, " "), { level: 1 });
    let unpacked = 0;
    const onProgress = (_, bytes) => {
      unpacked = bytes;
    };
    const bomb = Buffer.concat(Array(200).fill(member));
    await expect(createImporter().importBytes(bomb, { onProgress })).rejects.toThrow("larger than 128 MiB");
    expect(unpacked).toBeLessThan(200e6);
  });

  test("input past the caller's size limit is refused", async () => {
    const data = gzipSync(`${user}\n`.repeat(100_000));
    await expect(createImporter().importBytes(data, { maxBytes: 2 ** 20 })).rejects.toThrow(
      "more than 1 MiB",
    );
  });
});

test("arguments that are nested too deeply to parse are kept as text", async () => {
  const { project, importBytes } = createImporter();
  const args = "[".repeat(50_000) + "]".repeat(50_000);
  await importBytes(JSON.stringify([{ role: "assistant", tool_calls: [{ name: "f", arguments: args }] }]));
  expect((await shown(project, "last")).steps[1].args).toBe(args);
});

test.each([
  ["codex.jsonl", /"input_tokens":\d+/g],
  ["pi.jsonl", /"input":\d+/g],
  ["opencode.json", /"input": \d+/g],
  ["openhands-sdk.jsonl", /"prompt_tokens": ?\d+/g],
])("an input count that %s leaves out is unknown", async (name, count) => {
  const { project, importBytes } = createImporter();
  await importBytes(readFixture(name).replace(count, '"gone":0'));
  expect((await shown(project, "last")).totals.inputTokens).toBeNull();
});

test("an OpenHands call that no event shows is counted", async () => {
  const { project, importBytes } = createImporter();
  const log = JSON.parse(readFixture("openhands-sdk.jsonl"));
  for (const response_id of ["r2", "summary"])
    log.metrics.token_usages.push({ response_id, prompt_tokens: 100, completion_tokens: 1 });
  await importBytes(JSON.stringify(log));
  expect((await shown(project, "last")).totals).toMatchObject({ modelCalls: 3, inputTokens: 230 });
});

test("NaN in a log of exact numbers is named as the cause", async () => {
  const line = '{"timestamp_ms":NaN,"event":{}}\n';
  await expect(createImporter().importBytes(line)).rejects.toThrow("input:1: a number is NaN or Infinity");
});

test("a tape with Python's NaN opens after its import", async () => {
  const { project, importBytes, readBack } = createImporter();
  const { tape } = await readBack((await importBytes(readFixture("pi.jsonl"))).runs[0].header.id);
  await importBytes(tape.replace('{"path":"hours.txt"}', '{"path":NaN}'));
  expect((await shown(project, "last")).steps[0].toolCalls[0].args).toEqual({ path: null });
});

test.each(['"1.2"', '"v1.2"', "1.2"])("ATIF with the bare version %s is read", async (version) => {
  const bare = readFixture("atif/trajectory.summary.json").replace(/"ATIF-v[\d.]+"/, version);
  expect(bare).not.toContain("ATIF-");
  expect((await createImporter().importBytes(bare)).format).toBe("atif");
});
