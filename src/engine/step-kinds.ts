import { db } from "./kinds/db.ts";
import { http } from "./kinds/http.ts";
import { namedCall } from "./kinds/named-call.ts";
import { command } from "./kinds/process.ts";
import type { StepKind } from "./kinds/step-kind.ts";
import { websocket } from "./kinds/websocket.ts";

/** The kinds of step that can be recorded and replayed. Most new kinds need only `namedCall`. */
const STEP_KINDS: Record<string, StepKind> = {
  http,
  websocket,
  tool: namedCall({ isSafeToRetry: false }),
  effect: namedCall({ isSafeToRetry: false }),
  process: command,
  db,
  dns: namedCall({ isSafeToRetry: true }),
};

export function isKnownKind(kind: string): boolean {
  return Object.hasOwn(STEP_KINDS, kind);
}

export function kindOf({ kind }: { kind: string }): StepKind {
  const found = STEP_KINDS[kind];
  if (!found) throw new TypeError(`The step kind "${kind}" has no entry in step-kinds.ts`);
  return found;
}
