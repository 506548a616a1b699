import { shared } from "../base/shared.ts";
import type { Run, Scope } from "../engine/run.ts";
import type { Hook } from "../sdk/hooks/types.ts";
import type { ActiveRun } from "../sdk/host.ts";
import { sleep } from "./boundaries/timers.ts";
import { currentScope } from "./scope.ts";
import { scopeForStray } from "./stray-calls.ts";
import { callTool } from "./tools/tool-call.ts";

export interface ActiveRunOptions {
  /** Read each time, since a process learns which run it writes only when it opens its tape. */
  identity: { runId: string; parentRunId?: string | undefined };
  policy: readonly Hook[] | undefined;
  /** Told of a decision's outcome that is set after the tape was finished. */
  onLateOutcome?(decisionId: string, outcome: string): void;
}

const activeRuns = shared("active-runs", () => new WeakMap<Run, ActiveRun>());

export function currentActiveRun(): ActiveRun | undefined {
  const scope = currentScope();
  return scope && activeRuns.get(scope.run);
}

export function runForStray(call: string): ActiveRun | undefined {
  const scope = scopeForStray(call);
  return scope && activeRuns.get(scope.run);
}

/** Makes the interface through which `tool()`, `decide()`, hooks and adapters reach `run`. */
export function createActiveRun(run: Run, { identity, policy, onLateOutcome }: ActiveRunOptions): ActiveRun {
  function scope(): Scope {
    const current = currentScope();
    return current?.run === run ? current : run.root;
  }

  const active: ActiveRun = {
    get runId() {
      return identity.runId;
    },
    get parentRunId() {
      return identity.parentRunId;
    },
    get stepCount() {
      return run.stepCount;
    },
    call: (call, execute) => (run.isActive ? callTool(scope(), call, execute, policy) : execute()),
    annotate(annotation) {
      if (run.isActive) scope().annotate(annotation);
      else if (annotation.type === "decision.outcome") {
        onLateOutcome?.(annotation.id, run.scrubber.redact(annotation.outcome));
      }
    },
    read: (site, produce) => scope().read(site, produce),
    sleep: (site, ms, signal) => sleep(scope(), site, ms, { signal }),
  };
  activeRuns.set(run, active);
  return active;
}
