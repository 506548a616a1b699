import type { Call } from "../boundary.ts";
import { kindOf } from "../step-kinds.ts";
import {
  callsModel,
  hasFailed,
  inferenceOf,
  isInside,
  isSafeToRetry,
  type LoadedTape,
  type RecordedStep,
} from "./loaded-tape.ts";
import { incomplete, type Mismatch, missing } from "./mismatch.ts";
import { type ToolWindow, windowOf } from "./tool-window.ts";

export type ModeSpec =
  | { type: "replay" }
  /** With `live`, only model calls are live from the cut, and every other step is served by name and arguments. */
  | {
      type: "fork";
      at: number;
      live?: "model" | undefined;
      isAnswered?: boolean | undefined;
      /** An earlier inferred step whose tool runs at once with that of step `at`, so that both must stay contained. */
      beside?: number | undefined;
    }
  | { type: "fork at divergence"; live?: "model" | undefined }
  /** `reply` is the step that asked for uncaptured tools which never finished, and which are to run live. */
  | { type: "resume"; reply?: number | undefined }
  /** Model calls are live, and every other step is served by name and arguments. */
  | { type: "live model" }
  /** What a server does outside the request that is replayed. Any finished step answers a call, and none is required. */
  | { type: "startup" };

/** `enter`: the tool runs again, and each step inside it has a role of its own. */
export type Role = "serve" | "enter" | "live";

/** Where a run leaves its tape. */
export interface Cut {
  /** Steps that start before this position must be asked for, and get their results in recorded order. */
  position: number;
  /** The number of the first step that is not served, where that is known. */
  step: number | undefined;
}

/** The state of a run whose program has ended. */
export interface FinalState {
  /** The first step before the cut that the program never asked for. */
  missed: RecordedStep | undefined;
  isLive: boolean;
  hasUnusedAnswer: boolean;
}

/** All that differs between replay, the two kinds of fork, resume and a test with a live model. */
export interface Mode {
  cut: Cut;
  /** Whether the run leaves its tape for good at some point. */
  mayGoLive: boolean;
  /** Whether only model calls are ever live. Otherwise a run that has left its tape may do anything. */
  isModelOnly: boolean;
  /** False where any step may be asked for at any time, and more than once. */
  isOrdered: boolean;
  /** Whether steps after the cut are served if they are asked for. Their reads are then served too. */
  servesAfterCut: boolean;
  /** Whether a mismatch moves the cut to that point, where it would otherwise stop the run. */
  cutsAtMismatch: boolean;
  /** Whether the program must end where and how the recorded one did. */
  endsAsRecorded: boolean;
  /** Whether the run is live once the tape is used up, even if it never makes another step. */
  isLiveAfterTape: boolean;
  /** The position from which the run is live, though the program has made no new call: a tool that no boundary sees is next. */
  livePosition?: number | undefined;
  roleOf(step: RecordedStep): Role;
  /** Whether a call goes live without being looked for on the tape. */
  bypassesTape(call: Call, isLive: boolean): boolean;
  /** How a program that has ended fell short of what this mode asks. */
  shortfall(state: FinalState): Mismatch | undefined;
}

const STOP_SIGNALS = new Set(["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]);

export function modeFor(spec: ModeSpec, tape: LoadedTape): Mode {
  switch (spec.type) {
    case "replay":
      return replay(tape);
    case "fork":
      return limitedTo(spec.live, forkAtStep(tape, spec));
    case "fork at divergence":
      return limitedTo(spec.live, forkAtDivergence(tape));
    case "resume":
      return resume(tape, spec.reply);
    case "live model":
      return liveModel(tape);
    case "startup":
      return { ...liveModel(tape), isModelOnly: false, bypassesTape: () => false };
  }
}

function replay(tape: LoadedTape): Mode {
  return {
    cut: { position: tape.events.length, step: undefined },
    mayGoLive: false,
    isModelOnly: false,
    isOrdered: true,
    servesAfterCut: false,
    cutsAtMismatch: false,
    endsAsRecorded: true,
    isLiveAfterTape: false,
    roleOf: () => "serve",
    bypassesTape: () => false,
    shortfall: ({ missed }) => (missed ? missing(missed) : incomplete(tape)),
  };
}

/** What forks and resume have in common. */
function branch(tape: LoadedTape): Mode {
  return { ...replay(tape), mayGoLive: true, endsAsRecorded: false, roleOf: roleBeforeCut };
}

function forkAtStep(tape: LoadedTape, spec: Extract<ModeSpec, { type: "fork" }>): Mode {
  const { at, live, isAnswered, beside } = spec;
  const window = windowOf(tape, tape.steps.get(at));
  if (!window || live || beside) return forkAt(tape, at);
  return isAnswered ? forkAfterInferredTools(tape, at) : forkAtReply(tape, at, window);
}

/** An inferred tool starts on the reply that asks for it, so the run is live from there. */
function forkAtReply(tape: LoadedTape, at: number, { position, steps, own }: ToolWindow): Mode {
  const fork = forkAt(tape, at);
  const redone = new Set(own);
  return {
    ...fork,
    cut: { position, step: own[0]?.start.n ?? at },
    livePosition: position,
    servesAfterCut: own.length < steps.length,
    roleOf: (step) => (redone.has(step) ? "live" : fork.roleOf(step)),
  };
}

/** The tools whose results came in one request have all run before the answer for one of them is given. */
function forkAfterInferredTools(tape: LoadedTape, at: number): Mode {
  const fork = forkAt(tape, at);
  let last = at;
  for (let next = tape.steps.get(last + 1); next && inferenceOf(next); next = tape.steps.get(last + 1))
    last++;
  const hasRun = ({ start: { n } }: RecordedStep) => n > at && n <= last;
  return { ...fork, roleOf: (step) => (hasRun(step) ? "serve" : fork.roleOf(step)) };
}

function forkAt(tape: LoadedTape, at: number): Mode {
  const first = tape.steps.get(at);
  const position = first?.position ?? tape.events.length;
  return {
    ...branch(tape),
    cut: { position, step: at },
    roleOf(step) {
      if (step.start.n >= at) return "live";
      if (isInside(first, step)) return "enter";
      // A command that started before the cut has had its effect, whether or not it ended.
      if (step.use) return "serve";
      // The program aborted this step for a reason that lies after the cut, and may now want all of it.
      const wasAbortedLater = step.end?.outcome === "aborted" && step.lastPosition > position;
      return wasAbortedLater ? "live" : roleBeforeCut(step);
    },
    shortfall: ({ missed, isLive, hasUnusedAnswer }) =>
      first && (!isLive || hasUnusedAnswer) ? missing(missed ?? first) : undefined,
  };
}

function forkAtDivergence(tape: LoadedTape): Mode {
  return {
    ...branch(tape),
    cutsAtMismatch: true,
    roleOf: (step) => (step.use && step.start.n < tape.steps.size ? "serve" : roleBeforeCut(step)),
    bypassesTape: (_call, isLive) => isLive,
    shortfall: () => undefined,
  };
}

function limitedTo(live: "model" | undefined, fork: Mode): Mode {
  return live ? { ...fork, isModelOnly: true, servesAfterCut: true } : fork;
}

function resume(tape: LoadedTape, reply: number | undefined): Mode {
  const redone = new Set(unfinishedSteps(tape).filter((step) => !step.hasInnerSteps));
  // What followed the signal, or a partial or failed result, may not happen again. It is served only if asked for.
  const stoppedAt = stopSignalPosition(tape) ?? tape.events.length;
  let position = stoppedAt;
  for (const { firstResult } of redone) position = Math.min(position, firstResult?.position ?? position);
  const first = [...tape.steps.values()].find((step) => redone.has(step) || step.position > stoppedAt);
  const askedAt =
    (reply === undefined ? undefined : tape.steps.get(reply)?.firstResult?.position) ?? position;
  const livePosition = askedAt < position ? askedAt : undefined;
  return {
    ...branch(tape),
    cut: { position: livePosition ?? position, step: first?.start.n ?? tape.steps.size + 1 },
    livePosition,
    servesAfterCut: true,
    isLiveAfterTape: first === undefined,
    roleOf: (step) => (redone.has(step) ? "live" : roleBeforeCut(step)),
    shortfall: ({ missed, isLive }) => (missed && !isLive ? missing(missed) : undefined),
  };
}

function liveModel(tape: LoadedTape): Mode {
  return {
    ...replay(tape),
    cut: { position: 0, step: 1 },
    isModelOnly: true,
    isOrdered: false,
    servesAfterCut: true,
    endsAsRecorded: false,
    bypassesTape: (call) => kindOf(call).callsModel?.(call) ?? false,
    shortfall: () => undefined,
  };
}

function roleBeforeCut(step: RecordedStep): Role {
  if (step.end || isOpenConnection(step)) return "serve";
  return step.hasInnerSteps ? "enter" : "live";
}

/** A connection that stays open is not unfinished work. It is served up to the cut, and opened again there. */
function isOpenConnection({ kind, response, use, end }: RecordedStep): boolean {
  return !end && (use === "dialogue" || (kind.reconnects === true && response !== undefined));
}

/** The steps that resume runs again: open ones, and the failed requests that the run ended on. */
export function unfinishedSteps(tape: LoadedTape): RecordedStep[] {
  const steps = [...tape.steps.values()];
  const isReachable = ({ parent }: RecordedStep): boolean => !parent || (!parent.end && isReachable(parent));
  const lastSuccess = steps.findLast((step) => step.kind.isSafeToRetry && step.end && !hasFailed(step));
  const lastTool = steps.findLast(
    (step) => !step.kind.isSafeToRetry && !(isSafeToRetry(step) && hasFailed(step)),
  );
  function isTrailingFailure(step: RecordedStep): boolean {
    if (!isSafeToRetry(step) || !hasFailed(step)) return false;
    // A tool after a failed model call may only have reported it. After any other request, the run had moved on.
    const later = callsModel(step) ? [lastSuccess] : [lastSuccess, lastTool];
    return later.every((other) => step.lastPosition > (other?.position ?? -1));
  }
  return steps.filter(
    (step) => isReachable(step) && (step.end ? isTrailingFailure(step) : !isOpenConnection(step)),
  );
}

/**
 * The position of the signal that told the recorded program to stop, if its handler saw one. A signal after
 * which it called a model again only cancelled something.
 */
export function stopSignalPosition(tape: LoadedTape): number | undefined {
  const lastCall = [...tape.steps.values()].findLast(callsModel)?.position ?? -1;
  const at = tape.events.findIndex(
    (event, position) =>
      position > lastCall &&
      event.type === "wake" &&
      event.source === "signal" &&
      STOP_SIGNALS.has(event.key),
  );
  return at < 0 ? undefined : at;
}
