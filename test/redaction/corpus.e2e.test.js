import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { looksLikeJson } from "../../src/base/json-text.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { hasShared, sharedFiles } from "../support/shared.js";

test.skipIf(!hasShared)("of real traffic, runs and traces, only one hard-coded key is redacted", () => {
  const paths = ["wire", "trajectories", "otlp"].flatMap((folder) => sharedFiles(`corpus/${folder}`));
  const redacted = paths.flatMap((path) => {
    const text = readFileSync(path, "utf8");
    const found = new Scrubber().find(text, 0, text.length, { isJson: looksLikeJson(text), blobs: false });
    return found.map(({ start, end }) => text.slice(start, end));
  });
  expect(redacted).toEqual(Array(16).fill("proxy-handled"));
});
