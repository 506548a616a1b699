import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { saverOf } from "../../../src/launch/profiles/sign-in.ts";
import { scratchFolder } from "../../support/scratch.js";

const LATER = Date.now() + 3_600_000;

test.each([
  ["gets a version from after the cut", 1, [["new", LATER]], "new"],
  ["gets none from before the cut", LATER + 1, [["new", LATER]], "old"],
  ["gets none from a fork that never went live", undefined, [["new", LATER]], "old"],
  ["gets no dummy", 1, [["retake-dummy-access_token-value", LATER]], "old"],
  ["keeps a later change of another session's", 1, [["new", 2]], "old"],
  [
    "gets the rest of a write whose start was being saved",
    1,
    [
      ["ne", LATER],
      ["new", 2],
    ],
    "new",
  ],
])("the real credentials file %s", (_claim, cutAt, versions, expected) => {
  const path = scratchFolder({ token: "old" })("token");
  const save = saverOf(path, { cutAt });
  for (const [text, changedAt] of versions) save({ bytes: Buffer.from(text), changedAt });
  expect(readFileSync(path, "utf8")).toBe(expected);
});
