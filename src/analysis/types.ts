import type { Json, JsonObject } from "../base/json.ts";
import type { Envelope } from "../tape/envelope.ts";
import type { CallStart, Encoded, HeaderList, Origin, Patches } from "../tape/events.ts";
import type { FileChange } from "../tape/file-events.ts";
import type { FinishReason, Message, ToolCall, ToolDefinition, Usage } from "../tape/messages.ts";

/** The views of a tape. All are plain JSON, so commands print them and the server sends them as they are. */

export type RunStatus = "running" | "completed" | "failed" | "interrupted";
/** `unknown`: the step ended, and the source of its import does not say whether it failed. */
export type StepStatus = "ok" | "error" | "aborted" | "open" | "unknown";

export interface ErrorView {
  name: string;
  message: string;
}

/** Each count is the sum of what is known, and `null` if nothing is. */
export interface Totals {
  modelCalls: number;
  toolCalls: number;
  inputTokens: number | null;
  outputTokens: number | null;
  cacheReadTokens: number | null;
  cacheWriteTokens: number | null;
  reasoningTokens: number | null;
  costUsd: number | null;
  /** Model calls whose cost is unknown or only a lower bound. If there are any, `costUsd` is a lower bound. */
  unpricedCalls: number;
  /** Model calls whose tokens are unknown. If there are any, the token counts are lower bounds. */
  uncountedCalls: number;
}

/** What a model provider billed for one step. */
export interface Spend {
  model: string | null;
  usage: Usage | null;
  costUsd: number | null;
  /** The step was also billed for something that has no known price. */
  costIsLowerBound?: true;
}

/** A judgement of a run. A run has one score of each name. */
export interface Score {
  name: string;
  value: number;
  comment: string | null;
}

/** The failed steps of one tool, or with `null` those that are not tool calls. */
export interface Failures {
  tool: string | null;
  count: number;
  firstStep: number;
}

export interface RunSummary {
  id: string;
  name: string | null;
  tags: string[];
  /** The conversation that the run is a turn of. */
  session: string | null;
  user: string | null;
  metadata: JsonObject;
  scores: Score[];
  /** Set on the run of a server's request. `path` has no query, and `status` is `null` until there is a response. */
  request: { method: string; path: string; status: number | null } | null;
  createdAt: string;
  /** The length of the last top-level conversation, its last reply included. */
  messageCount: number;
  status: RunStatus;
  forkedFrom: { run: string; step: number } | null;
  totals: Totals;
  /**
   * In a fork, the two parts of `totals`: reused from the parent run, and newly run. In an import, `reused` is what
   * another run counts, and is no part of `totals`. Otherwise `null`.
   */
  reused: Totals | null;
  spent: Totals | null;
  stepCount: number;
  failedSteps: number;
  /** In the order of their first steps. */
  failures: Failures[];
  durationMs: number;
  models: string[];
  exitCode: number | null;
  signal: string | null;
  error: ErrorView | null;
  command: string[] | null;
  gitCommit: string | null;
  /** The run that started this process or thread. With `isLauncher`, the run that this process started. */
  parent: { run: string; step: number | null; unlisted?: true; isLauncher?: true } | null;
  /** Set on the run of a request: the runs that hold its server's start-up. */
  startup?: string[] | undefined;
  patches: Patches | null;
  /** False for a run that can only be read: an import, or a tape with gaps or damage. */
  replayable: boolean;
  origin: Origin | null;
  /** Connections and processes that were detected but could not be recorded. */
  uncaptured: { what: string; target: string }[];
  /** The reason for each failure of the recorder. */
  gaps: string[];
  /** The last line was cut short, and is left out. */
  torn: boolean;
  /** File, line and problem. The summary then covers only what comes before that line. */
  damage: string | null;
}

interface StepBase {
  n: number;
  parent: number | null;
  status: StepStatus;
  /** Since the run's start. */
  startMs: number;
  /** `null` while open. */
  durationMs: number | null;
  error?: ErrorView;
  /** Served from the run that this one was forked from. */
  reused?: true;
  /** A fork supplied this step's result instead of running it. */
  injected?: true;
  /** A tool call that nothing captured. It is known from a reply and the request that carried its result. */
  inferred?: true;
}

export interface ModelStep extends StepBase, Spend {
  kind: "model";
  /** `null` for an imported call whose source does not say. */
  protocol: string | null;
  provider?: string;
  url?: string;
  httpStatus: number | null;
  text: string;
  reasoning?: string;
  toolCalls: ToolCall[];
  finishReason: FinishReason | null;
  /** The rest of the choices, where the request asked for several. */
  otherChoices?: Pick<ModelStep, "text" | "toolCalls" | "finishReason">[];
  streamed: boolean;
  firstChunkMs: number | null;
  /** A fork changed the request. Views show what was really sent. */
  patched?: true;
}

/** A step of any kind but `model` and `http`. It has a `Spend` if it is a live session with a model. */
export interface CallStep extends StepBase, Partial<Spend> {
  kind: CallStart["kind"];
  name: string;
  args: Encoded;
  result?: Encoded;
  /** The values of a tool that returned an iterator. */
  yielded?: Encoded[];
  /** The answer to a handshake, such as a WebSocket's 101. */
  httpStatus?: number;
  traffic?: Traffic;
  /** What a command wrote. */
  written?: OutputView[];
  /** The files that changed while the step ran. */
  files?: FileView[];
  callId?: string;
  via?: string;
  verdicts?: Verdict[];
}

export interface OutputView {
  fd: number;
  text: string;
  /** `text` leaves out the middle of a long output, or stands for a binary one. */
  truncated?: true;
}

export type FileView = Pick<FileChange, "path" | "change">;

export type Direction = "sent" | "received";

/** The messages that a step sent and received. */
export interface Traffic {
  /** Counts of all messages. A close by the program is not counted. */
  sent: number;
  received: number;
  /** In order. A long list keeps its start and its end, and `omitted` counts the messages between them. */
  messages: TrafficMessage[];
  omitted: number;
}

export interface TrafficMessage {
  /** Its place among the step's messages, from 1. */
  number: number;
  direction: Direction;
  /** Since the run's start. */
  atMs: number;
  /** The size of the whole content. */
  bytes: number;
  /** The content is in one of these three. */
  text?: string;
  base64?: string;
  value?: Encoded;
  /** `text` or `base64` holds only the start of the content. */
  truncated?: true;
  /** The program closed its side. On a WebSocket, `value` is then `{ code, reason }`. */
  end?: true;
}

/** It has a `Spend`, all unknown, if it is a request that a model provider bills, such as one for an image. */
export interface HttpStep extends StepBase, Partial<Spend> {
  kind: "http";
  method: string;
  url: string;
  httpStatus: number | null;
  /** Set if the request body was streamed. */
  requestBytes?: number;
  responseBytes: number;
  firstChunkMs: number | null;
}

export type StepView = ModelStep | CallStep | HttpStep;

/** A step without its payloads: a few hundred bytes, whatever the step holds. */
export interface OutlineRow extends StepBase, Partial<Spend> {
  kind: StepView["kind"];
  /** How many steps enclose it. */
  depth: number;
  /** The model, the tool's name, or the method and URL. */
  label: string;
  /** One-line previews: the arguments or the newest prompt, and the result or reply. */
  input: string;
  output: string;
  /** The tools that a reply asked for. */
  calls?: string[];
  httpStatus?: number | null;
  firstChunkMs?: number | null;
  verdicts?: Verdict[];
  /** The first of the files that it changed, and how many there are in all. */
  files?: FileView[];
  fileCount?: number;
}

/** The position of an event that is not a step. */
export interface Placed {
  atMs: number;
  /** The latest step that had started, or 0. */
  afterStep: number;
  /** The tool step that it happened inside. */
  within: number | null;
}

export interface Verdict extends Placed {
  hook: string;
  action: "continue" | "skip" | "terminate" | "error";
  reason?: string;
  call: { id: string; name: string; args: Encoded };
  /** The tool step that it concerns. A call that was stopped before it ran may have none. */
  step: number | null;
}

interface DecisionBase {
  id: string;
  options: string[];
  chosen: string;
  rationale: string;
  outcome: string | null;
  choseListedOption: boolean;
}

/** Made by `decide()`. */
export interface ExplicitDecision extends DecisionBase, Placed {
  derived: false;
  /** Epoch nanoseconds. */
  timestamp: string;
  meta: Json;
  /** The exact JSON, if it has an integer so long that `meta` may have rounded it. */
  metaText?: string;
}

/** A model's choice of a tool, derived from its reply. */
export interface DerivedDecision extends DecisionBase {
  derived: true;
  /** The model step that chose. */
  step: number;
  callId: string;
  args: Json;
  /** The step that ran the tool. If there is none, `outcome` is the tool result in the next request. */
  toolStep: number | null;
  status: StepStatus | "skipped" | "terminated" | "unanswered";
  verdicts: Verdict[];
}

export type DecisionView = ExplicitDecision | DerivedDecision;

/** What a timeline shows between steps. */
export type Note =
  | ({ type: "verdict" } & Verdict)
  | ({ type: "decision" } & ExplicitDecision)
  | ({ type: "notice"; name: string; detail: JsonObject } & Placed)
  | ({ type: "envelope"; envelope: Envelope } & Placed)
  | ({ type: "uncaptured"; what: string; target: string } & Placed)
  | ({ type: "gap"; reason: string } & Placed)
  /** Standard input. Typed keys that are no text are named, as in `[Enter]`. */
  | ({ type: "input"; isTyped: boolean; text: string } & Placed)
  /** Files that changed outside all steps. */
  | ({ type: "files"; files: FileView[] } & Placed);

export type FindingKind =
  "repeated_call" | "tool_error" | "unoffered_tool" | "cut_off" | "history_shrank" | "cache_broken";

export interface Finding {
  kind: FindingKind;
  /** Every step where it occurs, in order. */
  steps: number[];
  message: string;
}

/** What the run was given to work on or answered with, such as a server's request and its response. */
export interface InputView {
  kind: string;
  value: Encoded;
}

export interface Outline {
  summary: RunSummary;
  input: InputView | undefined;
  output: InputView | undefined;
  /** In step order. */
  rows: OutlineRow[];
  notes: Note[];
  findings: Finding[];
}

/** Messages that were replaced, dropped or added. `at` counts in the later call's messages. */
export interface MessageEdit {
  at: number;
  removed: Message[];
  added: Message[];
}

/** What changed since the previous call of the same conversation. */
export interface ContextChanges {
  /** `null` for a conversation's first call, where everything is new. */
  previous: number | null;
  edits: MessageEdit[];
  tools: { added: string[]; removed: string[]; changed: string[] };
  /** The model counts as a setting. An absent value is left out. */
  settings: { name: string; from?: Json; to?: Json }[];
}

/** What a model saw. For any other step: the conversation before it, including the last reply. */
export interface StepContext {
  /** The model step that this is the context of. `null` if none came before. */
  step: number | null;
  model: string | null;
  messages: Message[];
  tools: ToolDefinition[];
  settings: JsonObject;
  /** The provider held history from before this run, so earlier messages are missing. */
  partial: boolean;
}

/** `omittedBytes` is set where this is only the start of a long streamed body. */
export type RawBody = ({ text: string } | { base64: string }) & { omittedBytes?: number };

export interface RawExchange {
  request: { method: string; url: string; headers: HeaderList; body: RawBody | null };
  /** What the program asked for, where a fork patched it into `request`. */
  original: { url: string; body: RawBody | null } | null;
  response: {
    status: number;
    headers: HeaderList;
    body: RawBody;
    chunks: number;
    trailers?: HeaderList;
  } | null;
}

/** One thing that differs. A side that lacks it is left out. */
export interface FieldChange {
  /** Such as `args`, `result`, `text`, `toolCalls`, `system message`, `tools`, `verdicts` or `settings.temperature`. */
  field: string;
  a?: Json;
  b?: Json;
}

export interface Difference {
  change: "changed" | "added" | "removed";
  kind: StepView["kind"] | "input" | "decision" | "verdict" | "ending";
  label: string;
  /** Step numbers. `null` on the side that lacks the step, and for what is not a step. */
  a: number | null;
  b: number | null;
  /** Its position in A: its own step, or the step that it comes before. */
  at: number;
  changes: FieldChange[];
}

/** A field of `differences[index]`. */
export interface CarriedChange {
  index: number;
  field: string;
}

export interface RunDiff {
  identical: boolean;
  /** A step number of A, one past its end where B only adds steps, or `null` when identical. */
  firstDifference: number | null;
  a: RunSummary;
  b: RunSummary;
  /** B minus A. These figures do not count as differences. */
  delta: Record<"inputTokens" | "outputTokens" | "costUsd" | "durationMs", number | null>;
  differences: Difference[];
  /** Every step of both runs, side by side. */
  alignment: {
    a: number | null;
    b: number | null;
    change: Difference["change"] | "same";
    /** Differences in what the model was set up with, which an earlier step reported and this one still has. */
    carried?: CarriedChange[];
  }[];
}
