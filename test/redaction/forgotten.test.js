import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { maskSecrets } from "../../src/redaction/binary.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { SPELLINGS } from "../../src/redaction/spellings.ts";
import { StreamScrubber } from "../../src/redaction/stream-scrubber.ts";

const PHRASE = "öpen sesame & 42";
const tokenOf = (index) => createHash("sha1").update(String(index)).digest("base64url");
const tokens = Array.from({ length: 3000 }, (_, index) => tokenOf(index));

const scrubber = Scrubber.of({ APP_SECRET: "from-the-environment" });
for (const value of [PHRASE, ...tokens]) scrubber.secrets.learn("cookie", value);

test("only the latest of thousands of values are kept, and variables always are", () => {
  expect(scrubber.secrets.learnedCount).toBeLessThan(tokens.length);
  expect(scrubber.scrub(`${tokens.at(-1)} from-the-environment`)).toBe(
    "<secret:cookie.3001> <secret:APP_SECRET>",
  );
});

test("every forgotten value is still removed, and text that only resembles one is not", () => {
  const forgotten = tokens.slice(0, 900);
  expect(scrubber.scrub(forgotten.join(" "))).toBe(forgotten.map(() => "<redacted:credential>").join(" "));
  const others = forgotten.map((token, index) => `${tokenOf(-1 - index)} !${token.slice(1)}`).join(" ");
  expect(scrubber.scrub(others)).toBe(others);
});

test.each(Object.keys(SPELLINGS))("a forgotten value is removed when it is spelled as %s", (spelling) => {
  const stored = scrubber.scrub(`(${SPELLINGS[spelling](tokens[0])})`);
  expect(stored.replaceAll("\0", "")).toBe("(<redacted:credential>)");
});

test("a forgotten phrase is overwritten in binary data", () => {
  const binary = (text) => Buffer.concat([Buffer.of(255), Buffer.from(text)]);
  expect(maskSecrets(binary(PHRASE), scrubber)).toEqual(binary("*".repeat(Buffer.byteLength(PHRASE))));
});

test.each([
  ["text", []],
  ["binary", [255]],
])("forgotten values are removed from a %s stream that is cut at every byte", (_kind, first) => {
  const stream = new StreamScrubber(scrubber, "text");
  const bytes = [...first, ...Buffer.from(`${PHRASE} ${tokens[0]} ${". ".repeat(40)}`)];
  const pieces = [...bytes.map((byte) => stream.push(Buffer.of(byte))), stream.flush() ?? {}];
  const stored = pieces.map(({ text, base64 = "" }) => text ?? atob(base64)).join("");
  expect(stored).toMatch(/^\xff?(?:(?:<redacted:credential>|\*+) ){2}(?:\. ){40}$/);
});
