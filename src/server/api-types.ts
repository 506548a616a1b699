import type { BlameView, OutlineHead, Remarks, StepRow } from "../analysis/paged-outline.ts";
import type {
  ContextChanges,
  Difference,
  RunDiff,
  RunSummary,
  StepContext,
  StepView,
} from "../analysis/types.ts";
import type { Json } from "../base/json.ts";
import type { RunPage } from "../storage/catalog/types.ts";
import type { ToolCall } from "../tape/messages.ts";
import type { Launched } from "./backend.ts";

/** What the API answers, beyond the views of `inspect` and `catalog`. The web app imports these. */

export type { Mark, StepRow } from "../analysis/paged-outline.ts";
export type { Session as SessionView } from "./backend.ts";

export interface RunList extends RunPage {
  total: number;
  /** Parents of forks and child processes on this page, where they are not on it themselves. */
  ancestors: RunSummary[];
}

export interface RunView extends OutlineHead {
  blame: BlameView | null;
  revision: string;
  /** The share of the tape that has been read. Below 1, everything here covers only that much. */
  progress: number;
  /** What a fork or replay would execute. `null` where this server cannot start one. */
  command: string[] | null;
}

export interface StepPage {
  steps: StepRow[];
  next: number | null;
}

export interface FoundSteps {
  steps: number[];
}

export interface StepDetail extends Remarks {
  step: StepView;
  /** Of a model call. `omitted` earlier messages come before `messages`, unless the whole was asked for. */
  context: (StepContext & { omitted: number }) | null;
  /** Of a model call. A conversation's first call has no edits. */
  changes: ContextChanges | null;
}

/** What the fork dialog starts from: the step and its conversation as recorded. */
export interface ForkDefaults {
  kind: StepView["kind"];
  result: Json;
  toolCalls: ToolCall[];
  system: string;
  model: string;
  /** The tools before the step, which a fork does not run again. */
  skippedTools: string[];
}

export interface DiffView extends Pick<RunDiff, "identical" | "firstDifference" | "a" | "b" | "delta"> {
  /** Both runs side by side. */
  lines: DiffLine[];
}

export interface DiffLine {
  a: number | null;
  b: number | null;
  /** `index` is where to ask for its changes. */
  difference?: Pick<Difference, "change" | "kind" | "label" | "at"> & { index: number; fields: string[] };
}

export interface JobView {
  id: string;
  kind: "fork" | "replay";
  source: string;
  /** The fork, once its tape exists. */
  run: string | null;
  messages: string[];
  /** One of these two is set when it is over. */
  result: Launched | null;
  error: { message: string; hint?: string | undefined } | null;
}

/** One server-sent event. */
export interface Change {
  kind: "catalog" | "run" | "job";
  id: string | null;
  revision: string;
}
