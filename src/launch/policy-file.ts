import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, RetakeError } from "../base/errors.ts";
import { requirePolicy } from "../node/policy.ts";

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
