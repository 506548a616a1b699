import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join, parse, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { RetakeError } from "../base/errors.ts";
import { newRunId, runIdFor } from "../base/ids.ts";
import { TEST_TAPES_FOLDER } from "../services/suites/find-tapes.ts";

/** Where tests keep their tapes and snapshots, and when those may be written. */

const UPDATE_VARIABLE = "RETAKE_UPDATE";
const MAX_NAME_LENGTH = 80;

export const HOW_TO_UPDATE = `If the change is intended, run the test with ${UPDATE_VARIABLE}=1, outside CI.`;

const namesByPath = new Map<string, string>();

/** A name that ends in `extension` is a path. Any other goes in a folder beside the test file. */
export function fileFor(name: string, extension: string, testFile: string | undefined): string {
  if (typeof name !== "string" || name === "") {
    throw new RetakeError("bad_usage", "A tape or a snapshot needs a name as text");
  }
  if (name.endsWith(extension)) return resolve(name);
  // Without the test file's extension, or a runner's glob could take the folder for a test.
  const folder = testFile
    ? join(dirname(testFile), TEST_TAPES_FOLDER, parse(testFile).name)
    : resolve(TEST_TAPES_FOLDER);
  const path = join(folder, fileName(name) + extension);

  const taken = namesByPath.get(path) ?? name;
  namesByPath.set(path, taken);
  if (taken === name) return path;
  throw new RetakeError("bad_usage", `"${name}" and "${taken}" would share the file ${path}. Rename one.`);
}

/** In lower case, since some file systems ignore case. */
function fileName(name: string): string {
  const words =
    name
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      ?.join("-") ?? "";
  const fits = words !== "" && words.length <= MAX_NAME_LENGTH;
  return fits ? words : [...words].slice(0, MAX_NAME_LENGTH / 2).join("") + runIdFor(name);
}

/** The file whose code called `callee`. */
export function callerOf(callee: (...args: never[]) => unknown): string | undefined {
  const holder: { stack?: string } = {};
  Error.captureStackTrace(holder, callee);
  const frame = holder.stack?.split("\n")[1] ?? "";
  const file = /((?:file:\/\/|[A-Za-z]:\\|(?<=[ (])\/).*?):\d+:\d+\)?$/.exec(frame)?.[1];
  return file?.startsWith("file:") ? fileURLToPath(file) : file;
}

/** Whether to write `path` afresh rather than test against it. In CI that is never, and a missing file fails. */
export function mustWrite(
  path: string,
  exists: boolean,
  update = isOn(process.env[UPDATE_VARIABLE]),
): boolean {
  if (!isOn(process.env.CI)) return update || !exists;
  if (exists) return false;
  throw new RetakeError(
    "refused",
    `${path} does not exist, and nothing is recorded while CI is set. Run the test on your own machine, and commit the file.`,
  );
}

/** Test files run side by side, so nobody may see half a file. */
export function writeWhole(path: string, text: string): void {
  const temporary = `${path}.${newRunId()}.tmp`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(temporary, text);
  renameSync(temporary, path);
}

function isOn(value: string | undefined): boolean {
  return !["", "0", "false"].includes((value ?? "").toLowerCase());
}
