import { Worker } from "node:worker_threads";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { findRun, tryReadHeader } from "../../storage/find-run.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import type { Store } from "../../storage/store.ts";
import type { Encoded } from "../../tape/events.ts";
import { withRun } from "../runs.ts";
import { readMoments } from "./timeline.ts";
import type { Ruling } from "./types.ts";
import type { PolicyAnswer, PolicyJob } from "./worker.ts";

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
  /** How many runs and calls were judged. */
  runs: number;
  calls: number;
  flips: Flip[];
  /** Runs that could not be judged. */
  problems: { run: string; message: string }[];
}

/** Asks a policy about the tool calls of stored runs, all of them by default. No tool is executed. */
export async function tryPolicy(
  store: Store,
  file: string,
  runs: readonly string[],
  onProgress?: (done: number, total: number) => void,
): Promise<PolicyReport> {
  // With no calls this only loads the policy, so that a bad one is refused once and not for each run.
  await askPolicy({ file, moments: [] });
  const chosen = runs.length > 0 ? withLinkedRuns(store, runs) : allRuns(store);
  const report: PolicyReport = { runs: 0, calls: 0, flips: [], problems: [] };
  for (const [done, run] of chosen.entries()) {
    onProgress?.(done, chosen.length);
    try {
      const { calls, flips } = await judgeRun(store, file, run);
      report.runs++;
      report.calls += calls;
      for (const flip of flips) report.flips.push(flip);
    } catch (error) {
      report.problems.push({ run, message: messageOf(error) });
    }
  }
  return report;
}

function judgeRun(store: Store, file: string, run: string): Promise<{ calls: number; flips: Flip[] }> {
  return withRun(store, run, async ({ tape, options }) => {
    const { calls, moments } = readMoments(tape, options);
    const rulings = calls.length > 0 ? await askPolicy({ file, moments }) : new Map<number, Ruling>();
    const flips = calls.flatMap(({ step, afterStep, name, args, was }, index): Flip[] => {
      const after = rulings.get(index);
      if (!after || after.action === was.action) return [];
      const { id, name: runName } = tape.header;
      return [{ run: id, runName, step, afterStep, tool: name, args, before: was, after }];
    });
    return { calls: rulings.size, flips };
  });
}

async function askPolicy(job: PolicyJob): Promise<Map<number, Ruling>> {
  const worker = new Worker(new URL("policy-worker.js", import.meta.url), { workerData: job, stdout: true });
  // What hooks print must not end up in the report.
  worker.stdout.on("data", (chunk: Buffer) => process.stderr.write(chunk));
  const answer = await new Promise<PolicyAnswer>((resolve) => {
    let given: PolicyAnswer | undefined;
    worker.on("message", (message: PolicyAnswer) => {
      given = message;
    });
    worker.on("error", (error) => resolve({ problem: `${job.file} crashed: ${messageOf(error)}` }));
    worker.on("exit", (code) => resolve(given ?? { problem: `${job.file} exited with ${code}` }));
  });
  if ("rulings" in answer) return answer.rulings;
  throw new RetakeError("bad_input", answer.problem, answer.hint ? { hint: answer.hint } : {});
}

/** A child process loads the policy for itself, so its run is judged apart. */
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
