import { RetakeError } from "../base/errors.ts";
import { newRunId } from "../base/ids.ts";
import { canonicalJson } from "../base/json.ts";
import { callSafely } from "../base/warn.ts";
import { describeDifference } from "../engine/replay/difference.ts";
import { type Divergence, divergenceError } from "../engine/replay/divergence.ts";
import type { PlaybackOptions } from "../engine/replay/player.ts";
import { recordedEnv } from "../engine/replay/recorded-env.ts";
import type { Script } from "../engine/replay/script.ts";
import { Session, type SessionOptions } from "../engine/session.ts";
import { TapeSink } from "../engine/tape-sink.ts";
import { wrapCapturedFetch } from "../node/boundaries/undici.ts";
import { adoptLoadedFrameworks } from "../node/frameworks/index.ts";
import { installBoundaries } from "../node/install.ts";
import { describeProcess, finishTape, localTimeZone, startTape } from "../node/new-tape.ts";
import { PLAN_VARIABLE } from "../node/plan.ts";
import { realClearTimeout, realSetTimeout } from "../node/platform.ts";
import { currentScope, inScope, processScope, unobserved } from "../node/scope.ts";
import { loadConfig } from "../storage/config.ts";
import { gitCommit } from "../storage/git.ts";
import { shipInBackground } from "../storage/remote/shipping.ts";
import { Store, type StoreOption } from "../storage/store.ts";
import type { RunEnd, Untimed } from "../tape/events.ts";
import { describeError, encodeValue } from "../tape/values.ts";
import type { HeaderFields } from "../tape/writer.ts";
import { type ForkRequest, planFork, planRehearsal } from "./fork-plan.ts";
import { checkRunName } from "./new-run.ts";
import { withScript } from "./stage.ts";

interface MatchOptions extends StoreOption {
  /** Regular expressions by name, on top of those in retake.config.json. Give the same ones to replay. */
  redact?: Record<string, string> | undefined;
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
}

export interface ForkOptions extends RecordOptions, ForkRequest {
  runTools?: boolean | undefined;
}

export interface RunResult<Value> {
  runId: string;
  value: Value;
}

type Work<Value> = () => Value | PromiseLike<Value>;
type Settled<Value> = { value: Value } | { error: unknown };

/** How long a tape stays open for steps that outlive their function, such as a stream that it returned. */
const LINGER_MS = 60_000;

/** Records what `work` does. Many recordings may run at once. An error that it throws gets a `runId`. */
export async function record<Value>(options: RecordOptions, work: Work<Value>): Promise<RunResult<Value>> {
  assertWork(work, "record(options, fn)");
  // Under the command line the whole process is one run, and a replay of it must not start recording here.
  const launched = process.env[PLAN_VARIABLE] === undefined ? undefined : processScope();
  const outer = currentScope()?.session.player ? currentScope() : launched;
  if (outer) return { value: await work(), runId: outer.session.run.runId };

  await prepareProcess();
  const session = new Session(newRun(new Store(options), options));
  session.noteCrossing();
  return conclude(session, await settle(session, work));
}

/** Runs `work` against a recording. Throws, with a `divergence` field, unless it does just the same. */
export async function replay<Value>(
  run: string,
  work: Work<Value>,
  options: ReplayOptions = {},
): Promise<RunResult<Value>> {
  assertWork(work, "replay(run, fn, options)");
  return withScript(new Store(options), run, async (script) => {
    const identity = { runId: script.tape.header.id };
    const { session, settled } = await play(script, { cut: { kind: "none" } }, options, { identity }, work);
    const divergence = differentEnding(script, session, settled);
    if (divergence) throw divergenceError(divergence);
    return conclude(session, settled);
  });
}

/** Makes a new run: steps before `at` come from the tape, and the rest are live. */
export async function fork<Value>(
  run: string,
  options: ForkOptions,
  work: Work<Value>,
): Promise<RunResult<Value>> {
  assertWork(work, "fork(run, options, fn)");
  return branch(run, options, work, (script) => planFork(script, options));
}

/** Calls the model live and serves tools from the tape by name and arguments. A miss throws. */
export function rehearse<Value>(run: string, work: Work<Value>, options: RecordOptions & ReplayOptions = {}) {
  return branch(run, options, work, (script) => planRehearsal(script, options));
}

function branch<Value>(
  run: string,
  options: RecordOptions & ReplayOptions,
  work: Work<Value>,
  plan: (script: Script) => PlaybackOptions,
): Promise<RunResult<Value>> {
  const store = new Store(options);
  return withScript(store, run, async (script) => {
    const playback = plan(script);
    const { id, tags, ignoreFields } = script.tape.header;
    const parent = { run: id, patches: playback.patches };
    const recording = newRun(store, { tags, ignoreFields, ...options }, parent);
    const { session, settled } = await play(script, playback, options, recording, work);
    session.noteCrossing();
    return conclude(session, settled);
  });
}

function assertWork(work: unknown, usage: string): void {
  if (typeof work === "function") return;
  throw new RetakeError("bad_usage", `The function to run is missing or out of place: call ${usage}`);
}

async function prepareProcess(): Promise<void> {
  installBoundaries();
  wrapCapturedFetch();
  await adoptLoadedFrameworks();
}

function newRun(
  store: Store,
  options: RecordOptions,
  parent?: { run: string } & Pick<HeaderFields, "patches">,
) {
  checkRunName(options.name);
  const config = loadConfig();
  const id = newRunId();
  const ignoreFields = [...(config.ignoreFields ?? []), ...(options.ignoreFields ?? [])];
  function open(createdAt: string, cutAt: number | undefined) {
    unobserved(() => shipInBackground(store, id));
    return startTape(store, {
      id,
      createdAt,
      name: options.name ?? null,
      tags: options.tags ?? [],
      gitCommit: gitCommit(process.cwd()),
      process: describeProcess("function", null),
      forkedFrom: parent && { run: parent.run, step: cutAt ?? 1 },
      patches: parent?.patches,
      ignoreFields: ignoreFields.length > 0 ? ignoreFields : undefined,
    });
  }
  return {
    identity: { runId: id, parentRunId: currentScope()?.session.run.runId },
    sink: new TapeSink({ open, closed: () => finishTape(store, id) }, parent && "pending"),
    redact: { ...config.redact, ...options.redact },
    onLateOutcome: (decision: string, outcome: string) => keepLateOutcome(store, id, { [decision]: outcome }),
  } satisfies SessionOptions;
}

/** Resolves once `work` has ended without diverging. */
async function play<Value>(
  script: Script,
  playback: PlaybackOptions,
  options: ReplayOptions,
  base: SessionOptions,
  work: Work<Value>,
): Promise<{ session: Session; settled: Settled<Value> }> {
  await prepareProcess();
  const config = loadConfig();
  const restoreEnv = setEnv(recordedEnv(script, process.env, { mayGoLive: playback.cut.kind !== "none" }));
  let onHalt: (divergence: Divergence) => void = () => {};
  // The function cannot be stopped, only refused everything, so its end is not waited for.
  const halted = new Promise<Divergence>((resolve) => {
    onHalt = resolve;
  });

  try {
    const { runTools, realtime } = options;
    const ignoreFields = [script.tape.header, config, options].flatMap((source) => source.ignoreFields ?? []);
    const session = new Session({
      redact: { ...config.redact, ...options.redact },
      ...base,
      playback: { ...playback, runTools, realtime, ignoreFields, script, ownsProcess: false, onHalt },
    });
    const ending = await Promise.race([halted, settle(session, work)]);
    const divergence = session.player?.finish({ compareStdout: false });
    if (!divergence && !("reason" in ending)) return { session, settled: ending };
    session.close({ type: "run.end", status: "interrupted" });
    const { hint, ...found } = divergence ?? (ending as Divergence);
    throw divergenceError({ ...found, hint: forLibrary(hint, script.tape.header.id) });
  } finally {
    restoreEnv();
  }
}

/** A function's run has no command, so the command line cannot fork it. */
function forLibrary(hint: string, id: string): string {
  return hint.replace(/`retake \w+ RUN[^`]*`/, `\`fork("${id}", { at: "divergence" }, fn)\``);
}

async function settle<Value>(session: Session, work: Work<Value>): Promise<Settled<Value>> {
  try {
    return { value: await inScope(session.top, async () => work()) };
  } catch (error) {
    return { error };
  }
}

function conclude<Value>(session: Session, settled: Settled<Value>): RunResult<Value> {
  const end = endingOf(session, settled);
  // The caller may read or replay the run at once, or exit, while a step is still open.
  if (session.openSteps.size > 0) session.recorder?.write({ ...end, lingering: true });
  const linger = realSetTimeout(() => session.close(end), LINGER_MS).unref();
  session.whenIdle(() => {
    realClearTimeout(linger);
    session.close(end);
  });

  const { runId } = session.run;
  if ("value" in settled) return { runId, value: settled.value };
  const { error } = settled;
  if (typeof error === "object" && error !== null && !("runId" in error)) {
    Reflect.defineProperty(error, "runId", { value: runId, configurable: true });
  }
  throw error;
}

function endingOf(session: Session, settled: Settled<unknown>): Untimed<RunEnd> {
  const encode = (value: unknown) => encodeValue(value, { mapText: session.scrubber.scrub });
  if ("value" in settled) return { type: "run.end", status: "completed", value: encode(settled.value) };
  return { type: "run.end", status: "failed", error: encode(settled.error) };
}

function differentEnding(
  script: Script,
  session: Session,
  settled: Settled<unknown>,
): Divergence | undefined {
  if (script.tape.header.process?.entry !== "function" || !script.end) return undefined;
  const comparable = ({ value = null, error }: Pick<RunEnd, "value" | "error">) =>
    error === undefined ? { returned: value } : { threw: describeError(error) };
  const [recorded, actual] = [comparable(script.end), comparable(endingOf(session, settled))];
  const withoutStacks = (ending: object) =>
    canonicalJson(ending).replace(/"stack":"(?:[^"\\]|\\.)*"/g, '"stack":""');
  if (withoutStacks(recorded) === withoutStacks(actual)) return undefined;
  return {
    step: null,
    reason: "value",
    message: "Every step matched, but the function ended differently from the recording",
    diff: describeDifference(JSON.parse(withoutStacks(recorded)), JSON.parse(withoutStacks(actual))),
    hint: 'A tool that changes memory needs { replay: "run" }. If the change is intended, record again.',
  };
}

function keepLateOutcome(store: Store, id: string, late: Record<string, string>): void {
  callSafely("a decision's outcome could not be saved", () => {
    const outcomes = { ...(store.sidecar(id).outcomes as object), ...late };
    store.updateSidecar(id, { outcomes });
  });
}

let envUsers = 0;
const replacedEnv = new Map<string, string | undefined>();

/** The environment is the whole process's, so it is put back when the last replay that changed it ends. */
function setEnv(additions: Record<string, string>): () => void {
  envUsers++;
  for (const [name, value] of Object.entries(additions)) {
    if (name === "TZ" && value === localTimeZone()) continue;
    if (!replacedEnv.has(name)) replacedEnv.set(name, process.env[name]);
    process.env[name] = value;
  }
  return () => {
    if (--envUsers > 0) return;
    for (const [name, value] of replacedEnv) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    replacedEnv.clear();
  };
}
