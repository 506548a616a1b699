import { type PointerEvent, useState } from "react";
import type { Measures, Stats } from "../../../src/storage/catalog/types.ts";
import { clamp, DAY_MS } from "../lib/format.ts";
import { greatest } from "../lib/scale.ts";
import { useSize } from "../lib/size.ts";
import type { Tone } from "../ui/display.tsx";

const PLOT = { left: 68, top: 8, height: 96, axis: 22 };
/** A chart has at least this many slots, so that a few days of data do not give very wide bars. */
const LEAST_SLOTS = 14;
const DAY = new Intl.DateTimeFormat("en-US", { dateStyle: "medium", timeZone: "UTC" });
const HOUR = new Intl.DateTimeFormat("en-US", {
  weekday: "short",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});

interface Props {
  title: string;
  stats: Stats;
  /** Each is a part of the one before, and is drawn over it. */
  series: { label: string; tone: Tone; of(measures: Measures): number | null }[];
  format(value: number): string;
  headline(measures: Measures): string;
  remark(measures: Measures): string;
}

/** The figures above the bars are the totals, or those of the period under the pointer. */
export function TimeChart({ title, stats, series, format, headline, remark }: Props) {
  const [ref, { width }] = useSize();
  const [pointed, setPointed] = useState<Measures & { time: number }>();
  const [period, clock] = stats.by === "day" ? [DAY_MS, DAY] : [DAY_MS / 24, HOUR];
  const groups = stats.groups
    .map((group) => ({ ...group, time: timeOf(group.key) }))
    .filter(({ time }) => time >= 0);

  const last = groups.at(-1)?.time ?? 0;
  const first = Math.min(groups[0]?.time ?? 0, last - (LEAST_SLOTS - 1) * period);
  const slot = Math.max(0, width - PLOT.left) / ((last - first) / period + 1);
  const barWidth = clamp(slot - 3, 3, 28);
  const xOf = (time: number) => PLOT.left + ((time - first) / period + 0.5) * slot;
  const top = greatest(groups.map((group) => series[0]?.of(group) ?? 0));
  const baseline = PLOT.top + PLOT.height;

  function point(event: PointerEvent) {
    const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
    setPointed(groups.toSorted((a, b) => Math.abs(xOf(a.time) - x) - Math.abs(xOf(b.time) - x))[0]);
  }

  return (
    <section className="chart">
      <div className="cluster">
        <h2>{title}</h2>
        <span className="soft">{pointed && clock.format(pointed.time)}</span>
        <span className="legend push">
          {series.length > 1 &&
            series.map(({ label, tone }, index) => (
              <span key={label} data-tone={tone} className={index === 0 ? "faint" : undefined}>
                {label}
              </span>
            ))}
        </span>
      </div>
      <p className="chart-figure figure">
        <b>{headline(pointed ?? stats.total)}</b>{" "}
        <span className="soft">{remark(pointed ?? stats.total)}</span>
      </p>
      <div ref={ref} onPointerMove={point} onPointerLeave={() => setPointed(undefined)}>
        <svg
          className="plot"
          width="100%"
          height={baseline + PLOT.axis}
          role="img"
          aria-label={`${title} by ${stats.by}`}
        >
          {[0, 1].map((share) => (
            <g key={share} transform={`translate(0 ${baseline - share * PLOT.height + 0.5})`}>
              <line x1={PLOT.left} x2={width} />
              <text x={PLOT.left - 8} y={4} textAnchor="end">
                {share === 0 ? "0" : top > 0 && format(top)}
              </text>
            </g>
          ))}
          {groups.map((group) => (
            <g key={group.time} opacity={pointed && pointed.time !== group.time ? 0.45 : 1}>
              {series.map(({ label, tone, of }, index) => {
                const value = of(group) ?? 0;
                const height = value > 0 ? Math.max(1, (value / top) * PLOT.height) : 0;
                return (
                  <rect
                    key={label}
                    data-tone={tone}
                    className={index < series.length - 1 ? "faint" : undefined}
                    x={xOf(group.time) - barWidth / 2}
                    y={baseline - height}
                    width={barWidth}
                    height={height}
                  />
                );
              })}
            </g>
          ))}
          <text x={PLOT.left} y={baseline + 17}>
            {groups.length > 0 && clock.format(first)}
          </text>
          <text x={width} y={baseline + 17} textAnchor="end">
            {groups.length > 0 && clock.format(last)}
          </text>
        </svg>
      </div>
    </section>
  );
}

/** Keys are UTC days, as `2026-01-31`, or hours, as `2026-01-31T14`. */
function timeOf(key: string | null): number {
  return Date.parse(`${key?.slice(0, 10)}T${key?.slice(11, 13) || "00"}:00Z`);
}
