import { expect, test } from "vitest";
import * as format from "../../src/base/format.ts";

const FORMATS = { ...format };

test.each([
  ["count", 1_234_567, "1,234,567"],
  ["tokens", 9999, "9,999"],
  ["tokens", 999_950, "1.00M"],
  ["dollars", 0, "$0.00"],
  ["dollars", 0.00002, "$0.000020"],
  ["dollars", null, "–"],
  ["duration", 999.6, "1.0s"],
  ["duration", 59_960, "1m 0s"],
  ["percent", 0.125, "12.5%"],
  ["bytes", 999_950, "1.0 MB"],
])("%s(%s) is %s", (name, value, text) => {
  expect(FORMATS[name](value)).toBe(text);
});
