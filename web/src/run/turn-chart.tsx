import { type PointerEvent, useMemo } from "react";
import { dollars, tokens } from "../../../src/base/format.ts";
import type { StepRow } from "../../../src/server/api-types.ts";
import { clamp } from "../lib/format.ts";
import { greatest } from "../lib/scale.ts";
import { useSize } from "../lib/size.ts";
import type { Tone } from "../ui/display.tsx";
import type { TreeRow } from "./tree.ts";

const MAX_SLOT = 22;
const HEIGHT = 30;

interface Props {
  rows: readonly TreeRow[];
  shown: number;
  onSelect(n: number): void;
  onPreview(n: number | undefined): void;
}

interface Measure {
  label: string;
  tone: Tone;
  format(value: number | null | undefined): string;
  of(step: StepRow): number | null | undefined;
  /** The part that is drawn faint. */
  cached?(step: StepRow): number | undefined;
}

const MEASURES: Measure[] = [
  {
    label: "Context",
    tone: "model",
    format: (amount) => (amount == null ? "unknown" : `${tokens(amount)} tokens`),
    of: ({ usage }) => usage?.inputTokens,
    cached: ({ usage }) => usage?.cacheReadTokens,
  },
  {
    label: "Cost",
    tone: "accent",
    format: (usd) => (usd == null ? "unknown" : dollars(usd)),
    of: ({ costUsd }) => costUsd,
  },
];

/** Context size and cost of each turn. The figures are those of the turn that the shown step belongs to. */
export function TurnChart({ rows, shown, onSelect, onPreview }: Props) {
  const [ref, { width }] = useSize();
  const turns = useMemo(() => rows.map(({ step }) => step).filter(({ kind }) => kind === "model"), [rows]);
  const slot = Math.min(MAX_SLOT, width / (turns.length || 1));
  const charts = useMemo(
    () =>
      MEASURES.map((measure) => ({ measure, ...barPaths(turns, measure, slot) })).filter(
        ({ top }) => top > 0,
      ),
    [turns, slot],
  );
  if (charts.length === 0) return null;

  const exact = turns.findIndex(({ n }) => n === shown);
  const index = exact >= 0 ? exact : turns.findLastIndex(({ n }) => n < shown);
  const turn = turns[index];
  function turnAt(event: PointerEvent): number {
    const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
    return turns[clamp(Math.floor(x / slot), 0, turns.length - 1)]?.n ?? shown;
  }

  return (
    <section className="turn-chart" aria-label="Context size and cost per turn">
      <div>
        {charts.map(({ measure, top }) => (
          <p key={measure.label}>
            <span className="soft">{turn ? measure.label : `Peak ${measure.label.toLowerCase()}`}</span>
            <span className="figure">{measure.format(turn ? measure.of(turn) : top)}</span>
          </p>
        ))}
      </div>
      <div
        ref={ref}
        onPointerMove={(event) => onPreview(turnAt(event))}
        onPointerDown={(event) => onSelect(turnAt(event))}
        onPointerLeave={() => onPreview(undefined)}
      >
        {charts.map(({ measure, whole, fresh }) => (
          <svg
            key={measure.label}
            height={HEIGHT}
            data-tone={measure.tone}
            role="img"
            aria-label={`${measure.label} per turn`}
          >
            <path className="faint" d={whole} />
            <path d={fresh} />
          </svg>
        ))}
        {turn && (
          <div className="turn-marker" style={{ left: index * slot, width: Math.max(1, barWidthIn(slot)) }} />
        )}
      </div>
    </section>
  );
}

function barWidthIn(slot: number): number {
  return slot >= 4 ? slot - Math.min(3, slot / 4) : slot;
}

/** If there are more turns than pixels, a bar shows the greatest value of several turns. */
function barPaths(turns: readonly StepRow[], { of, cached }: Measure, slot: number) {
  const values = turns.map((turn) => of(turn) ?? 0);
  const top = greatest(values);
  const perBar = slot > 0 ? Math.ceil(1 / slot) : turns.length;

  function pathOf(heights: number[]): string {
    let path = "";
    for (let index = 0; index < heights.length; index += perBar) {
      const value = greatest(heights.slice(index, index + perBar));
      const height = Math.max(1, (value / top) * HEIGHT);
      if (value > 0) path += `M${index * slot} ${HEIGHT}v${-height}h${barWidthIn(slot * perBar)}v${height}z`;
    }
    return path;
  }
  return {
    top,
    whole: pathOf(values),
    fresh: pathOf(turns.map((turn) => (of(turn) ?? 0) - (cached?.(turn) ?? 0))),
  };
}
