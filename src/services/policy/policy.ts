import { messageOf, RetakeError } from "../../base/errors.ts";
import { findRun, tryReadHeader } from "../../storage/find-run.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import type { Store } from "../../storage/store.ts";
import type { Encoded } from "../../tape/events.ts";
import { withRun } from "../runs.ts";
import { readPolicyEvents } from "./events.ts";
import { evaluateInThread } from "./thread.ts";
import type { Ruling } from "./types.ts";

/** A call whose ruling under the new policy differs from the recorded one. */
export interface Flip {
  run: string;
  runName: string | null;
  /** `null` for a call that never became a step. It came after `afterStep`. */
  step: number | null;
  afterStep: number;
  tool: string;
  args: Encoded;
  before: Ruling;
  after: Ruling;
}

export interface PolicyReport {
  /** How many runs and calls were evaluated. */
  runs: number;
  calls: number;
  flips: Flip[];
  /** Runs that could not be evaluated. */
  problems: { run: string; message: string }[];
}

/** Evaluates a policy on the tool calls of stored runs, all of them by default. No tool is executed. */
export async function tryPolicy(
  store: Store,
  file: string,
  runs: readonly string[],
  onProgress?: (done: number, total: number) => void,
): Promise<PolicyReport> {
  // Loads the policy first, so that a bad one gives one error and not one for each run.
  await evaluateInThread(file, []);
  const chosen = runs.length > 0 ? withLinkedRuns(store, runs) : allRuns(store);
  const report: PolicyReport = { runs: 0, calls: 0, flips: [], problems: [] };
  for (const [done, run] of chosen.entries()) {
    onProgress?.(done, chosen.length);
    try {
      const { calls, flips } = await evaluateRun(store, file, run);
      report.runs++;
      report.calls += calls;
      for (const flip of flips) report.flips.push(flip);
    } catch (error) {
      report.problems.push({ run, message: messageOf(error) });
    }
  }
  return report;
}

function evaluateRun(store: Store, file: string, run: string): Promise<{ calls: number; flips: Flip[] }> {
  return withRun(store, run, async ({ tape, options }) => {
    const { calls, events } = readPolicyEvents(tape, options);
    const rulings = calls.length > 0 ? await evaluateInThread(file, events) : new Map<number, Ruling>();
    const flips = calls.flatMap(({ step, afterStep, name, args, recorded }, index): Flip[] => {
      const after = rulings.get(index);
      if (!after || after.action === recorded.action) return [];
      const { id, name: runName } = tape.header;
      return [{ run: id, runName, step, afterStep, tool: name, args, before: recorded, after }];
    });
    return { calls: rulings.size, flips };
  });
}

/** A child process loads the policy for itself, so its run is evaluated separately. */
function withLinkedRuns(store: Store, runs: readonly string[]): string[] {
  const found = runs.flatMap((run) => {
    const { id, path } = findRun(store, run);
    return id === undefined ? [path] : [id, ...linkedRuns(store, id).map((child) => child.id)];
  });
  return [...new Set(found)];
}

/** Oldest first. */
function allRuns(store: Store): string[] {
  const runs = store.ids().map((id) => ({ id, createdAt: tryReadHeader(store, id)?.createdAt ?? "" }));
  if (runs.length > 0) return runs.sort((a, b) => a.createdAt.localeCompare(b.createdAt)).map(({ id }) => id);
  throw new RetakeError("unknown_run", `${store.dir} holds no runs to try the policy on`, {
    hint: "Record one with `retake record -- node agent.js`, or set RETAKE_DIR to another store.",
  });
}
