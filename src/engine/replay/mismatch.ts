import type { Divergence } from "../../base/divergence.ts";
import type { Uncaptured } from "../../tape/events.ts";
import { describeTextDifference } from "./difference.ts";
import { describeStep, type LoadedTape, type RecordedStep } from "./loaded-tape.ts";

/** Why a replay stopped. `launch/hints.ts` words the advice, for a command line or for the library. */
export interface Mismatch extends Omit<Divergence, "hint"> {
  advice: Advice;
  /** The program runs a bundle. */
  isBundled?: boolean;
}

export type Advice =
  | { type: "fork" | "resume" | "record again" | "ignore stdout" | "run tool again" | "see output" }
  | {
      type:
        | "wrap in step"
        | "restore adapter"
        | "fork earlier"
        | "fork later"
        | "give real values"
        | "let tools run"
        | "send writes"
        | "rerun"
        | "fork before transaction"
        | "use key in step"
        | "keep context"
        | "use preload"
        | "use sandbox"
        | "tape is cut";
    }
  | { type: "wrap in tool"; tool: string }
  | { type: "fork at tool"; step: number }
  | { type: "ignore file"; path: string }
  | { type: "set variable"; name: string }
  | { type: "tape has a gap"; reason: string };

const FORK: Advice = { type: "fork" };

export function otherStep(expected: RecordedStep, asked: string): Mismatch {
  const [step, recorded] = [expected.start.n, describeStep(expected)];
  const message = `Diverged at step ${step}: the recording has ${recorded}, but the program asked for ${asked}`;
  return { step, reason: "changed", message, diff: `- ${recorded}\n+ ${asked}`, advice: FORK };
}

export function changed(expected: RecordedStep, diff: string): Mismatch {
  const step = expected.start.n;
  const what = expected.kind.isConnection ? "the request differs" : "the arguments differ";
  const message = `Diverged at step ${step} (${describeStep(expected)}): ${what} from the recording`;
  return { step, reason: "changed", message, diff, advice: FORK };
}

export function extra(tape: LoadedTape, asked: string, content: string): Mismatch {
  const step = tape.steps.size + 1;
  const [gap] = tape.eventsOfType("gap");
  const advice: Advice = tape.wasKilled ? { type: "resume" } : FORK;
  return {
    step,
    reason: "extra",
    message: `Diverged at step ${step}: the program asked for ${asked}, which the recording does not hold`,
    diff: describeTextDifference("", `${asked} ${content}`),
    advice: gap ? { type: "tape has a gap", reason: gap.reason } : advice,
  };
}

export function missing(expected: RecordedStep, what = "never made this call"): Mismatch {
  const step = expected.start.n;
  const message = `Diverged at step ${step} (${describeStep(expected)}): the program ${what}`;
  return { step, reason: "missing", message, advice: FORK };
}

export function unfinished(open: RecordedStep): Mismatch {
  const step = open.start.n;
  const message = `The program waits for step ${step} (${describeStep(open)}), which never finished in the recording`;
  return { step, reason: "unfinished", message, advice: { type: "resume" } };
}

/** Why a tape cannot show that a run is identical, if it cannot. A kill that the controller saw has an end. */
export function incomplete(tape: LoadedTape): Mismatch | undefined {
  const common = { step: null, reason: "unfinished" } as const;
  const [gap] = tape.eventsOfType("gap");
  if (gap) {
    const message = "The recording has a gap, so it cannot show that the run is identical";
    return { ...common, message, advice: { type: "tape has a gap", reason: gap.reason } };
  }
  if (tape.end) return undefined;
  const message = "The tape has no end, so it cannot show that the run is identical";
  return { ...common, message, advice: { type: "tape is cut" } };
}

/** A fork in which only the model is live has no other source for this step. */
export function notOnTape(step: number, asked: string, diff: string | undefined): Mismatch {
  const message = `Stopped before step ${step}: the recording has no result for this ${asked}, and only the model is live`;
  return { step, reason: "uncaptured", message, diff, advice: { type: "let tools run" } };
}

/** A fork does not send this write, and has nothing to answer it with. */
export function noAnswerForWrite(step: number, asked: string, statement: string): Mismatch {
  const message = `Stopped before step ${step} (${asked}): this run sends no such write to the database, and the recording has no answer for the statement`;
  const diff = describeTextDifference("", statement);
  return { step, reason: "uncaptured", message, diff, advice: { type: "send writes" } };
}

export function unsafeStep(step: number, asked: string, reason: string, advice: Advice): Mismatch {
  return { step, reason: "uncaptured", message: `Stopped at step ${step} (${asked}): ${reason}`, advice };
}

/** A replay gives the program no notifications, so one that the recording had explains why it fell behind. */
export function blamedOnNotification(mismatch: Mismatch, tape: LoadedTape): Mismatch {
  if (mismatch.reason !== "missing" || mismatch.step === null) return mismatch;
  const before = tape.events.slice(0, tape.steps.get(mismatch.step)?.position);
  const heard = before.find((event) => event.type === "uncaptured" && event.what === "notification");
  if (heard?.type !== "uncaptured") return mismatch;
  const message = `Stopped before step ${mismatch.step}: the recorded program had received a notification after ${heard.target} through the package ${heard.via}, which cannot be served`;
  return { ...mismatch, reason: "uncaptured", message, advice: { type: "wrap in step" } };
}

export function realFile(path: string): Mismatch {
  const message = `Blocked: Python tried to change ${path}, which is one of your real files`;
  return { step: null, reason: "uncaptured", message, advice: { type: "use sandbox" } };
}

export function differentStdout(recorded: string, actual: string): Mismatch {
  return {
    step: null,
    reason: "stdout",
    message: "Every step matched, but stdout differs from the recording",
    diff: describeTextDifference(recorded, actual),
    advice: { type: "ignore stdout" },
  };
}

/** `tool` is given where a fork has entered that tool again. */
export function uncaptured({ what, target, via }: Uncaptured, tool?: RecordedStep): Mismatch {
  const action = {
    process: `start the child process "${target}"`,
    websocket: `use a WebSocket to ${target}`,
    http2: `open an HTTP/2 connection to ${target}`,
    socket: `open a connection to ${target}`,
    tunnel: `open a connection to ${target}`,
    udp: `use UDP with ${target}`,
    dns: `look up ${target}`,
    signal: `send ${target}`,
    addon: `use the native add-on ${target}`,
    message: `send a message to ${target}`,
    stray: `${target} in no run`,
    statement: `stream the statement ${target}`,
    notification: `receive a notification after ${target}`,
  }[what].concat(via ? ` through the package ${via}` : "");
  if (tool) {
    const step = tool.start.n;
    const message = `Blocked: the cut lies inside step ${step} (${describeStep(tool)}), whose code tried to ${action} again`;
    return { step, reason: "uncaptured", message, advice: { type: "fork at tool", step } };
  }
  return {
    step: null,
    reason: "uncaptured",
    message: `Blocked: the program tried to ${action} outside any tool, which cannot be served from the recording`,
    advice: { type: "wrap in step" },
  };
}
