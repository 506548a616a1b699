import { expect, onTestFinished, test, vi } from "vitest";
import { loadConfig, loadConfigForRecording, loadConfigForWriting } from "../../src/storage/config.ts";
import { scratchFolder } from "../support/scratch.js";

function load(content, loader = loadConfigForRecording) {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const config = loader(scratchFolder({ "retake.config.json": content })(""));
  return { config, warnings: write.mock.calls.map(([line]) => line) };
}

const REDACT = '{ "redact": { "id": "cus_[0-9]+" } }';

test("a file with a byte-order mark is read like any other", () => {
  expect(load(`\ufeff${REDACT}`)).toMatchObject({ config: JSON.parse(REDACT), warnings: [] });
});

test.each(["$schema", "//", "// why", "_comment"])("the key %s is no fault", (key) => {
  expect(load(JSON.stringify({ [key]: "text" }))).toEqual({
    config: { dir: expect.any(String) },
    warnings: [],
  });
});

test("the warning about a file in UTF-16 names the encoding to use", () => {
  expect(load(Buffer.from(`\ufeff${REDACT}`, "utf16le")).warnings).toEqual([
    expect.stringContaining("UTF-8"),
  ]);
});

test.each([
  ["an unknown setting", '{ "ignorefields": [] }'],
  ["a misspelled empty setting", '{ "price": {} }'],
  ["a misspelled setting of texts", '{ "tests": { "command": "x" } }'],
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
  ["a misspelled name with a list", '{ "redcat": ["cus_"] }'],
  ["a name like no setting", '{ "patterns": { "a": ["cus_"] } }'],
  ["a pattern in the wrong place", `{ "options": ${REDACT} }`],
  ["bad JSON", '{ "redcat": { "id": "cus_\\d+" } }'],
])("%s stops the recording, with one warning", (_fault, content) => {
  expect(load(content)).toEqual({ config: undefined, warnings: [expect.stringContaining("unrecorded")] });
});

test.each(["prise", "redcat"])(
  "the unknown setting %s is only a warning for a command that reads",
  (name) => {
    expect(load(`{ "${name}": {} }`, loadConfig).warnings).toEqual([expect.stringContaining("ignored")]);
  },
);

test("a command that writes a tape is refused only by a name that may mean redact", () => {
  expect(load('{ "prise": {} }', loadConfigForWriting).warnings).toHaveLength(1);
  expect(() => load('{ "redcat": {} }', loadConfigForWriting)).toThrow('no setting "redcat"');
});

test.each([
  [
    { profiles: { a: { userAgent: "(" } } },
    "profiles.a.userAgent is not a valid JavaScript regular expression",
  ],
  [{ profiles: { a: { patterns: {} } } }, "profiles.a.patterns is not one of command, userAgent"],
  [
    { profiles: { a: { optionalRequests: { b: { body: "c" } } } } },
    "profiles.a.optionalRequests.b needs a url",
  ],
  [{ profiles: { a: { credentialFiles: "~/a" } } }, "profiles.a.credentialFiles must be a list of strings"],
  [{ profiles: [] }, "profiles must be an object"],
  [{ ignorePatterns: { a: 1 } }, "ignorePatterns.a must be a regular expression"],
  [{ modelHosts: ["https://llm.test/v1"] }, "modelHosts must be a list of host names"],
])("the error for %j names the faulty part", (config, message) => {
  expect(() => load(JSON.stringify(config), loadConfig)).toThrow(message);
});
