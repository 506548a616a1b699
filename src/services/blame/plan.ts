import { readOutline } from "../../analysis/outline.ts";
import type { OutlineRow } from "../../analysis/types.ts";
import { RetakeError } from "../../base/errors.ts";
import { runIdFor } from "../../base/ids.ts";
import { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { firstLiveWith } from "../../engine/replay/tool-window.ts";
import { findRun } from "../../storage/find-run.ts";
import type { Store } from "../../storage/store.ts";
import { commandFor } from "../execute.ts";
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

/** A validated request with its cost estimate. Making a plan starts no process. */
export interface BlamePlan extends BlameRequest {
  id: string;
  /** The tape's path. It is resolved once, since each fork changes what `last` and a name mean. */
  path: string;
  isInStore: boolean;
  /** The working folder of the forks. */
  cwd: string;
  tags: string[];
  /** The original run's exit code. */
  exitCode: number;
  search: Search;
  question: string;
  /** The saved trials of the same search, if that was stopped early. */
  earlier: Trial[];
  /** By step: what the recording spent from there on. */
  costFrom: Map<number, number>;
  /** By inferred step: the earlier one that a fork must start from, since their tools run at once. */
  liveWith: Map<number, number>;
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
  const { command, cwd } = await commandFor({ ...request, run: path });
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

  const unpriced = rows.find(isUnpriced);
  if (unpriced && request.maxCost !== undefined) {
    const lacks = unpriced.usage ? "has no known price" : "reports no token usage";
    throw new RetakeError("bad_usage", `--max-cost cannot be enforced, since ${unpriced.label} ${lacks}`, {
      hint: 'Give its price under "prices" in retake.config.json, or leave --max-cost out.',
    });
  }

  const search = { steps: rows.length, times };
  const costFrom = costsFromEachStep(rows);
  const estimate = estimateOf(search, rows);
  const liveWith = await stepsLiveTogether(store, path, rows);

  // A digest, since a command may hold a secret and a sidecar may be shared.
  const question = runIdFor(JSON.stringify([check, command, request.runTools ?? false]));
  const saved = isInStore ? (store.sidecar(id).blame as Partial<Blame> | undefined) : undefined;
  const isResumed = saved?.question === question && UNFINISHED.some((one) => one === saved.outcome);
  const earlier = isResumed ? (saved.trials ?? []) : [];
  const exitCode = summary.exitCode ?? (summary.status === "completed" ? 0 : 1);
  return {
    ...request,
    id,
    path,
    isInStore,
    cwd,
    tags,
    exitCode,
    search,
    question,
    earlier,
    costFrom,
    liveWith,
    estimate,
  };
}

async function stepsLiveTogether(
  store: Store,
  path: string,
  rows: OutlineRow[],
): Promise<Map<number, number>> {
  const inferred = rows.filter((row) => row.inferred);
  if (inferred.length === 0) return new Map();
  return withRun(store, path, ({ tape }) => {
    const loaded = new LoadedTape(tape);
    const pairs = inferred.map(({ n }) => [n, firstLiveWith(loaded, n)] as const);
    return new Map(pairs.filter(([n, first]) => first < n));
  });
}

function isUnpriced({ kind, status, costUsd }: OutlineRow): boolean {
  return kind === "model" && status === "ok" && typeof costUsd !== "number";
}

function costsFromEachStep(rows: OutlineRow[]): Map<number, number> {
  const costs = new Map<number, number>();
  let total = 0;
  for (const { n, costUsd } of rows.toReversed()) {
    total += costUsd ?? 0;
    costs.set(n, total);
  }
  return costs;
}

function estimateOf(search: Search, rows: OutlineRow[]): Estimate {
  const forks = expectedForks(search);
  const modelCalls = rows.filter(({ kind }) => kind === "model");
  // A fork may start anywhere, so a call is repeated by the share of forks that start at or before it.
  const repeats = ({ n }: OutlineRow) => (forks * n) / rows.length;
  const costUsd = modelCalls.reduce((sum, call) => sum + repeats(call) * (call.costUsd ?? 0), 0);
  const tools = rows.filter(({ kind }) => kind === "tool" || kind === "effect").map(({ label }) => label);
  return {
    forks,
    modelCalls: Math.ceil(modelCalls.reduce((sum, call) => sum + repeats(call), 0)),
    costUsd: rows.some((row) => isUnpriced(row) || row.costIsLowerBound) ? null : costUsd,
    tools: [...new Set(tools)],
  };
}
