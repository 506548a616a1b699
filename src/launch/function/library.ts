import { RetakeError } from "../../base/errors.ts";
import { currentScope, processScope } from "../../node/scope.ts";
import type { RedactPattern } from "../../redaction/user-patterns.ts";
import { activeRun } from "../../sdk/host.ts";
import { recordingStore } from "../../storage/recording-store.ts";
import { Store, type StoreOption } from "../../storage/store.ts";
import type { Action, ForkRequest } from "../actions.ts";
import { SPEC_VARIABLE } from "../spec.ts";
import { type RunResult, runFunction, type Work } from "./run-function.ts";

export type { RunResult };

interface MatchOptions extends StoreOption {
  /** Regular expressions by name, on top of those in retake.config.json. Give the same ones to replay. */
  redact?: Record<string, RedactPattern> | undefined;
  /** Request body fields that matching leaves out, as dotted paths. */
  ignoreFields?: string[] | undefined;
}

export interface RecordOptions extends MatchOptions {
  name?: string | undefined;
  tags?: string[] | undefined;
}

export interface ReplayOptions extends MatchOptions {
  /** Lets tools and connections that were not captured really run. */
  runTools?: boolean | undefined;
  /** Keeps the recorded latency and waits. */
  realtime?: boolean | undefined;
  /** Files that the function writes and that are not compared, written as in a .gitignore. */
  ignoreFiles?: string[] | undefined;
}

export interface ForkOptions extends RecordOptions, ForkRequest {
  runTools?: boolean | undefined;
}

/**
 * Records what `work` does, and what it leaves running, such as a stream that it returns. Many recordings may
 * run at once.
 *
 * @throws Whatever `work` throws, with a `runId` property.
 * @example
 * const { runId, value } = await record({ name: "ticket-42" }, () => handle(ticket));
 */
export async function record<Value>(options: RecordOptions, work: Work<Value>): Promise<RunResult<Value>> {
  assertWork(work, "record(options, fn)");
  // Under the command line the whole process is one run, and nothing may start recording inside a replay.
  const isLaunched = process.env[SPEC_VARIABLE] !== undefined && processScope() !== undefined;
  const isFollowingTape = currentScope()?.run.strategy.followsTape === true;
  if (!isLaunched && !isFollowingTape) return run({ type: "record" }, options, work);
  const value = await work();
  return { value, runId: activeRun()?.runId ?? "none" };
}

/**
 * Runs `work` against a recording: offline, and with no tool run.
 *
 * @throws {RetakeError} With a `divergence` field, unless the steps and the returned value are the same.
 * @example
 * const { value } = await replay(runId, () => handle(ticket));
 */
export async function replay<Value>(
  runId: string,
  work: Work<Value>,
  options: ReplayOptions = {},
): Promise<RunResult<Value>> {
  assertWork(work, "replay(run, fn, options)");
  return run({ type: "replay", run: runId }, options, work);
}

/**
 * Makes a new run, in which the steps before `at` come from the tape and the rest are live.
 *
 * @throws {RetakeError} With a `divergence` field, if `work` differs from the recording before that step.
 * @example
 * const { value } = await fork(runId, { at: 3, result: { stock: 0 } }, () => handle(ticket));
 */
export async function fork<Value>(
  runId: string,
  options: ForkOptions,
  work: Work<Value>,
): Promise<RunResult<Value>> {
  assertWork(work, "fork(run, options, fn)");
  return run({ ...options, type: "fork", run: runId }, options, work);
}

/** Calls the model live, and serves tools from the tape by name and arguments. A call that it lacks throws. */
export function withLiveModel<Value>(
  runId: string,
  work: Work<Value>,
  options: RecordOptions & ReplayOptions = {},
): Promise<RunResult<Value>> {
  return run({ type: "live model", run: runId }, options, work);
}

function run<Value>(action: Action, options: RecordOptions & ReplayOptions, work: Work<Value>) {
  const { name, tags, redact, ignoreFields, ignoreFiles, runTools, realtime } = options;
  const store = action.type === "record" ? recordingStore(options) : new Store(options);
  return runFunction(
    { store, action, name, tags, redact, ignoreFields, ignoreFiles, runTools, realtime },
    work,
  );
}

function assertWork(work: unknown, usage: string): void {
  if (typeof work === "function") return;
  throw new RetakeError("bad_usage", `The function to run is missing or out of place: call ${usage}`);
}
