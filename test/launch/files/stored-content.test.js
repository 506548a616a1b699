import { expect, test } from "vitest";
import { fitsStored, restoredContent, storedContent } from "../../../src/launch/files/stored-content.ts";
import { Scrubber } from "../../../src/redaction/scrubber.ts";

const patterns = { customer: "cus_\\d+" };
const stored = (text) => storedContent(Buffer.from(text), new Scrubber({ patterns }));

function restored(text, today, env = {}) {
  const scrubber = new Scrubber();
  scrubber.secrets.scan(env);
  const { bytes, isExact } = restoredContent(Buffer.from(text), today && Buffer.from(today), scrubber);
  return [bytes.toString(), isExact];
}

test("a text file is stored redacted", () => {
  expect(stored("id: cus_1\n").toString()).toBe("id: <redacted:customer>\n");
});

test("a binary file that holds something to redact is not stored", () => {
  expect(stored(Buffer.concat([Buffer.of(0xff), Buffer.from("cus_1")]))).toBeUndefined();
});

test("a redacted line is taken from today's file", () => {
  expect(restored("new\nid: <redacted:customer>\n", "id: cus_1\nold\n")).toEqual(["new\nid: cus_1\n", true]);
});

test("lines that are alike get their values in order", () => {
  const text = "- <redacted:customer>\n- <redacted:customer>\n";
  expect(restored(text, "- cus_1\n- cus_2\n")).toEqual(["- cus_1\n- cus_2\n", true]);
});

test("a line that could have either of two values stays redacted", () => {
  expect(restored("- <redacted:customer>\n", "- cus_1\n- cus_2\n")).toEqual([
    "- <redacted:customer>\n",
    false,
  ]);
});

test("a key block is taken from today's file whole", () => {
  const key = "-----BEGIN PRIVATE KEY-----\nAAAA\nBBBB\n-----END PRIVATE KEY-----";
  expect(restored("b\nkey: <redacted:private_key>\n", `a\nkey: ${key}\n`)).toEqual([
    `b\nkey: ${key}\n`,
    true,
  ]);
});

test.each([
  [{ SHOP_TOKEN: "0123456789abcdef" }, true],
  [{}, false],
])("with the environment %j, a secret that today's file lacks is exact: %s", (env, isExact) => {
  expect(restored("t=<secret:SHOP_TOKEN>", undefined, env)[1]).toBe(isExact);
});

test.each([
  ["a\nid: cus_9 ok\n", true],
  ["a\nid: cus_9\nadded ok\n", false],
  ["b\nid: cus_9 ok\n", false],
  ["a\nid:  ok\n", false],
])("%j fits a stored text: %s", (today, fits) => {
  expect(fitsStored(Buffer.from(today), Buffer.from("a\nid: <redacted:customer> ok\n"))).toBe(fits);
});

test("each of many redacted lines is restored from its own line of today's file", () => {
  const today = Array.from({ length: 30_000 }, (_, n) => `cus_${n},row${n},cus_${n + 1}\n`).join("");
  expect(restored(today.replace(/cus_\d+/g, "<redacted:customer>"), today)).toEqual([today, true]);
});
