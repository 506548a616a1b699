import type { Axis, Span } from "./axis.ts";
import { type TreeRow, toneOf } from "./tree.ts";

const GROUPS = ["Model", "Tools", "Nested"] as const;
/** Past this many at once, bars share a lane. */
const MAX_LANES_PER_GROUP = 8;
const LEAST_BAR_WIDTH = 2;
const MAX_LANE_HEIGHT = 22;
const LABEL_HEIGHT = 16;
const BAR_SHARE = 0.66;

export interface Bar {
  row: TreeRow;
  span: Span;
}

export interface Lane {
  /** Set on the first lane of each group. */
  label: string | undefined;
  bars: Bar[];
}

/** Work that overlaps in time gets a lane of its own. */
export function packLanes(rows: readonly TreeRow[], axis: Axis): Lane[] {
  const bars = rows
    .map((row) => ({ row, span: axis.spanOf(row) }))
    .sort((a, b) => a.span[0] - b.span[0] || a.span[1] - b.span[1]);
  return GROUPS.flatMap((group) => {
    const lanes: Lane[] = [];
    for (const bar of bars) {
      if (groupOf(bar.row) !== group) continue;
      const free = lanes.find((lane) => (lane.bars.at(-1)?.span[1] ?? 0) <= bar.span[0]);
      const lane = free ?? lanes[lanes.length < MAX_LANES_PER_GROUP ? -1 : bar.row.step.n % lanes.length];
      if (lane) lane.bars.push(bar);
      else lanes.push({ label: lanes.length === 0 ? group : undefined, bars: [bar] });
    }
    return lanes;
  });
}

function groupOf({ depth, step }: TreeRow): (typeof GROUPS)[number] {
  if (depth > 0) return "Nested";
  return step.kind === "model" ? "Model" : "Tools";
}

/** The top and height of each lane's bars. A group of one lane is still tall enough for its label. */
export function placeLanes(lanes: readonly Lane[], height: number): { top: number; height: number }[] {
  const isAlone = (index: number) =>
    lanes[index]?.label && (index + 1 === lanes.length || lanes[index + 1]?.label);
  const even = Math.min(MAX_LANE_HEIGHT, height / lanes.length);
  const lone = Math.max(even, LABEL_HEIGHT);
  const singleLanes = lanes.filter((_, index) => isAlone(index)).length;
  const shared = Math.min(even, (height - singleLanes * lone) / (lanes.length - singleLanes));

  let top = 0;
  return lanes.map((_, index) => {
    const laneHeight = Math.max(1, isAlone(index) ? lone : shared);
    const barHeight = Math.max(1, Math.round(laneHeight * BAR_SHARE));
    top += laneHeight;
    return { top: Math.round(top - (laneHeight + barHeight) / 2), height: barHeight };
  });
}

export function pixelsOf([from, to]: Span, xOf: (at: number) => number): Span {
  const left = Math.round(xOf(from));
  return [left, Math.max(left + LEAST_BAR_WIDTH, Math.round(xOf(to)) - 1)];
}

/**
 * One path for each colour of a lane, one unit high. Bars that touch are merged, so the size of the result depends
 * on the screen's width and not on the run's length. A `faint` part is the wait for the first token.
 */
export function lanePaths(lane: Lane, axis: Axis, xOf: (at: number) => number) {
  const layers = new Map<string, { tone: string; isFaint: boolean; ranges: [number, number][] }>();

  function add(tone: string, isFaint: boolean, left: number, right: number) {
    const layer = layers.get(tone + isFaint) ?? { tone, isFaint, ranges: [] };
    layers.set(tone + isFaint, layer);
    const last = layer.ranges.at(-1);
    if (last && left <= last[1]) last[1] = Math.max(last[1], right);
    else layer.ranges.push([left, right]);
  }

  for (const { row, span } of lane.bars) {
    const { firstChunkMs, status } = row.step;
    const [left, right] = pixelsOf(span, xOf);
    let solidFrom = left;
    if (axis.name === "time" && firstChunkMs != null) {
      solidFrom = Math.min(Math.round(xOf(span[0] + firstChunkMs)), right - LEAST_BAR_WIDTH);
    } else if (status === "open") {
      solidFrom = right;
    }
    if (solidFrom > left) add(toneOf(row.step), true, left, solidFrom);
    if (solidFrom < right) add(toneOf(row.step), false, solidFrom, right);
  }

  return [...layers]
    .sort(([, a], [, b]) => Number(a.tone === "bad") - Number(b.tone === "bad"))
    .map(([key, { tone, isFaint, ranges }]) => ({
      key,
      tone,
      isFaint,
      d: ranges.map(([left, right]) => `M${left} 0H${right}V1H${left}z`).join(""),
    }));
}

export function nearestBar(lane: Lane | undefined, at: number): Bar | undefined {
  const distanceTo = ({ span }: Bar) => Math.max(0, span[0] - at, at - span[1]);
  let nearest: Bar | undefined;
  for (const bar of lane?.bars ?? []) if (!nearest || distanceTo(bar) < distanceTo(nearest)) nearest = bar;
  return nearest;
}
