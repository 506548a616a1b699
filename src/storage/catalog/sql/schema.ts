import type { Generated } from "kysely";
import type { PassageKind, Sort } from "../types.ts";

export interface OfRun {
  run: string;
  project: string;
}

export interface RunRow extends OfRun {
  name: string | null;
  status: string;
  created_at: number;
  cost_usd: number | null;
  forked_from: string | null;
  started_by: string | null;
  /** The `RunSummary` as JSON. */
  summary: string;
}

export interface LabelRow extends OfRun {
  /** `failed` names a tool that failed, or is empty for any other step. `undated`, `unlisted` and `turnless` are empty. */
  kind: "tag" | "session" | "user" | "model" | "tool" | "failed" | "undated" | "unlisted" | "turnless";
  value: string;
}

/** `run` is the run of a request, and `startup` one of the runs that its header names. That one need not be stored. */
export interface StartupRow extends OfRun {
  startup: string;
}

/** What runs are sorted by. An unknown figure is -1. */
export type FigureRow = OfRun & Record<Sort, number>;

export interface CallRow extends OfRun {
  step: number;
  kind: "model" | "tool";
  name: string | null;
  /** As `quarterHourOf` writes it, or empty where the run has no times. */
  hour: string;
  failed: 0 | 1;
  unpriced: 0 | 1;
  duration_ms: number | null;
  input_tokens: number | null;
  output_tokens: number | null;
  cache_read_tokens: number | null;
  cache_write_tokens: number | null;
  reasoning_tokens: number | null;
  cost_usd: number | null;
}

export interface PassageRow extends OfRun {
  /** A hash of the step, kind and text, so that indexing a tape again adds only what is new. */
  digest: string;
  /** 0 for text that belongs to no step. */
  step: number;
  kind: PassageKind;
  text: string;
}

/** All of these tables are derived from tapes. */
export interface CatalogTables {
  runs: RunRow;
  labels: LabelRow;
  figures: FigureRow;
  startups: StartupRow;
  calls: CallRow;
  passages: PassageRow & { words: Generated<string> };
  /** A counter in several rows, so that writers seldom wait for one another. */
  revisions: { project: string; shard: number; revision: number };
}
