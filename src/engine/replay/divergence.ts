import type { Divergence } from "../../base/divergence.ts";
import { type ErrorCode, RetakeError } from "../../base/errors.ts";
import type { UncapturedEvent } from "../../tape/events.ts";
import { describeDifference, describeTextDifference } from "./difference.ts";
import type { Asked, Matcher } from "./matcher.ts";
import { describeStep, type RecordedStep, type Script } from "./script.ts";

export type { Divergence };

const IF_INTENDED = "If the change is intended, `retake fork RUN --at divergence` goes live from here.";

export function outcomeOf({ reason }: Divergence): Extract<ErrorCode, "diverged" | "refused"> {
  return reason === "uncaptured" || reason === "placeholder" ? "refused" : "diverged";
}

/** What the library throws. */
export function divergenceError(divergence: Divergence): RetakeError & { divergence: Divergence } {
  const message = [divergence.message, divergence.diff, divergence.hint].filter(Boolean).join("\n");
  return Object.assign(new RetakeError(outcomeOf(divergence), message), { divergence });
}

export function changed(matcher: Matcher, expected: RecordedStep, asked: Asked): Divergence {
  const recorded = matcher.recorded(expected);
  const step = expected.start.n;
  const common = { step, reason: "changed", hint: IF_INTENDED } as const;
  if (recorded.target !== asked.target) {
    const message = `Diverged at step ${step}: the recording has ${recorded.target}, but the program asked for ${asked.target}`;
    return { ...common, message, diff: `- ${recorded.target}\n+ ${asked.target}` };
  }
  const what = expected.start.kind === "http" ? "the request differs" : "the arguments differ";
  const diff =
    describeDifference(matcher.meaning(recorded), matcher.meaning(asked)) ||
    describeTextDifference(recorded.content, asked.content);
  return {
    ...common,
    message: `Diverged at step ${step} (${asked.target}): ${what} from the recording`,
    diff,
  };
}

export function extra(script: Script, asked: Asked): Divergence {
  const step = script.steps.size + 1;
  const gap = script.eventsOfType("gap")[0];
  return {
    step,
    reason: "extra",
    message: `Diverged at step ${step}: the program asked for ${asked.target}, which the recording does not hold`,
    diff: describeTextDifference("", `${asked.target} ${asked.content}`),
    hint:
      gap?.reason ??
      (script.wasKilled ? "The recording was interrupted. `retake resume RUN` continues it." : IF_INTENDED),
  };
}

export function missing(expected: RecordedStep, what = "never made this call"): Divergence {
  const step = expected.start.n;
  const message = `Diverged at step ${step} (${describeStep(expected)}): the program ${what}`;
  return { step, reason: "missing", message, hint: IF_INTENDED };
}

export function unfinished(open: RecordedStep): Divergence {
  const step = open.start.n;
  return {
    step,
    reason: "unfinished",
    message: `The program waits for step ${step} (${describeStep(open)}), which never finished in the recording`,
    hint: "`retake resume RUN` continues the run from there.",
  };
}

export function differentStdout(recorded: string, actual: string): Divergence {
  return {
    step: null,
    reason: "stdout",
    message: "Every step matched, but stdout differs from the recording",
    diff: describeTextDifference(recorded, actual),
    hint: 'Pass --ignore-stdout if that is expected. A tool that changes memory needs { replay: "run" }.',
  };
}

export function uncapturedCrossing(what: UncapturedEvent["what"], target: string): Divergence {
  const action = {
    process: `start the child process "${target}"`,
    websocket: `open a WebSocket to ${target}`,
    http2: `open an HTTP/2 connection to ${target}`,
    socket: `open a connection to ${target}`,
  }[what];
  return {
    step: null,
    reason: "uncaptured",
    message: `Blocked: the program tried to ${action} outside any tool, which the recording cannot stand in for`,
    hint: 'Wrap it as `await step("name", () => …)` and record again, or pass --run-tools to let it happen.',
  };
}
