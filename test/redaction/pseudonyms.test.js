import { describe, expect, test } from "vitest";
import { bindPlaceholders, differsOnlyInSecrets } from "../../src/redaction/comparison.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { StreamScrubber } from "../../src/redaction/stream-scrubber.ts";

const EMAIL = String.raw`[\w.+-]+@[\w-]+(\.[\w-]+)+`;
const scrubberOf = (pattern, key = "the key of the recording") =>
  new Scrubber({ patterns: { it: { pattern, pseudonym: true, key } } });
const replayerOf = (pattern) => scrubberOf(pattern, "the key of another checkout");

describe.each([
  [EMAIL, "Ann.Lee@acme.com", "bo@acme.com", /^[a-z]{14}@example\.com$/],
  [String.raw`\w+@acme\.io`, "ann@acme.io", "bo@acme.io", /^[a-z]{14}@acme\.io$/],
  ["cus_[0-9]+", "cus_48", "cus_49", /^cus_\d{9}$/],
  ["(cus|usr)_[0-9a-f]{8}", "usr_00ab12cd", "usr_00ab12ce", /^usr_[\da-f]{8}$/],
  [String.raw`\+1 \d{3} \d{4}`, "+1 555 0100", "+1 555 0101", /^\+1 \d{3} \d{4}$/],
  ["Annabel Lee|Zoë Müller", "Annabel Lee", "Zoë Müller", /^(?!Ann)[A-Z][a-z]{6} [A-Z][a-z]{2}$/],
  ["Jo Smith|Bo Smith", "Jo Smith", "Bo Smith", /^[A-Z][a-z] (?!Smith)[A-Z][a-z]{4}$/],
])("the pattern %s", (pattern, value, other, shape) => {
  const stored = scrubberOf(pattern).redact(value);

  test("gives a value one pseudonym for each key, and another value another", () => {
    expect(stored).toMatch(/^<pseudonym:it:[^>]+>$/);
    expect(stored).not.toContain(value);
    expect(scrubberOf(pattern).redact(value)).toBe(stored);
    expect(scrubberOf(pattern).redact(other)).not.toBe(stored);
    expect(replayerOf(pattern).redact(value).split(":")[3]).not.toBe(stored.split(":")[3]);
  });

  test("gives a replay a stand-in of the value's shape, which becomes the same pseudonym without the key", () => {
    for (const replayer of [replayerOf(pattern), new Scrubber()]) {
      const standIn = replayer.secrets.restore(stored);
      expect(standIn).toMatch(shape);
      expect(replayer.redact(`to ${standIn}.`)).toBe(`to ${stored}.`);
      expect(replayer.redact(standIn.toUpperCase())).toBe(stored);
      expect(replayer.redact(stored)).toBe(stored);
    }
  });

  test("finds the value in a query, and the stand-in there alike", () => {
    const replayer = replayerOf(pattern);
    const urlOf = (text) => `/find?${new URLSearchParams({ q: text, n: "1" })}`;
    const recorded = scrubberOf(pattern).redact(urlOf(value));
    expect(recorded).toMatch(/^\/find\?q=<pseudonym:it:[^>]+>&n=1$/);
    const received = new URL(replayer.secrets.restore(recorded), "http://app").searchParams.get("q");
    expect(received).toMatch(shape);
    expect(replayer.redact(urlOf(received))).toBe(recorded);
  });
});

test("an address has one pseudonym in any letter case", () => {
  expect(scrubberOf(EMAIL).redact("ANN@Acme.com")).toBe(scrubberOf(EMAIL).redact("ann@acme.com"));
});

test("a value that starts with a known one has a pseudonym of its own", () => {
  const scrubber = scrubberOf("cus_[0-9]+");
  scrubber.redact("cus_12345");
  expect(scrubber.redact("cus_123456")).toBe(scrubberOf("cus_[0-9]+").redact("cus_123456"));
});

test("a number in JSON stays a number, though a string had it as a value", () => {
  const stored = scrubberOf(String.raw`\d{9}`).redact('{"id":"123456789","at":123456789}');
  expect(JSON.parse(stored)).toEqual({ id: expect.stringContaining("<pseudonym:"), at: 123456789 });
});

test("a value that a model spells out over deltas gets its whole pseudonym", () => {
  const stream = new StreamScrubber(scrubberOf(EMAIL), "events");
  const pieces = ["Mail ann", ".lee@ac", "me.co", "m now"].map((delta) =>
    stream.push(Buffer.from(`data: ${JSON.stringify({ delta })}\n\n`)),
  );
  const text = [...pieces, stream.flush()].map((piece) => piece?.text ?? "").join("");
  const said = Array.from(text.matchAll(/data: (.*)/g), ([, json]) => JSON.parse(json).delta).join("");
  expect(said).toBe(`Mail ${scrubberOf(EMAIL).redact("ann.lee@acme.com")} now`);
});

describe("a real value that the program holds itself", () => {
  const recorded = scrubberOf(EMAIL).redact("Ask help@acme.com");
  const matches = (scrubber, text) => differsOnlyInSecrets(recorded, scrubber.redact(text), scrubber);

  test("matches without the key, and is then restored", () => {
    const replayer = replayerOf(EMAIL);
    expect(matches(replayer, "Ask help@acme.com")).toBe(true);
    bindPlaceholders(recorded, replayer.redact("Ask help@acme.com"), replayer);
    expect(replayer.secrets.restore(recorded)).toBe("Ask help@acme.com");
    expect(matches(replayer, "Ask sales@acme.com")).toBe(false);
  });

  test("differs from another under the recording's key", () => {
    expect(matches(scrubberOf(EMAIL), "Ask sales@acme.com")).toBe(false);
  });

  test("is not matched by another customer's stand-in", () => {
    const replayer = replayerOf(EMAIL);
    const standIn = replayer.secrets.restore(scrubberOf(EMAIL).redact("bo@acme.com"));
    expect(matches(replayer, `Ask ${standIn}`)).toBe(false);
  });
});

test("a plain pattern finds a percent-encoded value, and its placeholder when the program encodes that", () => {
  const scrubber = new Scrubber({ patterns: { email: EMAIL } });
  expect(scrubber.redact("/u?e=ann%40acme.com")).toBe("/u?e=<redacted:email>");
  expect(scrubber.redact(`/u?e=${encodeURIComponent("<redacted:email>")}`)).toBe("/u?e=<redacted:email>");
});

test("a misspelled option is an error", () => {
  expect(() => new Scrubber({ patterns: { it: { pattern: "a", pseudonyms: true } } })).toThrow(/not valid/);
});
