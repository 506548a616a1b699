import { inspect } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeValue, encodeValue } from "../../src/tape/values.ts";

const roundTrip = (value, options) => decodeValue(JSON.parse(JSON.stringify(encodeValue(value))), options);

test("any value comes back as it was, whatever its keys", () => {
  const anything = fc.anything({
    key: fc.oneof(fc.string(), fc.constantFrom("$retake", "$$retake", "__proto__", "constructor", "toJSON")),
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withNullPrototype: true,
    withSparseArray: true,
    withTypedArray: true,
    stringUnit: "binary",
    maxDepth: 3,
  });
  const shown = (value) => inspect(value, { depth: null, maxArrayLength: null });
  fc.assert(
    fc.property(anything, (value) => shown(roundTrip(value)) === shown(value)),
    { seed: 3, numRuns: 1000 },
  );
});

test("JSON is stored as itself", () => {
  const value = { list: [1, "two", null, { three: true }] };
  expect(encodeValue(value)).toEqual(value);
});

test("buffers, URLs, patterns, cycles and instances survive", () => {
  class Money {
    cents = 150;
    toJSON() {
      return "$1.50";
    }
  }
  const value = {
    bytes: Buffer.from([0, 255]),
    url: new URL("http://a/b"),
    pattern: /a/gi,
    money: new Money(),
    map: new Map(),
  };
  value.map.set("owner", value);
  const back = roundTrip(value);
  expect(inspect(back)).toBe(inspect(value));
  expect(back.map.get("owner")).toBe(back);
  expect(JSON.stringify(back.money)).toBe('"$1.50"');
});

test("errors keep their name, message, cause, fields and stack, and their class where it is known", () => {
  class Declined extends RangeError {
    name = "Declined";
    code = 402;
  }
  const error = new Declined("No funds", {
    cause: new AggregateError([new DOMException("Late", "TimeoutError")], "All"),
  });
  const back = roundTrip(error);
  expect(back).toBeInstanceOf(RangeError);
  expect(back).not.toBeInstanceOf(Declined);
  expect(back).toMatchObject({ name: "Declined", message: "No funds", code: 402, stack: error.stack });
  expect(back.cause).toBeInstanceOf(AggregateError);
  expect(back.cause.errors[0]).toBeInstanceOf(DOMException);
  expect(back.cause.errors[0].name).toBe("TimeoutError");
  expect(roundTrip(error, { errors: [Declined] })).toBeInstanceOf(Declined);
});

test("what cannot be stored is marked, and the rest is kept", () => {
  const marked = [];
  const unreadable = Object.defineProperty({}, "field", { enumerable: true, get: () => JSON.parse("{") });
  const encoded = encodeValue(
    { run() {}, pending: Promise.resolve(), unreadable, kept: 1 },
    { onUnstorable: (what) => marked.push(what) },
  );
  expect(marked).toEqual(["function", "Promise", "object that threw when read"]);
  expect(decodeValue(encoded)).toMatchObject({ run: { $retake: "unstorable", what: "function" }, kept: 1 });
});

test("a web of objects with too many paths is cut short, and says so", () => {
  const nodes = Array.from({ length: 30 }, (_, id) => ({ id }));
  for (const node of nodes) node.peers = [...nodes];
  const cut = new Set();
  expect(encodeValue(nodes[0], { onUnstorable: (what) => cut.add(what) })).toMatchObject({ id: 0 });
  expect([...cut]).toEqual(["web of references"]);
});
