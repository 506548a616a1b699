import { divergenceError } from "../base/divergence.ts";
import { RetakeError } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import { asModelCall, asScriptedReply } from "../engine/kinds/http.ts";
import { asScriptedCommand } from "../engine/kinds/process.ts";
import { isModelSocket } from "../engine/kinds/websocket.ts";
import {
  callsModel,
  describeStep,
  hasFailed,
  inferenceOf,
  isSafeToRetry,
  type LoadedTape,
  nameOf,
  type RecordedStep,
} from "../engine/replay/loaded-tape.ts";
import { stopSignalPosition, unfinishedSteps } from "../engine/replay/modes.ts";
import type { ReplaySpec } from "../engine/replay/replay-host.ts";
import { Restorer } from "../engine/replay/restorer.ts";
import { ToolLedger } from "../engine/replay/tool-ledger.ts";
import { firstLiveWith, outsideCallOf } from "../engine/replay/tool-window.ts";
import { Secrets } from "../redaction/secrets.ts";
import { substitute, withoutOverlaps } from "../redaction/substitution.ts";
import { host } from "../sdk/host.ts";
import { isWriterAlive } from "../storage/liveness.ts";
import type { Patches } from "../tape/events.ts";
import { divergenceOf, type Invocation } from "./hints.ts";

/** What a user can ask to be done with a run. Each action is checked against the tape, before anything starts. */

export interface ForkRequest extends Patches {
  /** The first step that goes live, or `"divergence"` for the first that no longer matches. */
  at: number | "divergence";
  /** Answers step `at` in place of running it. For a model call: a string, or `{ text, toolCalls }`. */
  result?: Json | undefined;
  /** Fails step `at` with this message in place of running it. */
  fail?: string | undefined;
  /** What is real after the cut: the model alone, the tools too (the default), or the files as well. */
  live?: "model" | "tools" | "all" | undefined;
}

export interface ResumeRequest {
  /** Runs a tool again although it may already have had its effect. */
  rerun?: boolean | undefined;
  /** The result of the step that never finished. */
  result?: Json | undefined;
}

/** `run` is an id, a prefix of one, a name, `last` or the path of a tape. */
export type TapeAction =
  | { type: "replay" | "live model"; run: string }
  | ({ type: "fork"; run: string; changesNoRow?: boolean | undefined } & ForkRequest)
  | ({ type: "resume"; run: string } & ResumeRequest);

export type Action = { type: "record" } | TapeAction;

export function replaySpecFor(
  action: TapeAction,
  tape: LoadedTape,
  options: { runTools: boolean | undefined; invocation: Invocation },
): ReplaySpec {
  switch (action.type) {
    case "replay":
      return { mode: { type: "replay" } };
    case "fork": {
      const sentWrites = action.changesNoRow ? "none" : action.live === "all" ? "all" : "tools";
      return { ...planFork(tape, action, options.runTools), sentWrites };
    }
    case "resume":
      return {
        ...planResume(tape, action, options.runTools),
        sentWrites: "all",
        retriesOnlyReads: !action.rerun,
      };
    case "live model":
      return planLiveModel(tape, options.runTools, options.invocation);
  }
}

function planFork(tape: LoadedTape, request: ForkRequest, runTools: boolean | undefined): ReplaySpec {
  const { at, result, fail, model, system } = request;
  const live = request.live === "model" ? request.live : undefined;
  const patches = mergePatches(tape, { model, system });
  if (patches) assertPatchable(tape);
  const isAnswered = result !== undefined || fail !== undefined;
  if (result !== undefined && fail !== undefined) {
    throw new RetakeError("bad_usage", "A step cannot be given both a result and a failure", {
      hint: "Choose one.",
    });
  }
  if (at === "divergence") {
    if (!isAnswered) return { mode: { type: "fork at divergence", live }, patches };
    throw new RetakeError(
      "bad_usage",
      "A result or failure needs a step number, since the divergence is not known yet",
      {
        hint: "`retake replay` names the step at which the run diverges.",
      },
    );
  }

  if (typeof at !== "number") {
    throw new RetakeError("bad_usage", 'A fork needs `at` to be a step number or "divergence"');
  }
  const step = tape.steps.get(at);
  if (!step) {
    const last = tape.steps.size;
    throw new RetakeError("bad_usage", `Run ${tape.tape.header.id} has no step ${at}`, {
      hint: last === 0 ? "It has no steps at all." : `Its steps are numbered 1 to ${last}.`,
    });
  }
  const beside = isAnswered || live || runTools ? undefined : containedBeside(tape, step);
  const mode = { type: "fork", at, live, isAnswered, beside } as const;
  const given = result === undefined ? undefined : answerFor(tape, step, result);
  const answer = fail === undefined ? given : { step: at, fail };
  return { mode, patches, answer: answer && { ...answer, isInferred: inferenceOf(step) !== undefined } };
}

/**
 * The earlier inferred step whose tool runs at once with this one's. No boundary tells the two apart, so neither may have
 * the network. That is refused where the tape shows that one of them used it.
 */
function containedBeside(tape: LoadedTape, step: RecordedStep): number | undefined {
  const { n } = step.start;
  const first = tape.steps.get(firstLiveWith(tape, n));
  if (!first || first === step) return undefined;
  const call = outsideCallOf(tape, step);
  if (call === undefined) return first.start.n;
  const message = `Step ${n} (${describeStep(step)}) cannot go live alone: step ${first.start.n} (${describeStep(first)}) runs beside it, and either may have made ${call}, which would really be made again`;
  throw new RetakeError("refused", message, {
    hint: `Fork at step ${first.start.n} to run both, or give step ${n} a result with --result.`,
  });
}

function planResume(
  tape: LoadedTape,
  { rerun, result }: ResumeRequest,
  runTools: boolean | undefined,
): ReplaySpec {
  const { header } = tape.tape;
  if (!tape.end && isWriterAlive(header)) {
    throw new RetakeError("bad_usage", `Run ${header.id} is still running`, {
      hint: "Wait for it to end, or stop it.",
    });
  }
  const unfinished = unfinishedSteps(tape);
  const wasCutShort = unfinished.length > 0 || stopSignalPosition(tape) !== undefined;
  if (tape.end?.status === "completed" && !wasCutShort) {
    throw new RetakeError("bad_usage", `Run ${header.id} completed, so there is nothing to resume`, {
      hint: `To try another way from some step, use \`retake fork ${header.id} --at N\`.`,
    });
  }

  const [gap] = tape.eventsOfType("gap");
  if (gap && !rerun) {
    throw new RetakeError(
      "refused",
      `Run ${header.id} may have taken steps that its tape lacks. ${gap.reason}`,
      {
        hint: "Pass --rerun to take them again.",
      },
    );
  }

  // A tool that encloses another open one is entered again, and the inner one decides.
  const openTools = unfinished.filter((step) => !isSafeToRetry(step));
  const tools = openTools.filter((step) => !openTools.some(({ parent }) => parent === step));
  const answered = result === undefined ? undefined : (tools[0] ?? unfinished[0]);
  const risky = rerun ? undefined : tools.find((tool) => tool !== answered);
  if (risky) {
    const message = `Step ${risky.start.n} (${describeStep(risky)}) had started but not ended, so it may have had its effect`;
    throw new RetakeError("refused", message, {
      hint: "Pass --rerun to run it again, or --result JSON to give its result without running it.",
    });
  }
  const reply = runTools ? undefined : replyToRerun(tape, rerun);
  if (result !== undefined && !answered) {
    throw new RetakeError(
      "bad_usage",
      `Every step of run ${header.id} finished, so none can be given a result`,
      {
        hint: `Resume it without --result, or use \`retake fork ${header.id} --at N --result JSON\`.`,
      },
    );
  }
  const answer = answered && result !== undefined ? answerFor(tape, answered, result) : undefined;
  return { mode: { type: "resume", reply }, patches: mergePatches(tape, {}), answer };
}

/**
 * The step from whose reply a resumed run is live, since the uncaptured tools that it asked for never finished. Where a
 * finished tool came after such a reply, the run stays contained for that tool's sake.
 */
function replyToRerun(tape: LoadedTape, rerun: boolean | undefined): number | undefined {
  // Format 1 has no inferred steps to show which tools finished.
  if (tape.tape.header.version === 1) return undefined;
  const unanswered = new ToolLedger(tape).unansweredCalls();
  const last = unanswered.at(-1);
  if (last && !rerun) {
    const message = `Step ${last.reply.start.n} asked for the tool "${last.tool}", whose result never came back, so it may have had its effect`;
    throw new RetakeError("refused", message, {
      hint: "Pass --rerun to run it again. It is not captured, so it cannot be skipped or given a result.",
    });
  }
  const finishedAt = [...tape.steps.values()].findLast(inferenceOf)?.position ?? -1;
  return unanswered.find(({ reply }) => (reply.firstResult?.position ?? -1) > finishedAt)?.reply.start.n;
}

/** A tool that failed is finished, so resuming serves its error, even where only its last model call was at fault. */
export function adviceOnFailedTool(tape: LoadedTape): string | undefined {
  const call = [...tape.steps.values()].at(-1);
  const tool = call?.parent;
  if (!call || !tool || !callsModel(call) || !hasFailed(call) || !hasFailed(tool)) return undefined;
  return (
    `step ${tool.start.n} (${describeStep(tool)}) had ended with an error, which was served. ` +
    `To enter it again and retry its model call: retake fork ${tape.tape.header.id} --at ${call.start.n}`
  );
}

function planLiveModel(tape: LoadedTape, runTools: boolean | undefined, invocation: Invocation): ReplaySpec {
  // A program may yet get a sandbox, in which its inferred tools are contained.
  const mayBeContained = invocation.entry !== "function" && tape.tape.header.version > 1;
  if (!runTools && !mayBeContained) assertToolsAreCaptured(tape, invocation);
  return { mode: { type: "live model" }, patches: mergePatches(tape, {}) };
}

/** A live model may ask for any tool, so without the sandbox the recording has to show that all of them are captured. */
export function assertToolsAreCaptured(tape: LoadedTape, invocation: Invocation): void {
  const [tool] = new ToolLedger(tape, host).uncapturedTools();
  if (tool === undefined) return;
  const message = `The tool "${tool}" is not captured, so it would really run`;
  const advice = { type: "wrap in tool", tool } as const;
  throw divergenceError(divergenceOf({ step: null, reason: "uncaptured", message, advice }, invocation));
}

/** Forks of a fork inherit its patches. */
function mergePatches(tape: LoadedTape, patches: Patches): Patches | undefined {
  const inherited = tape.tape.header.patches;
  const model = patches.model ?? inherited?.model;
  const system = patches.system === undefined ? inherited?.system : withPlaceholders(patches.system);
  return model === undefined && system === undefined ? undefined : { model, system };
}

/** A patch goes into the spec, so it holds placeholders for variables until a request is sent with it. */
function withPlaceholders(text: string): string {
  const secrets = new Secrets();
  secrets.scan(process.env);
  const escaped = text.replaceAll("<secret:", "<secret:>");
  return substitute(escaped, withoutOverlaps(secrets.find(escaped)));
}

function answerFor({ tape }: LoadedTape, { start, kind }: RecordedStep, result: Json): ReplaySpec["answer"] {
  if (kind.reconnects) {
    throw new RetakeError("bad_usage", `Step ${start.n} is a connection, which has no result to replace`, {
      hint: "Give the result to a tool or a model call, or fail the connection with --fail.",
    });
  }
  if (kind.commandUse && !asScriptedCommand(result)) {
    throw new RetakeError("bad_usage", `Step ${start.n} is a command, and that result is not its output`, {
      hint: `Give its stdout as a string, or '{ "stdout": "…", "stderr": "…", "code": 0 }'.`,
    });
  }
  const protocol = asModelCall(kind.restore(start, new Restorer(tape, new Secrets())).call)?.protocol;
  if (protocol && protocol !== "openai-embeddings" && !asScriptedReply(result)) {
    throw new RetakeError("bad_usage", `Step ${start.n} is a model call, and that result is not a reply`, {
      hint: `Give a string such as '"Hello"', or '{ "text": "…", "toolCalls": [{ "name": "…", "args": {} }] }'.`,
    });
  }
  return { step: start.n, result };
}

/** Only model calls that are steps of their own can be patched, and a Realtime or Live session is not. */
function assertPatchable({ steps }: LoadedTape): void {
  const session = [...steps.values()].find((step) => {
    const url = nameOf(step) ?? "";
    return step.kind.reconnects && isModelSocket(url) && !url.includes("/responses");
  });
  if (!session) return;
  const message = `Step ${session.start.n} (${describeStep(session)}) is a live session, whose model and prompt cannot be patched`;
  throw new RetakeError("bad_usage", message, {
    hint: "Change them in the program, and fork with --at divergence.",
  });
}
