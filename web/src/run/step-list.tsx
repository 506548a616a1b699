import {
  ChevronDown,
  ChevronRight,
  Crosshair,
  Info,
  Keyboard,
  ListTree,
  type LucideIcon,
  Shield,
  ShieldX,
  Split,
  TriangleAlert,
} from "lucide-react";
import { useMemo } from "react";
import { count, duration, plural } from "../../../src/base/format.ts";
import type { Mark } from "../../../src/server/api-types.ts";
import { classes } from "../lib/format.ts";
import { setParams } from "../lib/router.tsx";
import { SearchBox, Segmented } from "../ui/controls.tsx";
import { Badge, type Tone } from "../ui/display.tsx";
import { VirtualList } from "../ui/virtual-list.tsx";
import { StepIcon, StepKindTag, StepNumber, StepPreview } from "./step-parts.tsx";
import type { TreeRow } from "./tree.ts";
import { STEP_FILTERS, type StepFilter, type Steps, SUMMARY } from "./use-steps.ts";

const FILTER_LABELS: Record<StepFilter, string> = {
  all: "All",
  model: "Model",
  tools: "Tools",
  problems: "Problems",
};

const MARKS: Record<Mark, { icon: LucideIcon; tone: Tone; label: string }> = {
  finding: { icon: TriangleAlert, tone: "warn", label: "Has a finding" },
  blocked: { icon: ShieldX, tone: "bad", label: "A hook stopped a call" },
  allowed: { icon: Shield, tone: "other", label: "Hooks allowed it" },
  notice: { icon: Info, tone: "other", label: "Has a notice" },
  input: { icon: Keyboard, tone: "other", label: "Follows input" },
  decision: { icon: Split, tone: "accent", label: "Has a decision" },
};

interface Props {
  steps: Steps;
  blamed: number | null | undefined;
  hasTimes: boolean;
}

export function StepList({ steps, blamed, hasTimes }: Props) {
  const { listed, inScope, position, selected } = steps;
  const choices = useMemo(
    () =>
      (Object.keys(STEP_FILTERS) as StepFilter[]).map((value) => ({
        value,
        label: FILTER_LABELS[value],
        count: inScope.filter(({ step }) => STEP_FILTERS[value](step)).length,
      })),
    [inScope],
  );
  const isNarrowed = steps.narrowing.length > 0 || steps.filter !== "all" || steps.text !== "";
  const digits = String(inScope.at(-1)?.step.n ?? 0).length;

  return (
    <>
      <div className="list-tools cluster">
        <SearchBox label="Search steps" value={steps.text} onChange={(q) => setParams({ q })} />
        <Segmented
          label="Steps to show"
          choices={choices}
          value={steps.filter}
          onChange={(show) => setParams({ show: show === "all" ? null : show })}
        />
      </div>
      {isNarrowed && (
        <div className="narrowing cluster" role="status">
          <span className="clip">{[plural(listed.length, "step"), ...steps.narrowing].join(" · ")}</span>
          <button type="button" className="more push" onClick={steps.showAll}>
            Show all
          </button>
        </div>
      )}
      <button
        type="button"
        className="step summary-row"
        aria-current={selected === SUMMARY}
        onClick={() => steps.select(SUMMARY)}
      >
        <ListTree className="soft" /> Summary
      </button>
      <VirtualList
        role="tree"
        label="Steps"
        items={listed}
        position={position}
        onSelect={({ step }) => steps.select(step.n)}
        itemProps={({ step, depth, inside }) => ({
          className: classes("step", step.reused && "reused"),
          "aria-level": depth + 1,
          "aria-expanded": inside > 0 ? !steps.folded.has(step.n) : undefined,
          onDoubleClick: () => inside > 0 && setParams({ within: step.n }),
        })}
      >
        {(row) => <Row {...{ row, steps, digits, hasTimes }} isBlamed={row.step.n === blamed} />}
      </VirtualList>
    </>
  );
}

interface RowProps {
  row: TreeRow;
  steps: Steps;
  digits: number;
  isBlamed: boolean;
  hasTimes: boolean;
}

function Row({ row: { step, depth, inside, switchesModel }, steps, digits, isBlamed, hasTimes }: RowProps) {
  const isFolded = steps.folded.has(step.n);
  const Chevron = isFolded ? ChevronRight : ChevronDown;
  const isModel = step.kind === "model";
  return (
    <>
      <StepNumber n={step.n} digits={digits} depth={depth} />
      <StepIcon step={step} />
      <StepKindTag kind={step.kind} />
      {!isModel && <span className="step-name clip">{step.label}</span>}
      {inside > 0 && (
        <span className="step-fold" aria-hidden onClick={() => steps.setFolded(step.n, !isFolded)}>
          <Chevron /> {count(inside)}
        </span>
      )}
      <StepPreview step={step} />
      {switchesModel && <span className="step-model clip soft">{step.label}</span>}
      {step.inferred && <Badge>inferred</Badge>}
      {step.injected && <Badge tone="accent">{step.kind === "db" ? "not sent" : "edited"}</Badge>}
      {isBlamed && <MarkIcon icon={Crosshair} tone="bad" label="Blamed for the outcome" />}
      {step.marks.map((mark) => (
        <MarkIcon key={mark} {...MARKS[mark]} />
      ))}
      {hasTimes && (
        <span className="step-time figure">
          {step.reused ? "reused" : step.durationMs !== 0 && duration(step.durationMs)}
        </span>
      )}
    </>
  );
}

function MarkIcon({ icon: Icon, tone, label }: (typeof MARKS)[Mark]) {
  return (
    <Icon className="toned" data-tone={tone} role="img" aria-label={label}>
      <title>{label}</title>
    </Icon>
  );
}
