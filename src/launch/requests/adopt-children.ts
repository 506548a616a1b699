import { setFamily } from "../../node/process/family.ts";
import { unobserved } from "../../node/scope.ts";
import type { StartedRun } from "../lifecycle.ts";
import { ProcessFamily } from "../process/process-family.ts";
import type { ProcessRun } from "../process/process-run.ts";
import type { TapeAssignment } from "../process/tape-assignment.ts";
import { readSpec } from "../spec.ts";

/** Makes the children that a request starts part of its run. `assignment` is given where that follows a tape. */
export function adoptChildren(
  started: StartedRun,
  { start, workDir }: ProcessRun,
  { assignment, onChild = () => {} }: { assignment?: TapeAssignment; onChild?(): void },
): void {
  // In a replay, the process's own spec is that of its start-up.
  const spec = assignment ? unobserved(() => readSpec(start.specText)) : start.spec;
  const thread = { ...start, spec, started, workDir, assignment, onRequestChild: onChild };
  setFamily(started.run, new ProcessFamily({ ...thread, mayLeaveTape: () => false, printed() {}, end() {} }));
}
