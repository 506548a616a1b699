import { createRequire } from "node:module";
import { isRecord } from "../base/json.ts";
import { installPolicy } from "../sdk/hooks/policy.ts";
import type { Hook } from "../sdk/hooks/types.ts";

/** Loaded with `require`, since a synchronous tool cannot wait for `import()`. */
export function requirePolicy(path: string): Hook[] {
  const loaded: unknown = createRequire(path)(path);
  return installPolicy(isRecord(loaded) ? loaded.default : loaded, path);
}
