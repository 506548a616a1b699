import type { Step } from "../step.ts";
import type { Route } from "./route.ts";
import type { RecordedStep, Script } from "./script.ts";
import type { Serving } from "./serving.ts";

/** How many of the steps to come are considered when saying which one a call should have been. */
const NEAR_STEPS = 16;

/** How far a program has come through a script. */
export class Progress {
  readonly script: Script;
  readonly route: Route;
  /** Recorded steps that the program has asked for. */
  readonly claims = new Map<RecordedStep, Step>();
  readonly servings = new Map<RecordedStep, Serving>();
  /** Tools that run again, so that the steps inside them are asked for one by one. */
  readonly entered = new Set<RecordedStep>();
  isLive = false;

  constructor(script: Script, route: Route) {
    this.script = script;
    this.route = route;
  }

  isBeforeHorizon(step: RecordedStep): boolean {
    return step.position < this.route.horizon;
  }

  /** Whether the code inside `tool` runs. The top level always does. */
  isRunning(tool: RecordedStep | undefined): boolean {
    return !tool || this.entered.has(tool);
  }

  /** The serving of this step, or of the tool that it is skipped with. */
  servingOver(step: RecordedStep | undefined): Serving | undefined {
    return step && (this.servings.get(step) ?? this.servingOver(step.parent));
  }

  /** The next steps before the horizon that the program has yet to ask for. */
  stillExpected(): RecordedStep[] {
    const expected: RecordedStep[] = [];
    for (const step of this.script.steps.values()) {
      if (!this.isBeforeHorizon(step) || expected.length >= NEAR_STEPS) break;
      if (this.isRunning(step.parent) && !this.claims.has(step)) expected.push(step);
    }
    return expected;
  }

  /** The number that the first step which is not served gets, if the run leaves the tape here. */
  firstUnserved(): number {
    return this.route.cutAt ?? this.stillExpected()[0]?.start.n ?? this.script.steps.size + 1;
  }
}
