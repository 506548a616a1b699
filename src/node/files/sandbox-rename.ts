import { cpSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { systemCode } from "../../base/errors.ts";
import { unobserved } from "../scope.ts";
import { type Outcome, pathText } from "./binding.ts";
import { noteRenamed } from "./descriptors.ts";

/**
 * The sandbox's overlays answer EXDEV where the disk would not: for a folder that was there before, and between two
 * overlays of one disk. Such a rename is made by copying.
 */
export function renameInSandbox(source: unknown, target: unknown): Outcome {
  const [from, to] = [pathText(source), pathText(target)];
  return unobserved(() => {
    try {
      try {
        renameSync(from, to);
      } catch (error) {
        if (systemCode(error) !== "EXDEV") throw error;
        moveByCopy(from, to);
      }
      noteRenamed(resolve(from), resolve(to));
      return { result: undefined };
    } catch (error) {
      return { error };
    }
  });
}

/** The copy is renamed into place, so that a target which may not be replaced gives the usual error. */
function moveByCopy(from: string, to: string): void {
  const staging = mkdtempSync(join(dirname(to), ".retake-"));
  try {
    const copy = join(staging, "copy");
    cpSync(from, copy, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true });
    renameSync(copy, to);
    rmSync(from, { recursive: true });
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}
