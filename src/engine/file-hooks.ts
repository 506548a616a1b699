import type { StepRecord } from "../analysis/step-record.ts";
import type { FilesEvent } from "../tape/file-events.ts";
import type { Call, Ending } from "./boundary.ts";

/** What keeps a run's files in step with it. */
export interface FileHooks<Step> {
  /** The code of `tool`, or code in no tool, is about to start a step. */
  beforeStep(tool: Step | undefined): void;
  /** A model is about to be called from `tool`, and no uncaptured tool can be running. */
  betweenTools(tool: Step | undefined): void;
  /** Gives an inferred step what has changed since its call was asked for. `others` ran beside it. */
  claim(step: Step, others: readonly Call[]): void;
  beforeEnd(step: Step, ending?: Ending): void;
  /** A step of the tape is about to be served. */
  beforeServe(recorded: StepRecord): void;
  /** `step` is served, and brings these changes. */
  serve(event: FilesEvent, step: Step): void;
  /** The run is about to end. */
  finish(): void;
}
