import { createRequire } from "node:module";
import { isRecord } from "../events/json.ts";
import { installPolicy } from "../hooks/policy.ts";
import type { Hook } from "../hooks/types.ts";

/** Loaded with `require`, since a synchronous tool cannot wait for `import()`. */
export function requirePolicy(path: string): Hook[] {
  const loaded: unknown = createRequire(path)(path);
  return installPolicy(isRecord(loaded) ? loaded.default : loaded, path);
}
