import { expect, onTestFinished, test, vi } from "vitest";
import { loadConfigForRecording } from "../../src/storage/config.ts";
import { scratchFolder } from "../support/scratch.js";

function load(content) {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const config = loadConfigForRecording(scratchFolder({ "retake.config.json": content })(""));
  return { config, warnings: write.mock.calls.map(([line]) => line) };
}

const REDACT = '{ "redact": { "id": "cus_[0-9]+" } }';

test("a file with a byte-order mark is read like any other", () => {
  expect(load(`\ufeff${REDACT}`)).toMatchObject({ config: JSON.parse(REDACT), warnings: [] });
});

test("the warning about a file in UTF-16 names the encoding to use", () => {
  expect(load(Buffer.from(`\ufeff${REDACT}`, "utf16le")).warnings).toEqual([
    expect.stringContaining("UTF-8"),
  ]);
});

test.each([
  ["an unknown setting", '{ "ignorefields": [] }'],
  ["a setting of the wrong type", '{ "prices": 3 }'],
])("%s is ignored with one warning", (_fault, content) => {
  expect(load(content)).toEqual({
    config: { dir: expect.any(String) },
    warnings: [expect.stringContaining("ignored")],
  });
});

test.each([
  ["a bad pattern", '{ "redact": { "id": "(" } }'],
  ["a list of patterns", '{ "redact": ["cus_"] }'],
  ["a misspelled name", '{ "redcat": { "id": "cus_" } }'],
  ["a pattern in the wrong place", `{ "options": ${REDACT} }`],
  ["bad JSON", '{ "redcat": { "id": "cus_\\d+" } }'],
])("%s stops the recording, with one warning", (_fault, content) => {
  expect(load(content)).toEqual({ config: undefined, warnings: [expect.stringContaining("unrecorded")] });
});
