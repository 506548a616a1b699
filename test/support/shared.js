import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./project.js";

/** Real traffic and golden files that live beside the checkout. Suites that need them skip without. */
export const SHARED = join(ROOT, "../shared");
export const hasShared = existsSync(join(SHARED, "corpus"));

/** Every file below a folder of the shared material, as sorted absolute paths. */
export function sharedFiles(folder) {
  if (!hasShared) return [];
  return readdirSync(join(SHARED, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .sort();
}
