import type { HeaderList, Inference, InterimResponse, StepEnd, Uncaptured } from "../tape/events.ts";
import type { ErrorClass } from "../tape/values.ts";

/** The contract between the engine and a boundary, which is the code that intercepts one API. */

/** The engine, as seen from the code of one run, or of one tool in that run. */
export interface Engine {
  /** Starts a step. The engine either has `handler` run it, or serves its results from a tape. */
  step(call: Call, handler: StepHandler): StepHandle;
  /**
   * A value that differs between runs, such as the time: from the tape if it has one for `site`, else from
   * `produce`. A `site` that is costly to find may be a function, which returns `undefined` to opt out.
   */
  read<Value>(site: Site, produce: () => Value): Value;
  /** Registers something other than a step that will wake the program, so that it keeps its recorded order. */
  wake(source: WakeSource): Wake;
  /** Asks before doing something that cannot be recorded. True means that it must not be done. */
  blocked(attempt: Attempt): boolean;
}

export type Site = string | (() => string | undefined);

/** What the program asks for. Its `kind` must be in the table of `step-kinds.ts`. */
export type Call = HttpCall | NamedCall;

interface AnyCall {
  /** Set where the call does not go over HTTP/1. */
  transport?: "http2" | "websocket" | undefined;
}

export interface HttpCall extends AnyCall {
  kind: "http";
  method: string;
  url: string;
  /** Names are in lower case. */
  headers: HeaderList;
  body: string | Uint8Array | undefined;
  /** The body is still to come, through `StepHandle.send`. */
  streamed?: true | undefined;
}

export interface NamedCall extends AnyCall {
  kind: string;
  name: string;
  args: unknown;
  /** The model's id for this call. */
  callId?: string | undefined;
  /** The framework adapter that intercepted the call. */
  via?: string | undefined;
  /** Set by the engine, for a tool call that it knows only from the wire. */
  inferred?: Inference | undefined;
  /** How many steps had begun when the call's `tool()` wrapper was made. */
  wrappedAfter?: number | undefined;
  /** `"run"` runs the call again on replay. */
  replay?: "serve" | "run" | undefined;
  /** The key of a child process. A child that runs again is matched by this alone, since arguments hold ports. */
  child?: string | undefined;
  /** Classes that recorded errors are restored to. */
  errors?: readonly ErrorClass[] | undefined;
  /** False where the caller is known to expect no promise. */
  isAsync?: boolean | undefined;
  /** Set for a statement that controls a transaction which is really open, so that no fork may withhold it. */
  mustBeSent?: boolean | undefined;
  /** Headers that are sent with the call. They are searched for credentials, and never stored. */
  headers?: HeaderList | undefined;
}

/** A request as a fork's patches changed it. */
export interface PatchedRequest {
  url: string;
  headers?: HeaderList | undefined;
  body: string;
}

/** The boundary's side of one step. */
export interface StepHandler {
  /**
   * Really does the call, and gives each result to `step.deliver` or `step.deliverLater`. A call that was
   * streamed may have its whole body by now.
   */
  run(step: StepHandle, call: Call, patched: PatchedRequest | undefined): void;
  /** Gives the program a result, live or served. The result is already on the tape. */
  receive(delivery: Delivery): void;
  /** Really sends what was given to `step.send`. It is called only after `run`. */
  transmit?(outgoing: Outgoing): void;
  /** Whether the program may end without waiting for this step, as with a response that it never read. */
  isIdle?(): boolean;
  /** The run has ended while this step was being served, so no more results will come. */
  abandoned?(): void;
}

/** The engine's side of one step. */
export interface StepHandle {
  /** The step's number, once it has begun. */
  readonly n: number;
  readonly isOpen: boolean;
  /** True if it began as a served step, also once a fork has opened it again. */
  readonly wasServed: boolean;
  /** Set for a live statement that must change nothing. */
  readonly isReadOnly: boolean;
  /** Stops a replay or a fork, because this live step cannot be done safely. */
  refuse(reason: string): void;
  /** The engine for code that runs inside this step. */
  readonly inner: Engine;
  /** Reports what the program sends after the step has started. `from` is the engine of the sending code. */
  send(outgoing: Outgoing, from?: Engine): void;
  /** Records a result and passes it to `receive` now. This is for what the program itself caused. */
  deliver(delivery: Delivery): void;
  /**
   * Like `deliver`, in an event-loop turn of its own, as replay does. The order of results then never depends
   * on how many microtasks an SDK takes. Calls keep their order.
   */
  deliverLater(delivery: Delivery): Promise<void>;
}

export interface ResponseHead {
  type: "response";
  status: number;
  statusText: string;
  headers: HeaderList;
  redirectedTo?: string | undefined;
  /** The 1xx responses that came before it. */
  interim?: InterimResponse[] | undefined;
}

export interface Data {
  type: "data";
  bytes: Uint8Array;
  /** The compressed bytes that `bytes` were decoded from. They are what the program sent, or is given. */
  encoded?: Uint8Array | undefined;
  /** The `content-encoding` that was undone, which may not be the one that the header names. */
  coding?: string | undefined;
}

/** Bytes that a command wrote to one of its descriptors. */
export interface Output {
  type: "output";
  fd: number;
  bytes: Uint8Array;
  /** The command has closed the descriptor. */
  isLast?: boolean | undefined;
  /** The tool step that these bytes answer. Served output has one only where that tool is skipped. */
  tool?: number | undefined;
}

/** A WebSocket message, or an item that an iterator yields. */
export interface Value {
  type: "value";
  value: unknown;
}

export interface Ending {
  type: "end";
  outcome: StepEnd["outcome"];
  /** What was returned or thrown. */
  value?: unknown;
  trailers?: HeaderList | undefined;
  /** The call returned or threw without a promise. */
  sync?: boolean | undefined;
  /** A fork gave this answer in place of running the call. */
  injected?: boolean | undefined;
  /** The replay has stopped, and fails every call. The program may not be waiting for this one. */
  refused?: boolean | undefined;
}

/** One piece of a step's result. It looks the same whether it is live or served. */
export type Delivery =
  ResponseHead | Data | Output | Value | { type: "iterator"; async: boolean; awaited: boolean } | Ending;

export type Outgoing = Data | Value | { type: "end"; value?: unknown };

export type WakeSource = TimerSource | EventSource;

export interface TimerSource {
  type: "timer";
  /** The place in application code that set the timer. A library's own timer has none, and keeps real time. */
  site: Site;
  /** Given for a one-shot timer, which may be a library's wait before a retry. */
  ms?: number | undefined;
  /** False once the timer has been cleared. */
  isPending(): boolean;
  /** Runs the callback ahead of real time. With `isLast`, the real timer must not fire later. */
  fireEarly(isLast: boolean): void;
}

/** Something that has really happened, such as a child's exit. Replay can only delay it. */
export interface EventSource {
  type: "child" | "signal" | "client" | "subscription";
  key: string;
  /** Passes on the event that `Wake.isDue` held back. */
  release(): void;
}

export interface Wake {
  /** Call this when the source really fires. False means that the program must not see it yet. */
  isDue(): boolean;
}

export type Attempt =
  | Uncaptured
  /** Traffic that a run can do without, such as telemetry. Blocking it does not stop the replay. */
  | { what: "optional" }
  /** Traffic that only tapes of this format leave out. It is blocked only while such a tape is served. */
  | { what: "optional"; inFormat: number };
