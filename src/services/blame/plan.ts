import { readOutline } from "../../analysis/outline.ts";
import { RetakeError } from "../../base/errors.ts";
import { runIdFor } from "../../base/ids.ts";
import { prepareStage, withScript } from "../../launch/stage.ts";
import { findRun } from "../../storage/find-run.ts";
import type { Store } from "../../storage/store.ts";
import { withRun } from "../runs.ts";
import { DEFAULT_TIMES, expectedForks, type Search } from "./search.ts";
import type { Blame, BlameOutcome, Trial } from "./types.ts";

export interface BlameRequest {
  store: Store;
  run: string;
  /** A shell command that reads a run's stdout, and exits 0 if the run is good. */
  check: string;
  times?: number | undefined;
  maxCost?: number | undefined;
  runTools?: boolean | undefined;
  command?: string[] | undefined;
}

/** A search that has been checked and priced, but has not started anything. */
export interface BlamePlan extends BlameRequest {
  id: string;
  /** `last` and a name come to mean another run once a fork is made, so the tape is pinned. */
  path: string;
  isInStore: boolean;
  tags: string[];
  /** What the run itself exited with. */
  exitCode: number;
  search: Search;
  question: string;
  /** The trials of the same search, where it was stopped before its end. */
  earlier: Trial[];
  /** By step: what the recording spent from there on. */
  costFrom: Map<number, number>;
  estimate: Estimate;
}

export interface Estimate {
  forks: number;
  modelCalls: number;
  /** `null` where a model has no known price. */
  costUsd: number | null;
  /** The tools that forks are expected to run for real. */
  tools: string[];
}

const UNFINISHED: readonly BlameOutcome[] = ["interrupted", "max_cost", "diverged"];

export async function planBlame(request: BlameRequest): Promise<BlamePlan> {
  const { store, check, times = DEFAULT_TIMES } = request;
  if (check.trim() === "") {
    throw new RetakeError("bad_usage", "The check is empty", {
      hint: `For example: --check 'grep -q "Done"'`,
    });
  }
  const { id: storedId, path } = findRun(store, request.run);
  const isInStore = storedId !== undefined;
  const { provenance } = await withScript(store, path, async (script) =>
    prepareStage(script, isInStore, request),
  );
  const { summary, rows } = await withRun(store, path, ({ tape, options }) => readOutline(tape, options));
  const { id, tags } = summary;
  if (summary.status === "running") {
    throw new RetakeError("bad_usage", `Run ${id} is still running`, { hint: "Wait for it to end." });
  }
  if (rows.length === 0) {
    throw new RetakeError("bad_usage", `Run ${id} has no steps, so there is none to blame`, {
      hint: "`retake list` shows the other runs.",
    });
  }

  const modelCalls = rows.filter(({ kind }) => kind === "model");
  const unpriced = modelCalls.find(({ status, costUsd }) => status === "ok" && typeof costUsd !== "number");
  if (unpriced && request.maxCost !== undefined) {
    const lacks = unpriced.usage ? "has no known price" : "reports no token usage";
    throw new RetakeError("bad_usage", `--max-cost cannot be kept, since ${unpriced.label} ${lacks}`, {
      hint: 'Give its price under "prices" in retake.config.json, or leave --max-cost out.',
    });
  }

  const costFrom = new Map<number, number>();
  let cost = 0;
  for (const { n, costUsd } of rows.toReversed()) {
    cost += costUsd ?? 0;
    costFrom.set(n, cost);
  }
  const search = { steps: rows.length, times };
  const forks = expectedForks(search);
  // A fork may start anywhere, so a call is made again by the share of forks that start at or before it.
  const repeats = ({ n }: { n: number }) => (forks * n) / rows.length;
  const estimate = {
    forks,
    modelCalls: Math.ceil(modelCalls.reduce((sum, call) => sum + repeats(call), 0)),
    costUsd: unpriced ? null : modelCalls.reduce((sum, call) => sum + repeats(call) * (call.costUsd ?? 0), 0),
    tools: [
      ...new Set(rows.flatMap(({ kind, label }) => (kind === "tool" || kind === "effect" ? label : []))),
    ],
  };

  // A digest, since a command may hold a secret and a sidecar may be shared.
  const question = runIdFor(JSON.stringify([check, provenance.command, request.runTools ?? false]));
  const saved = isInStore ? (store.sidecar(id).blame as Partial<Blame> | undefined) : undefined;
  const isCarriedOn = saved?.question === question && UNFINISHED.some((one) => one === saved.outcome);
  const earlier = isCarriedOn ? (saved.trials ?? []) : [];
  const exitCode = summary.exitCode ?? (summary.status === "completed" ? 0 : 1);
  return { ...request, id, path, isInStore, tags, exitCode, search, question, earlier, costFrom, estimate };
}
