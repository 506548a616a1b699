import { dirname, join, parse, resolve } from "node:path";
import { RetakeError } from "../../base/errors.ts";
import { runIdFor } from "../../base/ids.ts";
import { TEST_TAPES_FOLDER } from "../suites/find-tapes.ts";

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
  // The folder's name omits the test file's extension, so that a test runner's glob does not match it.
  const folder = testFile
    ? join(dirname(testFile), TEST_TAPES_FOLDER, parse(testFile).name)
    : resolve(TEST_TAPES_FOLDER);
  const path = join(folder, fileName(name) + extension);

  const taken = namesByPath.get(path) ?? name;
  namesByPath.set(path, taken);
  if (taken === name) return path;
  throw new RetakeError("bad_usage", `"${name}" and "${taken}" would share the file ${path}. Rename one.`);
}

/** File names are in lower case, since some file systems ignore case. */
function fileName(name: string): string {
  const words =
    name
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      ?.join("-") ?? "";
  const fits = words !== "" && words.length <= MAX_NAME_LENGTH;
  return fits ? words : [...words].slice(0, MAX_NAME_LENGTH / 2).join("") + runIdFor(name);
}

/** Whether to write `path` instead of testing against it. Never true in CI, where a missing file is an error. */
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

function isOn(value: string | undefined): boolean {
  return !["", "0", "false"].includes((value ?? "").toLowerCase());
}
