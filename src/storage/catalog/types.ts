import type { RunSummary } from "../../analysis/types.ts";

/** Every condition must hold. `name`, `model` and `tool` match exactly, with `*` for any text. */
export interface RunFilter {
  name?: string | undefined;
  tags?: readonly string[] | undefined;
  /** Exactly one of these, as the run has it stored. */
  session?: readonly string[] | undefined;
  user?: readonly string[] | undefined;
  status?: RunSummary["status"] | undefined;
  model?: string | undefined;
  tool?: string | undefined;
  /** Runs with a failed step, and with `tool` those in which that tool failed. */
  errors?: boolean | undefined;
  /** Runs that `stats` counts for exactly this model or tool: they made the call, and did not take it from a parent. */
  ranModel?: string | undefined;
  ranTool?: string | undefined;
  /** When the run started, in epoch milliseconds. `since` is inclusive and `until` is not. A run with no times passes neither. */
  since?: number | undefined;
  until?: number | undefined;
  minCostUsd?: number | undefined;
  maxCostUsd?: number | undefined;
  /** Forks of any of these runs, or with `null` only runs that are not forks. */
  forkOf?: readonly string[] | null | undefined;
  /** Runs started by any of these, or with `null` only runs that no other started. */
  startedBy?: readonly string[] | null | undefined;
  /** Requests that name any of these runs as their server's start-up. */
  startup?: readonly string[] | undefined;
  ids?: readonly string[] | undefined;
  idPrefix?: string | undefined;
  /** Also the runs that are otherwise found only by id: launchers, and the start-up of servers. */
  unlisted?: boolean | undefined;
}

export const SORTS = ["cost", "duration", "tokens"] as const;
export type Sort = (typeof SORTS)[number];

export interface RunQuery extends RunFilter {
  /** Greatest first, and unknown last. Without it, newest first. */
  sort?: Sort | undefined;
  limit: number;
  /** The `next` of the page before. */
  cursor?: string | undefined;
}

export interface RunPage {
  runs: RunSummary[];
  next: string | null;
}

export type PassageKind =
  | "name"
  | "system"
  | "user"
  | "assistant"
  | "reasoning"
  | "tool_call"
  | "tool_result"
  | "statement"
  | "rows"
  | "error"
  | "request"
  | "response"
  | "decision"
  | "hook";

export interface SearchQuery extends RunFilter {
  /** Words that must all occur in one message, each as a word or the start of one. Quotes make a phrase. */
  text: string;
  limit: number;
  offset?: number | undefined;
}

export interface SearchHit {
  run: string;
  name: string | null;
  createdAt: string;
  /** The run's source has no times, so `createdAt` is when it was imported. */
  undated?: true;
  /** The first step that holds the text. `null` for the run's name, request and response, or a decision made before any step. */
  step: number | null;
  kind: PassageKind;
  snippet: string;
  /** Where the words are in `snippet`. */
  highlights: [start: number, end: number][];
}

export interface SearchPage {
  /** Newest run first, then in step order. */
  hits: SearchHit[];
  hasMore: boolean;
}

export const GROUPINGS = ["model", "tool", "name", "tag", "day", "hour"] as const;
export type Grouping = (typeof GROUPINGS)[number];

/** Here `model` and `tool` also narrow the calls that are counted. */
export interface StatsQuery extends RunFilter {
  by: Grouping;
  /** The IANA time zone whose days are used. UTC by default. */
  timeZone?: string | undefined;
}

/** Steps that a fork took from its parent are left out: nothing was spent on them. Unknown is `null`. */
export interface Measures {
  runs: number;
  calls: number;
  modelCalls: number;
  toolCalls: number;
  errors: number;
  errorRate: number | null;
  inputTokens: number | null;
  outputTokens: number | null;
  cacheReadTokens: number | null;
  cacheWriteTokens: number | null;
  reasoningTokens: number | null;
  /** The share of input tokens that were read from the provider's cache. */
  cacheHitRate: number | null;
  costUsd: number | null;
  /** As in a run's totals: where either is above 0, the cost or the token counts are lower bounds. */
  unpricedCalls: number;
  uncountedCalls: number;
  p50Ms: number | null;
  p95Ms: number | null;
}

export interface Stats {
  by: Grouping;
  /** Days, and hours (in UTC, as `2026-01-31T09`), in order; others by cost, then calls. A `null` key is no value. */
  groups: (Measures & { key: string | null })[];
  total: Measures;
}

export interface Facet {
  value: string;
  runs: number;
}

/** The most common values to filter by. */
export type Facets = Record<"names" | "tags" | "models" | "tools" | "statuses", Facet[]>;

/** One project's runs. Each answer is up to date with the tapes as they were when it was asked for. */
export interface Catalog {
  runs(query: RunQuery): Promise<RunPage>;
  count(filter: RunFilter): Promise<number>;
  search(query: SearchQuery): Promise<SearchPage>;
  stats(query: StatsQuery): Promise<Stats>;
  /** With `text`, only the values that contain it, in any letter case. */
  facets(text?: string): Promise<Facets>;
  /** Changes whenever a run has been added, changed or removed. Cheap enough to poll. */
  revision(): Promise<string>;
}
