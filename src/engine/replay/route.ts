import { mayBeModelCall } from "../../providers/index.ts";
import { hasFailed, isInside, type RecordedStep, type Script } from "./script.ts";

/** Where a run stops being served from its tape. Replay, fork and resume differ only in this. */
export type Cut =
  | { kind: "none" }
  | { kind: "step"; at: number }
  | { kind: "divergence" }
  | { kind: "resume" }
  /** Model calls are live, and everything else is served by name and arguments. */
  | { kind: "models" };

/** `enter`: the tool runs again, and the steps inside it are dealt with one by one. */
export type Role = "serve" | "enter" | "live";

export interface Route {
  /** Steps that start before this place in the timeline must come, and get their results in recorded order. */
  horizon: number;
  /** The first step that is not served, where that is known beforehand. */
  cutAt: number | undefined;
  /** Whether the run leaves the tape for good at some point, after which anything is allowed. */
  mayGoLive: boolean;
  /** Whether steps beyond the horizon are served when asked for. What was read for them is then served too. */
  servesBeyondHorizon: boolean;
  roleOf(step: RecordedStep): Role;
}

const STOP_SIGNALS = new Set(["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]);

export function routeFor(script: Script, cut: Cut): Route {
  const whole = {
    horizon: script.timeline.length,
    cutAt: undefined,
    mayGoLive: true,
    servesBeyondHorizon: false,
  };
  switch (cut.kind) {
    case "none":
      return { ...whole, mayGoLive: false, roleOf: () => "serve" };
    case "divergence":
      return { ...whole, roleOf: finishOpenSteps };
    case "step":
      return { ...whole, ...cutAtStep(script, cut.at) };
    case "resume":
      return { ...whole, ...resumeRoute(script), servesBeyondHorizon: true };
    case "models":
      return { ...whole, horizon: 0, mayGoLive: false, servesBeyondHorizon: true, roleOf: () => "serve" };
  }
}

/** The steps that resuming does again: open ones, and the requests that the run died of. */
export function unfinishedSteps(script: Script): RecordedStep[] {
  const steps = [...script.steps.values()];
  const isReachable = ({ parent }: RecordedStep): boolean => !parent || (!parent.end && isReachable(parent));
  const lastSuccess = steps.findLast((step) => step.start.kind === "http" && step.end && !hasFailed(step));
  const lastTool = steps.findLast((step) => step.start.kind !== "http");
  function isTrailingFailure(step: RecordedStep): boolean {
    if (step.start.kind !== "http" || !hasFailed(step)) return false;
    // A tool after a failed model call may only have reported it. After any other request, the run had moved on.
    const later = isModelCall(step) ? [lastSuccess] : [lastSuccess, lastTool];
    return later.every((other) => step.lastPosition > (other?.position ?? -1));
  }
  return steps.filter((step) => isReachable(step) && (!step.end || isTrailingFailure(step)));
}

/**
 * The place of the signal that told the recorded program to stop, if its handler saw one. A signal after which
 * it called a model again only cancelled something.
 */
export function stopSignalAt(script: Script): number | undefined {
  const lastCall = [...script.steps.values()].findLast(isModelCall)?.position ?? -1;
  const at = script.timeline.findIndex(
    (event, position) =>
      position > lastCall &&
      event.type === "wake" &&
      event.source === "signal" &&
      STOP_SIGNALS.has(event.key),
  );
  return at < 0 ? undefined : at;
}

export function isModelCall({ start }: RecordedStep): boolean {
  return start.kind === "http" && mayBeModelCall(start.method, start.url);
}

function finishOpenSteps(step: RecordedStep): Role {
  if (step.end) return "serve";
  return step.hasInnerSteps ? "enter" : "live";
}

function cutAtStep(script: Script, at: number): Pick<Route, "horizon" | "cutAt" | "roleOf"> {
  const cut = script.steps.get(at);
  const horizon = cut?.position ?? script.timeline.length;
  function roleOf(step: RecordedStep): Role {
    if (step.start.n >= at) return "live";
    if (isInside(cut, step)) return "enter";
    // The program broke this one off for a reason that lies after the cut, and may now want all of it.
    const wasBrokenOff = step.end?.outcome === "aborted" && step.lastPosition > horizon;
    return wasBrokenOff ? "live" : finishOpenSteps(step);
  }
  return { horizon, cutAt: at, roleOf };
}

function resumeRoute(script: Script): Pick<Route, "horizon" | "cutAt" | "roleOf"> {
  const live = new Set(unfinishedSteps(script).filter((step) => !step.hasInnerSteps));
  // What followed the signal, or a partial or failed result, may not happen again: it is served only if asked for.
  const stoppedAt = stopSignalAt(script) ?? script.timeline.length;
  let horizon = stoppedAt;
  for (const { firstResult = horizon } of live) horizon = Math.min(horizon, firstResult);
  const first = [...script.steps.values()].find((step) => live.has(step) || step.position > stoppedAt);
  return {
    horizon,
    cutAt: first?.start.n ?? script.steps.size + 1,
    roleOf: (step) => (live.has(step) ? "live" : finishOpenSteps(step)),
  };
}
