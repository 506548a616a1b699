import { randomInt } from "node:crypto";
import { lstatSync, mkdirSync, rmSync } from "node:fs";
import type { Scope } from "../../engine/run.ts";
import { unobserved } from "../scope.ts";
import { type Outcome, pathText } from "./binding.ts";
import { currentView, filesOf } from "./run-files.ts";
import { asSystemError } from "./view/system-error.ts";

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const SUFFIX = /^[A-Za-z0-9]{6}$/;

/** `mkdtemp`, with a suffix that is recorded and served. Without `scope`, the call is Retake's own. */
export function makeTempFolder(scope: Scope | undefined, prefix: unknown, encoding: unknown): Outcome {
  const start = pathText(prefix);
  try {
    const served = scope?.read("mkdtemp", () => unusedSuffix(start));
    // A tape may come from elsewhere, and must not choose which folder is emptied.
    const path = start + (typeof served === "string" && SUFFIX.test(served) ? served : unusedSuffix(start));
    if (scope && exists(path)) clearLeftover(scope, path);
    if (!lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) mkdirSync(path, 0o700);
    const bytes = Buffer.from(path);
    return { result: encoding === "buffer" ? bytes : bytes.toString((encoding ?? "utf8") as BufferEncoding) };
  } catch (error) {
    return { error: asSystemError(error, "mkdtemp", `${start}XXXXXX`) };
  }
}

/** The recording's folder may still be there. It is removed only where the real one stays as it is. */
function clearLeftover(scope: Scope, path: string): void {
  const view = currentView();
  const remove = () => rmSync(path, { recursive: true });
  if (view?.isReleased === false) view.enter(remove);
  else if (filesOf(scope)?.isSandboxed) unobserved(remove);
}

function unusedSuffix(start: string): string {
  const suffix = Array.from({ length: 6 }, () => LETTERS[unobserved(() => randomInt(LETTERS.length))]).join(
    "",
  );
  return exists(start + suffix) ? unusedSuffix(start) : suffix;
}

function exists(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}
