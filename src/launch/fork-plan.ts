import { RetakeError } from "../base/errors.ts";
import { type Json, tryParseJson } from "../base/json.ts";
import { divergenceError } from "../engine/replay/divergence.ts";
import { asScriptedReply } from "../engine/replay/going-live.ts";
import type { PlaybackOptions } from "../engine/replay/player.ts";
import { isModelCall, stopSignalAt, unfinishedSteps } from "../engine/replay/route.ts";
import { describeStep, hasFailed, type RecordedStep, type Script } from "../engine/replay/script.ts";
import { ToolLedger } from "../engine/replay/unaccounted.ts";
import { protocolOf } from "../providers/index.ts";
import { Scrubber, substitute } from "../redaction/scrubber.ts";
import { isWriterAlive } from "../storage/liveness.ts";
import type { Patches } from "../tape/events.ts";

/** Checks what the user asked of a fork against its parent's tape, before anything starts. */

export interface ForkRequest extends Patches {
  /** The first step that goes live, or `"divergence"` for the first that no longer matches. */
  at: number | "divergence";
  /** Answers step `at` in place of running it. For a model call: a string, or `{ text, toolCalls }`. */
  result?: Json | undefined;
  /** Fails step `at` with this message in place of running it. */
  fail?: string | undefined;
}

export interface ResumeRequest {
  /** Runs a tool again although it may already have had its effect. */
  rerun?: boolean | undefined;
  /** The result of the step that never finished. */
  result?: Json | undefined;
}

export function planFork(script: Script, { at, result, fail, model, system }: ForkRequest): PlaybackOptions {
  const patches = mergePatches(script, { model, system });
  const isAnswered = result !== undefined || fail !== undefined;
  if (result !== undefined && fail !== undefined) {
    throw new RetakeError("bad_usage", "A step cannot be given both a result and a failure", {
      hint: "Choose one.",
    });
  }
  if (at === "divergence") {
    if (!isAnswered) return { cut: { kind: "divergence" }, patches };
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
  const step = script.steps.get(at);
  if (!step) {
    const last = script.steps.size;
    throw new RetakeError("bad_usage", `Run ${script.tape.header.id} has no step ${at}`, {
      hint: last === 0 ? "It has no steps at all." : `Its steps are numbered 1 to ${last}.`,
    });
  }
  const cut = { kind: "step", at } as const;
  if (fail !== undefined) return { cut, patches, answer: { step: at, fail } };
  return { cut, patches, answer: result === undefined ? undefined : answerFor(script, step, result) };
}

export function planResume(script: Script, { rerun, result }: ResumeRequest): PlaybackOptions {
  const { header } = script.tape;
  if (!script.end && isWriterAlive(header)) {
    throw new RetakeError("bad_usage", `Run ${header.id} is still running`, {
      hint: "Wait for it to end, or stop it.",
    });
  }
  const unfinished = unfinishedSteps(script);
  const wasCutShort = unfinished.length > 0 || stopSignalAt(script) !== undefined;
  if (script.end?.status === "completed" && !wasCutShort) {
    throw new RetakeError("bad_usage", `Run ${header.id} completed, so there is nothing to resume`, {
      hint: `To try another way from some step, use \`retake fork ${header.id} --at N\`.`,
    });
  }

  const [gap] = script.eventsOfType("gap");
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
  const openTools = unfinished.filter(({ start }) => start.kind !== "http");
  const tools = openTools.filter((step) => !openTools.some(({ parent }) => parent === step));
  const answered = result === undefined ? undefined : (tools[0] ?? unfinished[0]);
  const risky = rerun ? undefined : tools.find((tool) => tool !== answered);
  if (risky) {
    const message = `Step ${risky.start.n} (${describeStep(risky)}) had started but not ended, so it may have had its effect`;
    throw new RetakeError("refused", message, {
      hint: "Pass --rerun to run it again, or --result JSON to give its result without running it.",
    });
  }
  if (result !== undefined && !answered) {
    throw new RetakeError(
      "bad_usage",
      `Every step of run ${header.id} finished, so none can be given a result`,
      {
        hint: `Resume it without --result, or use \`retake fork ${header.id} --at N --result JSON\`.`,
      },
    );
  }
  const answer = answered && result !== undefined ? answerFor(script, answered, result) : undefined;
  return { cut: { kind: "resume" }, patches: mergePatches(script, {}), answer };
}

/** A tool that failed is finished, so resuming serves its error, even where only its last model call was at fault. */
export function adviceOnFailedTool(script: Script): string | undefined {
  const call = [...script.steps.values()].at(-1);
  const tool = call?.parent;
  if (!call || !tool || !isModelCall(call) || !hasFailed(call) || !hasFailed(tool)) return undefined;
  return (
    `step ${tool.start.n} (${describeStep(tool)}) had ended with an error, which was served. ` +
    `To enter it again and retry its model call: retake fork ${script.tape.header.id} --at ${call.start.n}`
  );
}

/** A live model may ask for any tool, so the recording has to show that all of them are captured. */
export function planRehearsal(
  script: Script,
  { runTools }: { runTools?: boolean | undefined },
): PlaybackOptions {
  const [name] = runTools ? [] : new ToolLedger(script).uncapturedTools();
  if (name === undefined) return { cut: { kind: "models" }, patches: mergePatches(script, {}) };
  throw divergenceError({
    step: null,
    reason: "uncaptured",
    message: `The tool "${name}" is not captured, so it would really run`,
    hint: `Wrap it as \`tool(${JSON.stringify(name)}, fn)\` and record again, or pass --run-tools to let it run.`,
  });
}

/** Forks of a fork inherit its patches. */
function mergePatches(script: Script, patches: Patches): Patches | undefined {
  const inherited = script.tape.header.patches;
  const model = patches.model ?? inherited?.model;
  const system = patches.system === undefined ? inherited?.system : withPlaceholders(patches.system);
  return model === undefined && system === undefined ? undefined : { model, system };
}

/** A patch goes into the header, so it holds placeholders for secrets until a request is sent with it. */
function withPlaceholders(text: string): string {
  const scrubber = new Scrubber();
  scrubber.secrets.scan(process.env);
  return substitute(
    text,
    scrubber.find(text, 0, text.length, { isJson: false, blobs: false, patterns: false }),
  );
}

function answerFor({ tape }: Script, { start }: RecordedStep, result: Json): PlaybackOptions["answer"] {
  const body = start.kind === "http" ? tryParseJson(tape.requestText(start.n) ?? "") : undefined;
  const protocol = start.kind === "http" ? protocolOf(start.method, start.url, body) : null;
  if (protocol && protocol !== "openai-embeddings" && !asScriptedReply(result)) {
    throw new RetakeError("bad_usage", `Step ${start.n} is a model call, and that result is not a reply`, {
      hint: `Give a string such as '"Hello"', or '{ "text": "…", "toolCalls": [{ "name": "…", "args": {} }] }'.`,
    });
  }
  return { step: start.n, result };
}
