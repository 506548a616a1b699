import fc from "fast-check";
import { expect, test } from "vitest";
import { tryParseJson } from "../../src/base/json.ts";
import { JsonScanner, ScanError } from "../../src/interop/input/scanner.ts";
import { bufferSource } from "../../src/tape/bytes.ts";
import { damagedBytes } from "../support/mutate.js";

function isAccepted(bytes) {
  const scanner = new JsonScanner(bufferSource(bytes));
  try {
    scanner.skipValue();
    return !scanner.hasMore();
  } catch (error) {
    if (error instanceof ScanError) return false;
    throw error;
  }
}

const SAMPLE = '{"a\\u00e9\\n":[-1.5e+10, true,null,"ü\\\\\\"",{}],\r\n"b":[0]}';

test("the scanner accepts exactly what JSON.parse does", () => {
  const property = fc.property(damagedBytes(Buffer.from(SAMPLE)), (bytes) => {
    expect(isAccepted(bytes)).toBe(tryParseJson(bytes.toString()) !== undefined);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("every token may straddle the edge of the scanner's window", () => {
  for (let shift = 0; shift < SAMPLE.length; shift++) {
    const filler = "x".repeat(64 * 1024 - shift);
    expect(isAccepted(Buffer.from(`["${filler}\\u00e9",${SAMPLE}]`))).toBe(true);
    expect(isAccepted(Buffer.from(filler.replaceAll("x", " ") + SAMPLE))).toBe(true);
  }
});
