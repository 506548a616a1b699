import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { http } from "../../../src/engine/kinds/http.ts";
import { describeDifference, describeTextDifference } from "../../../src/engine/replay/difference.ts";
import { BodyEncoder } from "../../../src/redaction/body-encoder.ts";
import { Scrubber } from "../../../src/redaction/scrubber.ts";

function stored({ url = "http://localhost/a", headers = {}, body }) {
  const scrubber = new Scrubber({});
  const call = { kind: "http", method: "POST", url, headers: Object.entries(headers), body };
  return http.store(call, { n: 1, scrubber, bodies: new BodyEncoder(scrubber) });
}

/** How two requests differ, or "" if they match. */
function difference(...requests) {
  const [before, now] = requests.map(stored);
  const conflict = http.conflict(before.start, now.start) ?? [http.key(before.start), http.key(now.start)];
  if (conflict[0] !== conflict[1]) return describeTextDifference(...conflict);
  return describeDifference(http.meaning(before, []), http.meaning(now, []));
}

function form(boundary, ...fields) {
  const parts = fields.map(
    ([name, value]) => `--${boundary}\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n${value}\r\n`,
  );
  return {
    headers: { "content-type": `multipart/form-data; boundary=${boundary}` },
    body: Buffer.from(`${parts.join("")}--${boundary}--\r\n`, "latin1"),
  };
}

const body = (text) => ({ body: text });
const at = (url) => ({ url });
const query = (text) => at(`http://localhost/a?${text}`);
const coded = (coding, compress, text = '{"a":1}') => ({
  headers: { "content-encoding": coding },
  body: compress(text),
});
const stacked = (text) => brotliCompressSync(gzipSync(text));
const model = (name, id) => ({ headers: { [name]: id } });

// Each row has a request, one that means the same, one that does not, and what the diff then shows.
// biome-ignore format: a table
const ROWS = [
  ["JSON keys", body('{"a":1,"b":[1,2]}'), body('{"b":[1,2], "a":1}'), body('{"a":1,"b":[2,1]}'), "b[0]\n- 1\n+ 2"],
  ["query parameters", query("a=1&b=2&a=3"), query("b=2&a=1&a=3"), query("a=3&b=2&a=1"), "+ POST /a?a=3&a=1&b=2"],
  ["escapes in a query", query("a=%FF+b"), query("a=%FF%20b"), query("a=%FE+b"), "FE"],
  ["form fields", body("a=1&b=2&a=3"), body("b=2&a=1&a=3"), body("a=3&b=2&a=1"), "a[0]\n- 1\n+ 3"],
  ["a form field with no value", body("a=%FF&b&c=1"), body("c=1&b&a=%FF"), body("a=%FE&b&c=1"), "+ %FE"],
  ["multipart fields", form("a", ["x", 1], ["y", 2], ["x", 3]), form("b", ["y", 2], ["x", 1], ["x", 3]), form("b", ["x", 3], ["y", 2], ["x", 1]), "x[0].content\n- 1\n+ 3"],
  ["a binary file", form("one", ["f", "\0\xff"]), form("two", ["f", "\0\xff"]), form("two", ["f", "\0\xfe"]), "f[0].content\n- 2 bytes, hash"],
  ["gzip", body('{"a":1}'), coded("gzip", gzipSync), coded("gzip", gzipSync, '{"a":2}'), "a\n- 1\n+ 2"],
  ["deflate", coded("deflate", deflateSync), coded("deflate", deflateRawSync), coded("deflate", deflateRawSync, '{"a":2}'), "+ 2"],
  ["two codings", coded("br", brotliCompressSync), coded("x-gzip, br", stacked), coded("gzip, br", stacked, '{"a":2}'), "+ 2"],
  ...["ai-language-model-id", "ai-model-id"].map((name) => [name, model(name, "a"), model(name, "a"), model(name, "b"), `+ ${name}: b`]),
  ["a gateway", at("https://api.openai.com/v1/x"), at("http://localhost:4000/v1/x"), at("https://api.anthropic.com/v1/x"), "+ provider anthropic"],
];

test.each(ROWS)("the same request matches: %s", (_name, request, same) => {
  expect(difference(request, same)).toBe("");
});

test.each(ROWS)(
  "another request differs, and the diff says how: %s",
  (_name, request, _same, other, shown) => {
    expect(difference(request, other)).toContain(shown);
  },
);

test("a short boundary is replaced only where the header names it", () => {
  expect(stored(form("a")).start.headers).toEqual([
    ["content-type", "multipart/form-data; boundary=retake-form-boundary"],
  ]);
});
