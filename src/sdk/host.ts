import type { Score } from "../analysis/types.ts";
import { shared } from "../base/shared.ts";
import type { Annotation, HeaderList } from "../tape/events.ts";
import type { ErrorClass } from "../tape/values.ts";

/**
 * How `tool()`, hooks and adapters reach the current run. The CLI preloads one copy of Retake and the program may import
 * another, so the two meet on a global and this interface only ever grows.
 */
export interface ActiveRun {
  readonly runId: string;
  readonly parentRunId: string | undefined;
  /** How many steps have begun. */
  readonly stepCount: number;
  /** Makes a tool or effect a step. `run` executes, unless the step is served from a tape. */
  call<Result>(call: FunctionCall, run: () => Result): Result;
  /** Puts a verdict, decision or notice on the tape. Never throws. */
  annotate(annotation: Annotation): void;
  /** A value that differs from run to run, such as an id: recorded under `site`, and the same on replay. */
  read<Value>(site: string, produce: () => Value): Value;
  /** Waits `ms`, or on replay only until its recorded turn. Rejects with the signal's reason. */
  sleep(site: string, ms: number, signal?: AbortSignal): Promise<void>;
}

export interface ToolOptions {
  /** `"run"` executes the tool again on replay, for one whose effects are in memory. */
  replay?: "serve" | "run";
  /** Classes that thrown errors are given back on replay, matched by class name. */
  errors?: readonly ErrorClass[];
}

export interface FunctionCall extends ToolOptions {
  kind: "tool" | "effect";
  name: string;
  args: unknown;
  callId?: string;
  /** The adapter that intercepted the call. */
  via?: string;
  /** How many steps had begun when the call's `tool()` wrapper was made. */
  wrappedAfter?: number | undefined;
  /** Its caller expects a promise, also where a policy answers in its place. */
  isAsync?: boolean;
}

/** A step that has just ended, live or served. Bodies are built only when asked for. */
export type FinishedStep = { n: number; elapsedMs: number; ok: boolean } & (
  | { kind: "tool" | "effect"; name: string; args: unknown }
  | {
      kind: "http";
      method: string;
      url: string;
      requestBody: string | undefined;
      status: number | undefined;
      headers: HeaderList | undefined;
      responseBody(): Uint8Array;
    }
);

/** Called in the async context of the step, before the program sees its result. */
export type StepWatcher = (step: FinishedStep, run: ActiveRun) => void;

interface Host {
  /** Set by whichever copy installs the boundaries first. */
  activeRun?: () => ActiveRun | undefined;
  /** During a function's replay, the run that refuses a call which is in no run. */
  runForStray?: (call: string) => ActiveRun | undefined;
  /** Stores and ships a score, unless the calling code is being replayed. `dir` is a store's folder. Never throws. */
  saveScore?: (runId: string, score: Score, dir: string | undefined) => void;
  /** Options given to `tool()`, by tool name, so that they also hold where a framework calls the tool. */
  wrappedTools: Map<string, ToolOptions>;
  stepWatchers: Set<StepWatcher>;
  /** The framework adapters that have taken effect in this thread. */
  adapters: Set<string>;
}

export const host: Host = shared("host", () => ({
  wrappedTools: new Map(),
  stepWatchers: new Set(),
  adapters: new Set(),
}));

/** The run that the calling code belongs to, or `undefined` outside any recording or replay. */
export function activeRun(): ActiveRun | undefined {
  return host.activeRun?.();
}

/** Like `activeRun`, for code that is about to run the tool or step `name`. */
export function runForCall(name: string): ActiveRun | undefined {
  return host.runForStray?.(`"${name}"`) ?? activeRun();
}
