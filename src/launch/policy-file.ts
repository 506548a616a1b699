import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { messageOf, RetakeError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { installPolicy } from "../sdk/hooks/policy.ts";
import type { Hook } from "../sdk/hooks/types.ts";

/** Loaded with `require`, since a synchronous tool cannot wait for `import()`. */
export function requirePolicy(path: string): Hook[] {
  const loaded: unknown = createRequire(path)(path);
  return installPolicy(isRecord(loaded) ? loaded.default : loaded, path);
}

/** Loads a policy as the agent's process will, so that a bad one is refused before anything starts. */
export function checkedPolicyPath(file: string, cwd: string): string {
  const path = resolve(cwd, file);
  if (!existsSync(path)) {
    throw new RetakeError("bad_input", `There is no policy file ${path}`, {
      hint: "Check its path.",
    });
  }
  try {
    requirePolicy(path);
  } catch (cause) {
    if (cause instanceof RetakeError) throw cause;
    throw new RetakeError("bad_input", `${file} could not be loaded: ${messageOf(cause).split("\n")[0]}`, {
      hint: "A policy is a JavaScript module without top-level await, whose default export is an array of hooks.",
      cause,
    });
  }
  return path;
}
