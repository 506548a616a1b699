import type { Uncaptured } from "../../tape/events.ts";
import { mayChangeRows } from "../kinds/db.ts";
import type { Run, Step } from "../run.ts";
import { type Mismatch, uncaptured } from "./mismatch.ts";
import type { Progress } from "./progress.ts";

export interface GuardOptions {
  runTools?: boolean | undefined;
  /** The program's uncaptured tools are contained, so a recorded reply may ask for them. */
  rerunsTools?: boolean | undefined;
}

/** Decides what becomes of an effect that is no step, such as a socket: it happens, it fails, or it stops the run. */
export class UncapturedGuard {
  readonly #run: Run;
  readonly #progress: Progress;
  readonly #spec: GuardOptions;
  readonly #stop: (mismatch: Mismatch) => void;

  constructor(run: Run, progress: Progress, spec: GuardOptions, stop: (mismatch: Mismatch) => void) {
    this.#run = run;
    this.#progress = progress;
    this.#spec = spec;
    this.#stop = stop;
  }

  /** True where the attempt must fail. */
  blocks(attempt: Uncaptured, tool?: Step): boolean {
    // It has already arrived.
    if (attempt.what === "notification") return false;
    const mustNotWrite =
      this.#run.strategy.withholdsWrites?.(tool) && mayChangeRows(attempt, tool !== undefined);
    const isAllowed = this.#isAllowed && (!mustNotWrite || !!this.#spec.runTools);
    if (!this.#progress.stoppedBy && isAllowed) return false;
    if (attempt.what === "tunnel") {
      const message = `a connection to ${attempt.target}, which is not recorded, was refused`;
      this.#progress.allow({ reason: "tunnel", step: null, message });
      return true;
    }
    const isConnection = attempt.what === "socket" || attempt.what === "udp";
    if (isConnection && (!tool || tool.isCommand) && this.#isRerunningTool) {
      const message = `a connection to ${attempt.target} was refused while an uncaptured tool ran again`;
      this.#progress.allow({ reason: "tool_connection", step: null, message });
    } else {
      this.#stop(uncaptured(attempt, this.#progress.recordedOf(tool)));
    }
    return true;
  }

  /** Whether a tool's body is running only to reach the steps inside it. */
  repeats(tool: Step): boolean {
    const { entered, mode } = this.#progress;
    const recorded = this.#progress.recordedOf(tool);
    if (this.#isAllowed || tool.runsOnReplay || !recorded) return false;
    // A tool that never finished is meant to run again, where tools may be live.
    return entered.has(recorded) && (recorded.end !== undefined || mode.isModelOnly);
  }

  /** Format 1 holds no HTTP/2 or WebSocket traffic, so on such a tape it is like any other socket. */
  runUnrecorded(step: Step): void {
    const { call } = step;
    const { host } = new URL("url" in call ? call.url : call.name);
    if (step.parent || !this.blocks({ what: call.transport ?? "socket", target: host })) step.runLive();
  }

  /** Whether a contained tool may be running whose result the tape has. */
  get #isRerunningTool(): boolean {
    const { tape } = this.#progress;
    return (
      !!this.#spec.rerunsTools && this.#run.inferred.awaitedTools.some((name) => tape.hasInferredStep(name))
    );
  }

  get #isAllowed(): boolean {
    const { isLive, mode } = this.#progress;
    return (isLive && !mode.isModelOnly) || !!this.#spec.runTools;
  }
}
