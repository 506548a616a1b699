import type { Json, JsonObject } from "../base/json.ts";
import type { Envelope } from "./envelope.ts";
import type { FileEvent } from "./file-events.ts";
import type { ModelReply } from "./messages.ts";

/** Every line of a tape. docs/tape-format.md is the specification; the two change together. */

export const FORMAT_VERSION = 2;
export const RULE_VERSIONS = { match: 2, clock: 2 } as const;

/** A JavaScript value in the encoding of `values.ts`. */
export type Encoded = Json;

export interface TapeHeader {
  type: "header";
  format: "retake";
  version: number;
  rules: { match: number; clock: number };
  id: string;
  name: string | null;
  tags: string[];
  /** ISO time. Every event's `t` counts from here. */
  createdAt: string;
  /** For display only: what is executed never comes from a tape. `null` for library and imported runs. */
  command: string[] | null;
  gitCommit: string | null;
  /** The process or thread that was recorded. Absent from imported runs. */
  process?: ProcessInfo;
  /** Set where the run is linked to another, which as a rule started it. */
  parent?: Starter;
  /** In place of `parent`, where that process is only a launcher. Its tape is then linked to this one. */
  launchedBy?: Starter;
  forkedFrom?: { run: string; step: number };
  /**
   * Set on the run of a request: the runs that hold what its server did to start, and what earlier requests set up.
   * Many requests name the same ones. The first is the run of the server's command.
   */
  startup?: string[];
  patches?: Patches;
  /** Request body fields that matching leaves out, as dotted paths. */
  ignoreFields?: string[];
  /** Set on imported runs, which can be read but not replayed. */
  origin?: Origin;
}

export interface Starter {
  run: string;
  /** Tells apart the children of one process. */
  key: string;
  /** The tool step that it was started in. */
  step?: number;
  /** The child was given its parent's stdout. */
  hasStdout?: true;
  /** It is a launcher of the run, or another start of the run's program, so lists show the run alone. */
  unlisted?: true;
}

export interface ProcessInfo {
  entry: "program" | "function" | "proxy" | "request";
  /** The main script, relative to the working folder. */
  script: string | null;
  /** The installed package that was launched. Its clock, timers and randomness are recorded like the application's. */
  package?: string | undefined;
  /** The working, home and temporary folders, in that order. A fork's are followed by its parent's. */
  folders?: string[] | undefined;
  node: string;
  timeZone: string | null;
  host: string;
  pid: number;
  /** On Linux, when that process started, in clock ticks since boot. */
  startTick?: number | undefined;
  /** On Linux, identifies the boot and the namespace in which `pid` has its meaning. */
  pidNamespace?: string | undefined;
}

export interface Patches {
  model?: string;
  system?: string;
}

export interface Origin {
  format: string;
  /** What the source did not hold, in words fit to show, such as "token usage". */
  lacks: string[];
  /** The source says that some of its own data was dropped or cut off. */
  incomplete?: true;
  meta?: JsonObject;
}

/** Literal text, or `[offset, length]` to copy from the base, in UTF-16 code units. */
export type DeltaOp = string | [offset: number, length: number];

export type StoredBody = { text: string } | { base: number; delta: DeltaOp[] } | { base64: string };

export type HeaderList = [name: string, value: string][];

interface Timed {
  /** Milliseconds since the header's `createdAt`. */
  t: number;
}

interface StepStartBase extends Timed {
  type: "step.start";
  n: number;
  parent?: number;
  /** In a fork: served from the parent run, so nothing was spent on it. */
  reused?: true;
}

/** Whether an HTTP step is a model call is decided on reading, from its path and body. */
export interface HttpStart extends StepStartBase {
  kind: "http";
  method: string;
  url: string;
  headers?: HeaderList;
  body?: StoredBody;
  /** The body is not in `body`. It follows as `step.send` events, because it was long or still being written. */
  streamed?: true;
  /** The request really sent, where a fork patched it. A delta here is against this step's own `body`. */
  sent?: { url: string; body: StoredBody };
}

/** A model call known from an import, without its HTTP exchange. `body` is the JSON of a `ModelRequest`. */
export interface ModelStart extends StepStartBase {
  kind: "model";
  provider?: string;
  /** The protocol that the call was made in, where the source says. `body` is not in it. */
  protocol?: string;
  /** It asked for embeddings, so it is no turn of a conversation. */
  embedding?: true;
  body: StoredBody;
  /** This call saw that step's messages and reply first, then the messages in `body`. Empty `tools` inherit. */
  continues?: number;
}

/**
 * The set of kinds is open, so a tape may hold any string here. This one literal represents all the others,
 * because a union with `string` could not be narrowed.
 */
export type OtherKind = "(other)";

/** Every kind but `http` and `model` is a name and arguments. A WebSocket's name is its URL. */
export interface CallStart extends StepStartBase {
  kind: "tool" | "effect" | "websocket" | "process" | "db" | "dns" | OtherKind;
  name: string;
  args: Encoded;
  /** The model's id for this call, where known. */
  callId?: string;
  /** The framework adapter that intercepted it. */
  via?: string;
  /** For a call through `tool()`: how many steps had begun when that wrapper was made, where known. */
  wrappedAfter?: number;
  /** Of a process: the key that its own tape has as `parent.key`, if it made one. */
  child?: string;
  /** Set for a tool call that nothing captured, and that is known from a reply and the request with its result. */
  inferred?: Inference;
}

export interface Inference {
  /** The step whose reply asked for the call. */
  askedBy: number;
  /** How long before this event that reply had arrived. */
  ranMs: number;
}

export type StepStart = HttpStart | ModelStart | CallStart;

/** The status line and headers of an HTTP response, or of the answer to a WebSocket handshake. */
export interface StepResponse extends Timed {
  type: "step.response";
  n: number;
  status: number;
  statusText?: string;
  headers: HeaderList;
  /** The final URL, after a redirect. */
  redirectedTo?: string;
  /** The 1xx responses that came before it. */
  interim?: InterimResponse[];
}

export interface InterimResponse {
  status: number;
  statusText: string;
  headers: HeaderList;
}

/** Bytes that the program received, as `text` or `base64`. */
export interface Bytes {
  text?: string;
  base64?: string;
  /** Bytes received so far that later events hold: an unfinished character, or what may begin a secret. */
  held?: number;
}

/** One piece of a step's traffic: bytes of a body, or a whole `value`, such as a message or a yielded item. */
export interface Payload extends Bytes {
  value?: Encoded;
}

/** The program sent this after the step had started. */
export interface StepSend extends Timed, Payload {
  type: "step.send";
  n: number;
  /** The tool step whose code sent it, on a connection that was opened outside that tool. */
  tool?: number;
  /** The program sends no more. On a WebSocket, `value` is then its `{ code, reason }`. */
  end?: true;
}

export interface StepReceive extends Timed, Payload {
  type: "step.receive";
  n: number;
  /** The `content-encoding` that was undone, or "identity" for bytes that could not be decoded. */
  coding?: string;
  /** The descriptor that a process wrote these bytes to. */
  fd?: number;
  /** The process has closed that descriptor. */
  end?: true;
  /** The tool step that had written to the process, and that this output answers. */
  tool?: number;
}

/** The tool returned an iterator. Its values follow as `step.receive`. */
export interface StepIterator extends Timed {
  type: "step.iterator";
  n: number;
  async: boolean;
  /** The iterator came inside a promise. */
  awaited?: true;
}

export interface StepEnd extends Timed {
  type: "step.end";
  n: number;
  /**
   * `aborted`: the program's own signal ended it. `cancelled`: the program stopped reading.
   * `unknown`: an import's source does not say whether it failed.
   */
  outcome: "ok" | "error" | "aborted" | "cancelled" | "unknown";
  result?: Encoded;
  error?: Encoded;
  /** The tool returned or threw without a promise. */
  sync?: true;
  /** A fork answered this step in place of running it. */
  injected?: true;
  trailers?: HeaderList;
  /** A compressed response as the server sent it: base64 for each `step.receive` event. */
  encoded?: string[];
  /** The reply of a `model` step, and its price where the source states one. */
  reply?: ModelReply;
  costUsd?: number;
}

/** A long base64 run, stored once and referred to as `<blob:HASH>`. */
export interface BlobEvent extends Timed {
  type: "blob";
  hash: string;
  data: string;
}

/** Successive results of one clock or random source, read at one place in the program. */
export interface ReadsEvent extends Timed {
  type: "reads";
  site: string;
  /** The tool step they were made in. */
  step?: number;
  values: Encoded[];
}

/** The value of a read that was withheld as a possible key, once the program has shown it on the tape as an id. */
export interface RevealedEvent extends Timed {
  type: "revealed";
  number: number;
  value: Encoded;
}

/** Something woke the program: one of its own timers, a signal, a message from a worker or a subscription, or a client that left. */
export interface WakeEvent extends Timed {
  type: "wake";
  source: "timer" | "signal" | "child" | "client" | "subscription";
  key: string;
  step?: number;
}

/** How a terminal takes keys: a line at a time with an echo, one at a time, or as a password is asked for. */
export type TypingMode = "line" | "raw" | "hidden";

export interface StdinEvent extends Timed, Bytes {
  type: "stdin";
  /** Set where it was typed on a terminal. */
  mode?: TypingMode;
  /** How many bytes the program had printed there since the last key, and since the last result of a step. */
  shown?: number;
  end?: true;
  /** The tool or the command that was reading. */
  step?: number;
}

export interface StdoutEvent extends Timed, Bytes {
  type: "stdout";
}

/** How the terminal looked to a program that read standard input, which decides what it prints. Each change is one more. */
export interface TerminalEvent extends Timed {
  type: "terminal";
  stdinIsTty: boolean;
  stdoutIsTty: boolean;
  stderrIsTty?: boolean | undefined;
  columns?: number;
  rows?: number;
  /** Such as `TERM`. */
  variables?: Record<string, string>;
  /** It was the pseudo-terminal of a program that is not Node. */
  pty?: true;
  /** The program draws a screen from here on, and what it prints is not recorded. */
  screen?: true;
  /** The command that had this terminal, where that is not the process itself. */
  step?: number;
}

/** Names of secret environment variables that were set. `late` ones appeared after start-up. */
export interface SecretsEvent extends Timed {
  type: "secrets";
  names: string[];
  /** For a variable that held a JWT, its header and time claims, which its dummy is given. */
  jwts?: Record<string, string>;
  /** The variables that held only a public key, with their values. A program could not parse a dummy. */
  publicKeys?: Record<string, string>;
  late?: true;
}

/** What a check of an incoming request's credentials gave, or the claims of one of its tokens. */
export interface CredentialEvent extends Timed {
  type: "credential";
  site: string;
  value: Json;
}

/** A connection or process that was seen but could not be recorded. */
export interface UncapturedEvent extends Timed {
  type: "uncaptured";
  what:
    | "websocket"
    | "http2"
    | "socket"
    | "process"
    | "udp"
    | "dns"
    | "signal"
    | "addon"
    /** A database statement that its driver streams, such as `COPY`. */
    | "statement"
    /** A database's message to a listener. */
    | "notification"
    | "message"
    | "stray"
    /** Traffic that the proxy passed on unread. A replay refuses it, and goes on. */
    | "tunnel";
  target: string;
  /** The package whose code it was, where known. */
  via?: string | undefined;
}

export type Uncaptured = Pick<UncapturedEvent, "what" | "target" | "via">;

/** The recorder failed here, and says what is missing. */
export interface GapEvent extends Timed {
  type: "gap";
  reason: string;
}

/** What the run was given to work on, such as the request that a server received. */
export interface RunInput extends Timed {
  type: "run.input";
  kind: string;
  value: Encoded;
}

/** What the run answered with, such as a server's response. */
export interface RunOutput extends Timed {
  type: "run.output";
  kind: string;
  value: Encoded;
}

/** Where a tape holds several, the last one stands. */
export interface RunEnd extends Timed {
  type: "run.end";
  status: "completed" | "failed" | "interrupted";
  exitCode?: number;
  signal?: string;
  /** The tool step whose code ended the process. */
  exitedIn?: number;
  /** The function has ended, but steps of it are still being recorded. */
  lingering?: true;
  /** The stream that the function returned has just come to its end, or been cancelled by its reader. */
  stream?: "ended" | "cancelled";
  /** What a recorded function returned or threw. */
  value?: Encoded;
  error?: Encoded;
}

/** One hook's answer to a call that it was asked about. */
export interface HookVerdict {
  type: "hook";
  hook: string;
  call: { id: string; name: string; args: Encoded };
  action: "continue" | "skip" | "terminate" | "error";
  reason?: string;
}

export interface DecisionMade {
  type: "decision";
  id: string;
  /** Epoch nanoseconds. */
  timestamp: string;
  options: string[];
  chosen: string;
  rationale: string;
  /** JSON text, so that numbers and key order survive exactly. */
  meta: string;
}

export interface DecisionOutcome {
  type: "decision.outcome";
  id: string;
  outcome: string;
}

export interface EnvelopeEmitted {
  type: "envelope";
  envelope: Envelope;
}

/** An adapter's note that calls to these tools need no tool step: a handoff, an output tool, a refused call. */
export interface ToolsAccounted {
  type: "accounted";
  tools: string[];
  via: string;
  reason: string;
}

/** A lifecycle notice, such as a compaction or a switch of model. */
export interface Notice {
  type: "notice";
  name: string;
  detail?: JsonObject;
}

/** Whose run this is. A later event replaces `session` and `user`, and adds to `tags` and `metadata`. */
export interface Labels {
  type: "labels";
  session?: string | undefined;
  user?: string | undefined;
  tags?: string[] | undefined;
  metadata?: JsonObject | undefined;
  /** In an import: each is `{ name, value, comment }`. */
  scores?: Json[] | undefined;
}

/** What a program says about itself. Replay neither serves nor matches these. */
export type Annotation =
  HookVerdict | DecisionMade | DecisionOutcome | EnvelopeEmitted | ToolsAccounted | Notice | Labels;

/** `step` is the tool step that it was made in. */
export type AnnotationEvent = Annotation & Timed & { step?: number };

export type StepEvent = StepStart | StepResponse | StepSend | StepReceive | StepIterator | StepEnd;

export type TapeEvent =
  | StepEvent
  | BlobEvent
  | ReadsEvent
  | RevealedEvent
  | WakeEvent
  | StdinEvent
  | StdoutEvent
  | TerminalEvent
  | SecretsEvent
  | CredentialEvent
  | UncapturedEvent
  | GapEvent
  | FileEvent
  | RunInput
  | RunOutput
  | RunEnd
  | AnnotationEvent;

/** An event before the writer stamps it. */
export type Untimed<Event> = Event extends unknown ? Omit<Event, "t"> : never;

export function isStepEvent(event: TapeEvent): event is StepEvent {
  return event.type.startsWith("step.");
}

/** The value of the first header called `name`, which is given in lower case. */
export function headerOf(headers: HeaderList | undefined, name: string): string | undefined {
  return headers?.find(([other]) => other.length === name.length && other.toLowerCase() === name)?.[1];
}
