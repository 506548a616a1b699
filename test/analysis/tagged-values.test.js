import { expect, test } from "vitest";
import { readTagged, withoutTags } from "../../src/analysis/tagged-values.ts";
import { encodeValue } from "../../src/tape/values.ts";

const zone = { "python:datetime.timezone": -12600 };

test.each([
  [{ "python:float": "3.0" }, "float", "3.0"],
  [{ "python:shop.Receipt": { total: 1 } }, "Receipt", { total: 1 }],
  [{ "python:object": { __repr__: "<Socket>" } }, "object", "<Socket>"],
  [{ "python:datetime.date": [2026, 1, 2] }, "date", "2026-01-02"],
  [{ "python:datetime.time": [3, 4, 5, 0, null] }, "time", "03:04:05"],
  [
    { "python:datetime.datetime": [2026, 1, 2, 3, 4, 5, 60, zone] },
    "datetime",
    "2026-01-02 03:04:05.000060 -03:30",
  ],
  [encodeValue(new Set([1])), "set", [1]],
  [
    encodeValue(
      new (class Order {
        id = 7;
      })(),
    ),
    "Order",
    { id: 7 },
  ],
])("%j is read as its type and content", (stored, type, content) => {
  expect(readTagged(stored)).toEqual({ type, content });
});

test("a value that only resembles a tag, or has no plain content, stays whole", () => {
  const value = [{ "python:a": 1, b: 2 }, encodeValue({ $retake: "date" }), encodeValue(Buffer.from([255]))];
  expect(withoutTags(value)).toEqual(value);
});
