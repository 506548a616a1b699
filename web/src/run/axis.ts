import { count, duration } from "../../../src/base/format.ts";
import type { RunView } from "../../../src/server/api-types.ts";
import { multiples, roundUp } from "../lib/scale.ts";
import type { TreeRow } from "./tree.ts";

export const AXES = ["time", "steps"] as const;
export type Span = readonly [from: number, to: number];

/** If steps fill less of the run's time than this, their bars are too thin, and the step axis is the default. */
const LEAST_BUSY_SHARE = 0.1;
const LONG_TICKS_MS = [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400].map(
  (s) => s * 1000,
);

/** The timeline's horizontal axis: time, or step numbers if times are unknown or the run is mostly idle. */
export interface Axis {
  name: (typeof AXES)[number];
  whole: Span;
  spanOf(row: TreeRow): Span;
  ticks(span: Span, about: number): { at: number; label: string }[];
  describe(span: Span): string;
}

export function axisOf(run: RunView, elapsedMs: number, chosen: Axis["name"] | undefined): Axis {
  const isLive = run.summary.status === "running";
  const [from, lastEnd] = run.stepsMs;
  const to = isLive ? elapsedMs : lastEnd;
  const name = chosen ?? (isLive || run.busyMs >= (to - from) * LEAST_BUSY_SHARE ? "time" : "steps");
  return name === "time" && to > from ? timeAxis([from, to]) : stepAxis(run.lastStep);
}

function timeAxis(whole: Span): Axis {
  return {
    name: "time",
    whole,
    spanOf: ({ step }) => [
      step.startMs,
      step.status === "open" ? whole[1] : step.startMs + (step.durationMs ?? 0),
    ],
    ticks([from, to], about) {
      const rough = Math.max(1, (to - from) / about);
      const step = (rough > 10_000 && LONG_TICKS_MS.find((ms) => ms >= rough)) || roundUp(rough);
      const first = Math.ceil(from / step) * step;
      // When zoomed in, absolute labels would round to the same text, so they are relative to the first tick.
      const label = (at: number) =>
        to > step * 20 && at > first ? `+${duration(at - first)}` : duration(at);
      return multiples(step, from, to).map((at) => ({ at, label: at === 0 ? "0" : label(at) }));
    },
    describe: ([from, to]) => `${duration(to - from)} from ${duration(from)}`,
  };
}

function stepAxis(lastStep: number): Axis {
  return {
    name: "steps",
    whole: [1, Math.max(1, lastStep) + 1],
    spanOf: ({ step, lastInside }) => [step.n, lastInside + 1],
    ticks: ([from, to], about) =>
      multiples(roundUp(Math.max(1, (to - from) / about)), from, to - 0.5).map((at) => ({
        at,
        label: count(at),
      })),
    describe: ([from, to]) => `steps ${count(Math.floor(from))} to ${count(Math.ceil(to) - 1)}`,
  };
}

export function overlaps([from, to]: Span, range: Span): boolean {
  return from < range[1] && (to > range[0] || from >= range[0]);
}
