import { constants, lstatSync } from "node:fs";
import { basename } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { currentScope, unobserved } from "../scope.ts";
import { pathText } from "./binding.ts";
import { filesOf } from "./run-files.ts";

/**
 * A program may name a file by the time or a random id, as agents do their session logs. With those values served, it
 * creates the very file that the recording left, which outside the working folder is never undone.
 */

const { O_EXCL, O_TRUNC } = constants;
/** A UUID, a date with a time, or milliseconds since 1970. */
const MADE_UP = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\dT\d\d|\d{13}/i;
/** By function of the binding, the position of its flags. */
const FLAGS_AT: Record<string, number> = { open: 1, openFileHandle: 1, writeFileUtf8: 2 };

/** The arguments with which creating such a file succeeds, as it did. A real file is left as it is. */
export function withoutNameClash(name: string, args: unknown[]): unknown[] {
  const at = FLAGS_AT[name];
  const flags = at === undefined ? 0 : Number(args[at]);
  const scope = flags & O_EXCL && typeof args[0] !== "number" ? currentScope() : undefined;
  const files = scope?.run.strategy.followsTape ? filesOf(scope) : undefined;
  if (!files || at === undefined || !MADE_UP.test(basename(pathText(args[0])))) return args;

  const stats = unobserved(() => attempt(() => lstatSync(pathText(args[0]))), files.view);
  if (!stats?.isFile() || stats.mtimeMs > performance.timeOrigin) return args;
  const isPrivate = files.isSandboxed || files.view?.isReleased === false;
  const path = isPrivate ? args[0] : process.getBuiltinModule("node:os").devNull;
  return args.with(0, path).with(at, (flags & ~O_EXCL) | O_TRUNC);
}
