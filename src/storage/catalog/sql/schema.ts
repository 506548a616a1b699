import type { Generated } from "kysely";
import type { PassageKind } from "../types.ts";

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
  kind: "tag" | "model" | "tool";
  value: string;
}

export interface CallRow extends OfRun {
  step: number;
  kind: "model" | "tool";
  name: string | null;
  /** As `quarterHourOf` writes it. */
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
  calls: CallRow;
  passages: PassageRow & { words: Generated<string> };
  /** A counter in several rows, so that writers seldom wait for one another. */
  revisions: { project: string; shard: number; revision: number };
}
