import { type PointerEvent, useCallback, useMemo, useState } from "react";
import { clamp } from "../lib/format.ts";
import { useSize } from "../lib/size.ts";
import type { Axis, Span } from "./axis.ts";
import { type Lane, lanePaths, nearestBar, pixelsOf, placeLanes } from "./lanes.ts";

const MARGIN = { left: 72, right: 16, top: 24, bottom: 4 };
const PIXELS_PER_TICK = 130;
const LEAST_DRAG = 6;

interface Props {
  lanes: readonly Lane[];
  axis: Axis;
  range: Span;
  selected: number;
  previewed: number | undefined;
  /** The first step that a fork did not take from its parent. */
  forkedAt: number | undefined;
  onSelect(n: number): void;
  onPreview(n: number | undefined): void;
  onRange(range: Span | undefined): void;
}

/** Hovering previews a step, a click selects it, and a drag narrows every pane to that range. */
export function Timeline({
  lanes,
  axis,
  range,
  selected,
  previewed,
  forkedAt,
  onSelect,
  onPreview,
  onRange,
}: Props) {
  const [ref, { width, height }] = useSize();
  const [drag, setDrag] = useState<Span>();
  const [from, to] = range;
  const right = width - MARGIN.right;
  const scale = Math.max(1, right - MARGIN.left) / (to - from);
  const xOf = useCallback(
    (at: number) => clamp(MARGIN.left + (at - from) * scale, MARGIN.left, right),
    [from, scale, right],
  );
  const atOf = (x: number) => clamp(from + (x - MARGIN.left) / scale, from, to);

  const paths = useMemo(() => lanes.map((lane) => lanePaths(lane, axis, xOf)), [lanes, axis, xOf]);
  const places = placeLanes(lanes, height - MARGIN.top - MARGIN.bottom);
  const yOf = (lane: number) => MARGIN.top + (places[lane]?.top ?? 0);
  const heightOf = (lane: number) => places[lane]?.height ?? 0;

  function boxOf(n: number | undefined) {
    for (const [index, lane] of lanes.entries()) {
      const bar = lane.bars.find(({ row }) => row.step.n === n);
      if (!bar) continue;
      const [left, end] = pixelsOf(bar.span, xOf);
      return {
        x: left - 1.5,
        y: yOf(index) - 1.5,
        width: end - left + 3,
        height: heightOf(index) + 3,
        rx: 2,
      };
    }
  }

  function pointOf(event: PointerEvent) {
    const box = event.currentTarget.getBoundingClientRect();
    const x = event.clientX - box.left;
    const lane = Math.max(
      0,
      lanes.findLastIndex((_, index) => yOf(index) - 2 <= event.clientY - box.top),
    );
    return { x, n: nearestBar(lanes[lane], atOf(x))?.row.step.n };
  }

  function press(event: PointerEvent) {
    event.currentTarget.setPointerCapture(event.pointerId);
    const { x } = pointOf(event);
    setDrag([x, x]);
  }

  function move(event: PointerEvent) {
    const { x, n } = pointOf(event);
    if (drag) setDrag([drag[0], x]);
    else onPreview(n);
  }

  function release(event: PointerEvent) {
    if (!drag) return;
    const { x, n } = pointOf(event);
    const picked: Span = [atOf(Math.min(drag[0], x)), atOf(Math.max(drag[0], x))];
    setDrag(undefined);
    if (Math.abs(x - drag[0]) >= LEAST_DRAG && picked[1] > picked[0]) onRange(picked);
    else if (n !== undefined) onSelect(n);
  }

  const [selectedBox, previewedBox, forkBox] = [selected, previewed, forkedAt].map(boxOf);
  const future = selectedBox && selectedBox.x + selectedBox.width + 1;
  return (
    <div ref={ref} className="timeline">
      <svg
        className="plot"
        width={width}
        height={height}
        role="img"
        aria-label="Timeline of the steps"
        onPointerDown={press}
        onPointerMove={move}
        onPointerUp={release}
        onPointerLeave={() => onPreview(undefined)}
        onDoubleClick={() => onRange(undefined)}
      >
        {axis.ticks(range, Math.max(1, width / PIXELS_PER_TICK)).map(({ at, label }) => (
          <g key={at} transform={`translate(${Math.round(xOf(at)) - 0.5})`}>
            <line y1={7} y2={height} />
            {xOf(at) < width - 52 && (
              <text x={5} y={16}>
                {label}
              </text>
            )}
          </g>
        ))}
        {lanes.map(({ label }, index) => (
          <g key={index} data-lane transform={`translate(0 ${yOf(index)})`}>
            <text x={16} y={Math.max(8, heightOf(index) / 2 + 4)}>
              {label}
            </text>
            {paths[index]?.map(({ key, tone, isFaint, d }) => (
              <path
                key={key}
                d={d}
                transform={`scale(1 ${heightOf(index)})`}
                data-tone={tone}
                className={isFaint ? "faint" : undefined}
              />
            ))}
          </g>
        ))}
        {future !== undefined && (
          <rect
            className="future"
            x={future}
            y={MARGIN.top}
            width={Math.max(0, width - future)}
            height={height}
          />
        )}
        {forkBox && <line className="fork-point" x1={forkBox.x - 1} x2={forkBox.x - 1} y1={20} y2={height} />}
        {previewedBox && <rect className="previewed" {...previewedBox} />}
        {selectedBox && <rect className="selected" {...selectedBox} />}
        {drag && (
          <rect
            className="dragged"
            x={Math.min(...drag)}
            width={Math.abs(drag[1] - drag[0])}
            height={height}
          />
        )}
      </svg>
    </div>
  );
}
