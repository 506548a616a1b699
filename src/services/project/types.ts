import type { BlameView, OutlineHead, Remarks, StepRow } from "../../analysis/paged-outline.ts";
import type {
  CarriedChange,
  ContextChanges,
  Difference,
  FileView,
  RunDiff,
  StepContext,
  StepView,
} from "../../analysis/types.ts";
import type { Json } from "../../base/json.ts";
import type { ToolCall } from "../../tape/messages.ts";

/** What a project's services take and return. All results are plain JSON. */

export interface RunView extends OutlineHead {
  blame: BlameView | null;
  revision: string;
  /** The share of the tape that has been read. Below 1, everything here covers only that much. */
  progress: number;
  /** What a fork or replay would execute. `null` where none can be started. */
  command: string[] | null;
}

export interface StepPage {
  steps: StepRow[];
  next: number | null;
}

/** A step's detail, cut down to what one page shows. */
export interface StepDetailView extends Remarks {
  step: StepView;
  /** Set for a model call. `omitted` counts the earlier messages that are left out. */
  context: (StepContext & { omitted: number }) | null;
  /** Set for a model call. A conversation's first call has no edits. */
  changes: ContextChanges | null;
}

/** The recorded values that a fork at a step can change. */
export interface ForkDefaults {
  kind: StepView["kind"];
  result: Json;
  toolCalls: ToolCall[];
  system: string;
  model: string;
  /** The tools before the step, which a fork does not run again. */
  skippedTools: string[];
  /** The inferred tools before it, and the commands that call a model. A fork cannot skip these. */
  rerunTools: string[];
  rerunCommands: string[];
  isInferred: boolean;
  /** The first later step that is not inside this one. A fork that keeps this step as it was is cut there. */
  nextStep: number | null;
}

export interface FolderView {
  /** `change` is what the run had done to the file by then. Only a file that `isRecorded` has a content to show. */
  files: { path: string; change: FileView["change"] | null; isRecorded: boolean }[];
  omitted: number;
}

export type FileContent =
  | { type: "text"; text: string }
  | { type: "absent" }
  /** `reason` completes "The file …". */
  | { type: "unavailable"; reason: string };

export interface FileVersions {
  before: FileContent;
  after: FileContent;
}

export interface DiffView extends Pick<RunDiff, "identical" | "firstDifference" | "a" | "b" | "delta"> {
  /** Both runs side by side. */
  lines: DiffLine[];
}

export interface DiffLine {
  a: number | null;
  b: number | null;
  /** `index` identifies the difference in a request for its changes. */
  difference?: Pick<Difference, "change" | "kind" | "label" | "at"> & { index: number; fields: string[] };
  carried?: CarriedChange[] | undefined;
}

export interface Upload {
  /** Used in messages, and never as a path. */
  name: string;
  data: AsyncIterable<Uint8Array>;
}

export interface Imported {
  format: string;
  runs: { id: string; name: string | null }[];
  warnings: string[];
}

/** Says that something has a new revision, and should be fetched again. */
export interface Change {
  kind: "catalog" | "run" | "job";
  id: string | null;
  revision: string;
}

/** Takes the run that would count each response, and resolves to the responses that another run counts, with that run. */
export type ClaimResponses = (runs: ReadonlyMap<string, string>) => Promise<ReadonlyMap<string, string>>;
