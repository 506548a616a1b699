import type { Session } from "../engine/session.ts";
import type { ActiveRun } from "../sdk/host.ts";
import { sleep } from "./boundaries/timers.ts";
import { crossTool } from "./boundaries/tool.ts";
import { currentScope, type Scope } from "./scope.ts";

/** The face that a session shows to `tool()`, `decide()`, hooks and framework adapters. */
export function createActiveRun(session: Session): ActiveRun {
  function scope(): Scope {
    const current = currentScope();
    return current?.session === session ? current : session.top;
  }

  return {
    get runId() {
      return session.options.identity.runId;
    },
    get parentRunId() {
      return session.options.identity.parentRunId;
    },
    call: (call, run) => (session.isActive ? crossTool(scope(), call, run) : run()),
    annotate: (annotation) => session.annotate(scope(), annotation),
    read: (site, produce) => session.read(scope(), site, produce),
    sleep: (site, ms, signal) => sleep(scope(), site, ms, { signal }),
  };
}
