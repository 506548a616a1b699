import type { Divergence } from "../../base/divergence.ts";

/** One fork, and the result of its check. */
export interface Trial {
  step: number;
  run: string;
  passed: boolean;
  exitCode: number;
  /** What its live model calls cost. `null` where none has a known price. */
  costUsd: number | null;
  /** The cost leaves out something that has no known price. */
  costIsLowerBound?: true;
}

/** All the trials at one step. */
export interface Probe {
  step: number;
  trials: number;
  passes: number;
  rate: number;
  /** The 95% Wilson interval of the pass rate. */
  interval: [low: number, high: number];
}

export type BlameOutcome =
  | "found"
  /** The run itself passes the check. */
  | "already_good"
  /** No fork from step 1 passed. */
  | "never_good"
  /** Passes are too rare to tell where they stop. */
  | "inconclusive"
  /** The check both failed and passed the same output. */
  | "inconsistent_check"
  | "max_cost"
  | "interrupted"
  /** A fork diverged before its step. */
  | "diverged";

/** What `blame --json` prints, and what the run's sidecar holds under `blame`. */
export interface Blame {
  run: string;
  check: string;
  /** The last step from which the run can still turn out well, or `null` where the evidence names none. */
  step: number | null;
  outcome: BlameOutcome;
  message: string;
  /** The probability, given the trials, that no later step than the last one with a pass can recover. */
  confidence: number | null;
  /** The steps still in question, if the search ended without naming one. */
  range: [from: number, to: number] | null;
  probes: Probe[];
  trials: Trial[];
  costUsd: number | null;
  /** The cost leaves out something that has no known price. */
  costIsLowerBound?: true;
  divergence: Divergence | null;
  /** A digest of the check and the command. A later search with the same digest can resume from these trials. */
  question: string;
}
