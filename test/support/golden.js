import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hasShared, SHARED } from "./shared.js";

/** Files written by the Rust crates whose formats Retake reads and writes. */
export const goldenPath = (name) => join(SHARED, "golden", name);

export function goldenRows(name) {
  if (!hasShared) return [];
  return readFileSync(goldenPath(name), "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}
