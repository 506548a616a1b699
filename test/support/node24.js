import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const PREFIX = fileURLToPath(new URL("../../.tools/node24", import.meta.url));

/** A Node of version 22 or later, which better-sqlite3 needs. `undefined` where there is none. */
export function newerNode() {
  if (Number.parseInt(process.versions.node, 10) >= 22) return process.execPath;
  const path = join(PREFIX, "bin/node");
  return existsSync(path) ? path : undefined;
}

/** Installs one if it is missing. Returns a sentence for each suite that must be left out. */
export function findOrInstallNewerNode() {
  const args = ["create", "-qy", "-p", PREFIX, "-c", "conda-forge", "nodejs=24"];
  if (!newerNode()) spawnSync("micromamba", args, { stdio: ["ignore", 2, 2] });
  return newerNode() ? [] : ["The better-sqlite3 suites: use Node 22 or later, or install micromamba."];
}
