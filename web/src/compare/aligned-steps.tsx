import { useMemo } from "react";
import type { DiffLine, RunView, StepRow } from "../../../src/server/api-types.ts";
import { classes } from "../lib/format.ts";
import { StepIcon, StepKindTag, StepNumber, StepPreview } from "../run/step-parts.tsx";
import { useRows } from "../run/use-rows.ts";
import { Badge } from "../ui/display.tsx";
import { VirtualList } from "../ui/virtual-list.tsx";
import { fieldName } from "./diff-detail.tsx";

const FIELDS_SHOWN = 2;

interface Props {
  lines: DiffLine[];
  selected: DiffLine | undefined;
  runA: RunView;
  runB: RunView;
  onSelect(line: DiffLine): void;
}

export function AlignedSteps({ lines, selected, runA, runB, onSelect }: Props) {
  const rowsA = useRowsByNumber(runA, selected?.a);
  const rowsB = useRowsByNumber(runB, selected?.b);
  const digits = String(Math.max(runA.lastStep, runB.lastStep)).length;
  return (
    <VirtualList
      role="listbox"
      label="Steps of both runs"
      items={lines}
      position={selected ? lines.indexOf(selected) : -1}
      onSelect={onSelect}
      itemProps={() => ({ className: "aligned" })}
    >
      {({ a, b, difference, carried }) => (
        <>
          <Cell row={rowsA.get(a)} digits={digits} difference={difference} side="removed" />
          <Cell row={rowsB.get(b)} digits={digits} difference={difference} carried={carried} side="added" />
        </>
      )}
    </VirtualList>
  );
}

function useRowsByNumber(run: RunView, near: number | null | undefined): Map<number | null, StepRow> {
  const rows = useRows(run, near ?? 1);
  return useMemo(() => new Map(rows.map((row) => [row.n, row])), [rows]);
}

interface CellProps {
  row: StepRow | undefined;
  digits: number;
  difference: DiffLine["difference"];
  carried?: DiffLine["carried"];
  /** The change that a line represents when only this side has it. */
  side: "removed" | "added";
}

function Cell({ row, digits, difference, carried, side }: CellProps) {
  const { change, kind, label, fields = [] } = difference ?? {};
  if (change && change !== "changed" && change !== side) return <div className="step absent" />;
  const tone = { changed: "warn", added: "good", removed: "bad" } as const;
  const more = fields.length > FIELDS_SHOWN ? ` +${fields.length - FIELDS_SHOWN}` : "";

  return (
    <div className={classes("step", change && "differs")} data-tone={change && tone[change]}>
      <StepNumber n={row?.n} digits={digits} depth={row?.depth ?? 0} />
      {row && <StepIcon step={row} />}
      {row && <StepKindTag kind={row.kind} />}
      {row && row.kind !== "model" && <span className="step-name clip">{row.label}</span>}
      {row ? (
        <StepPreview step={row} />
      ) : (
        <span className="step-preview clip">{[kind, label].filter(Boolean).join(": ")}</span>
      )}
      {row?.inferred && <Badge>inferred</Badge>}
      {row?.injected && <Badge tone="accent">{row.kind === "db" ? "not sent" : "edited"}</Badge>}
      {!change && carried && (
        <span className="step-change clip">
          {carried.map(({ field }) => fieldName(field)).join(", ")}, as above
        </span>
      )}
      {change && (change !== "changed" || side === "added") && (
        <span className="step-change clip toned">
          {change === "changed" ? fields.slice(0, FIELDS_SHOWN).map(fieldName).join(", ") + more : change}
        </span>
      )}
    </div>
  );
}
