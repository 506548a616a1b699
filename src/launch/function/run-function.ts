import { divergenceError } from "../../base/divergence.ts";
import { newRunId } from "../../base/ids.ts";
import { canonicalJson } from "../../base/json.ts";
import { withoutStacks } from "../../engine/kinds/named-call.ts";
import { describeDifference } from "../../engine/replay/difference.ts";
import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { Run } from "../../engine/run.ts";
import { adoptLoadedFrameworks } from "../../node/frameworks/index.ts";
import { installBoundaries } from "../../node/install.ts";
import { nextTurn } from "../../node/platform.ts";
import { inScope, unobserved } from "../../node/scope.ts";
import { differsOnlyInSecrets } from "../../redaction/comparison.ts";
import { scrubEvent } from "../../redaction/scrub-event.ts";
import { activeRun } from "../../sdk/host.ts";
import type { RunEnd, Untimed } from "../../tape/events.ts";
import { describeError, encodeValue } from "../../tape/values.ts";
import { makeFilesPrivate } from "../files/private-files.ts";
import { divergenceOf } from "../hints.ts";
import { type StartedRun, startRun } from "../lifecycle.ts";
import { type Plan, planRun, type RunRequest } from "../plan.ts";
import { overrideEnv, recordedEnv } from "../recorded-env.ts";
import { noTemporaryFolder, WorkDir } from "../work-dir.ts";
import { adoptStreams, catchUp, closeWhenQuiet, type ResultStreams } from "./after-return.ts";
import { notingStrays, StrayGuard } from "./stray-guard.ts";

export interface RunResult<Value> {
  runId: string;
  value: Value;
}

export type Work<Value> = () => Value | PromiseLike<Value>;

/** How a function ended. `end` is taken at once, since reading a stream changes the object that holds it. */
interface Settled<Value> {
  result: { value: Value } | { error: unknown };
  end: Untimed<RunEnd>;
  streams: ResultStreams;
}

/** Runs a function to record, replay or fork it. Many may run at once, each in its own async context. */
export async function runFunction<Value>(request: RunRequest, work: Work<Value>): Promise<RunResult<Value>> {
  installBoundaries();
  const unpatched = await adoptLoadedFrameworks();
  // A run whose stream the caller has just read notes that within this turn.
  if (request.action.type !== "record") await nextTurn();
  const plan = planRun(request, "function");
  if (plan.source) return follow(plan, plan.source.tape, work, unpatched);
  if (!plan.spec.record) return { runId: newRunId(), value: await work() };
  const started = startRun(plan.spec, { script: null, parentRunId: activeRun()?.runId }, undefined);
  started.run.noteActivity();
  return conclude(started, await settle(started.run, work));
}

async function follow<Value>(
  { spec: planned }: Plan,
  tape: LoadedTape,
  work: Work<Value>,
  unpatched: string[],
): Promise<RunResult<Value>> {
  const { id } = tape.tape.header;
  const restoreEnv = overrideEnv(recordedEnv(tape, process.env, { mayGoLive: planned.record !== undefined }));
  let onStop: (mismatch: Mismatch) => void = () => {};
  // A function cannot be ended, only refused every call, so a stopped replay does not wait for it.
  const stopped = new Promise<{ mismatch: Mismatch }>((resolve) => {
    onStop = (mismatch) => resolve({ mismatch });
  });
  const refusal = (mismatch: Mismatch) =>
    divergenceError(divergenceOf(mismatch, { entry: "function", run: id }));
  const runsTools = planned.replay?.runTools === true;
  let guard: StrayGuard | undefined;
  let isConcluded = false;
  const scratch = unobserved(WorkDir.create);
  function onClosed(): void {
    tape.tape.close();
    unobserved(() => scratch?.remove());
  }

  try {
    if (unpatched.length > 0 && !runsTools) throw refusal(loadedTooEarly(unpatched));
    if (!scratch) throw noTemporaryFolder();
    const request = {
      spec: planned,
      tape,
      scratch: scratch.path,
      store: planned.store,
      command: [],
      env: process.env,
    };
    const spec = { ...planned, files: makeFilesPrivate(request).files };
    const origin = { script: null, follows: id, parentRunId: spec.record && activeRun()?.runId };
    const started = startRun(spec, origin, spec.replay && { tape, spec: spec.replay, host: { onStop } });
    const { run, replayer, files } = started;
    if (replayer && !runsTools) guard = new StrayGuard(run, replayer);
    const finished = settle(run, work).then(async (settled) => {
      if (replayer && "value" in settled.result) await catchUp(run, replayer, settled.streams, stopped);
      return settled;
    });
    const result = await Promise.race([stopped, finished]);
    const mismatch =
      "mismatch" in result
        ? result.mismatch
        : (replayer?.finish() ??
          (spec.record ? undefined : (differentEnding(run, tape, result.end) ?? files.compareOutput())));
    if (mismatch) {
      run.close({ type: "run.end", status: "interrupted" });
      await guard?.drained();
      throw refusal(mismatch);
    }
    run.noteActivity();
    const settled = await finished;
    isConcluded = true;
    // A live model's stream does its work as the caller reads it. A served one has been read ahead.
    if (!replayer?.progress.mode.isModelOnly) guard?.release();
    function onQuiet(): void {
      guard?.release();
      restoreEnv();
    }
    // Steps may still be served after the function has returned.
    return await conclude(started, settled, { onQuiet, onClosed });
  } finally {
    if (!isConcluded) {
      guard?.release();
      onClosed();
      restoreEnv();
    }
  }
}

async function settle<Value>(run: Run, work: Work<Value>): Promise<Settled<Value>> {
  const result = await notingStrays(run, () => inScope(run.root, async () => work())).then(
    (value) => ({ value }),
    (error: unknown) => ({ error }),
  );
  const end = endingOf(run, result);
  return { result, end, streams: adoptStreams(run, end, "value" in result ? result : { value: undefined }) };
}

async function conclude<Value>(
  { run, active, tape }: StartedRun,
  { result, end, streams }: Settled<Value>,
  listeners: Parameters<typeof closeWhenQuiet>[3] = {},
): Promise<RunResult<Value>> {
  await closeWhenQuiet(run, end, streams, listeners);
  await tape?.sealed;

  const { runId } = active;
  if ("value" in result) return { runId, value: result.value };
  const { error } = result;
  if (typeof error === "object" && error !== null && !("runId" in error)) {
    Reflect.defineProperty(error, "runId", { value: runId, configurable: true });
  }
  throw error;
}

function loadedTooEarly(packages: string[]): Mismatch {
  const message = `${packages.join(" and ")} was loaded before Retake could capture its tools, so they would really run`;
  return { step: null, reason: "uncaptured", message, advice: { type: "use preload" } };
}

function endingOf(run: Run, settled: Settled<unknown>["result"]): Untimed<RunEnd> {
  const encode = (value: unknown) => encodeValue(value, { mapText: run.scrubber.scrub });
  if ("value" in settled) return { type: "run.end", status: "completed", value: encode(settled.value) };
  return { type: "run.end", status: "failed", error: encode(settled.error) };
}

function differentEnding(
  { scrubber }: Run,
  { tape, end }: LoadedTape,
  actual: Untimed<RunEnd>,
): Mismatch | undefined {
  if (tape.header.process?.entry !== "function" || !end) return undefined;
  const comparable = ({ value = null, error }: Pick<RunEnd, "value" | "error">) =>
    withoutStacks(
      scrubEvent(
        { value: error === undefined ? { returned: value } : { threw: describeError(error) } },
        scrubber.forStoredText,
      ).value ?? null,
    );
  const [before, now] = [comparable(end), comparable(actual)];
  const [was, is] = [canonicalJson(before), canonicalJson(now)];
  if (was === is || differsOnlyInSecrets(was, is, scrubber)) return undefined;
  return {
    step: null,
    reason: "value",
    message: "Every step matched, but the function ended differently from the recording",
    diff: describeDifference(before, now),
    advice: { type: "run tool again" },
  };
}
