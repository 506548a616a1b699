import { useEffect, useMemo, useState } from "react";
import type { RunView, StepRow } from "../../../src/server/api-types.ts";
import { Sought } from "../content/matches.tsx";
import { BlobSource } from "../content/media.tsx";
import { clamp, runTitle } from "../lib/format.ts";
import { useKeys } from "../lib/keys.ts";
import { useChanges } from "../lib/live.ts";
import { usePreference } from "../lib/preference.ts";
import { refresh, useApi } from "../lib/queries.ts";
import { setParams, usePlace } from "../lib/router.tsx";
import { useTitle } from "../lib/title.ts";
import { Problem } from "../ui/display.tsx";
import { Splitter } from "../ui/splitter.tsx";
import { JobBanner } from "./job-banner.tsx";
import { packLanes } from "./lanes.ts";
import { RunHeader } from "./run-header.tsx";
import { RunSummaryPane } from "./run-summary.tsx";
import { Scrubber } from "./scrubber.tsx";
import { StepList } from "./step-list.tsx";
import { StepPane } from "./step-pane.tsx";
import { Timeline } from "./timeline.tsx";
import { nextProblem } from "./tree.ts";
import { TurnChart } from "./turn-chart.tsx";
import { type Steps, SUMMARY, useSteps } from "./use-steps.ts";

const PAGE_OF_STEPS = 20;
/** The pointer must stay still this long, so that moving across the timeline does not preview every step. */
const PREVIEW_AFTER_MS = 120;

export function RunPage({ id }: { id: string }) {
  const path = `/runs/${id}`;
  const { data: run, error } = useApi<RunView>(path);
  const { params } = usePlace();
  const job = params.get("job");
  const sought = params.get("q")?.trim() || params.get("find");
  const phrases = useMemo(() => sought?.split("\n").filter((phrase) => phrase.trim() !== "") ?? [], [sought]);
  useTitle(run ? runTitle(run.summary) : "Run");
  useChanges(run && { run: id }, ({ revision }) => revision !== run?.revision && refresh(path));

  if (!run) return error && <Problem error={error} />;
  const problem =
    error ??
    (run.summary.damage && { message: run.summary.damage, hint: "What comes before that line is shown." });
  return (
    <div className="page">
      <RunHeader run={run} />
      {job && <JobBanner key={job} id={job} run={id} />}
      {problem && (
        <div className="banner">
          <Problem error={problem} />
        </div>
      )}
      <BlobSource value={id}>
        <Sought value={phrases}>
          {run.lastStep > 0 ? <Workbench run={run} /> : <RunSummaryPane run={run} />}
        </Sought>
      </BlobSource>
    </div>
  );
}

function Workbench({ run }: { run: RunView }) {
  const steps = useSteps(run);
  const [pointed, setPointed] = useState<number>();
  const previewed = useDebounced(pointed);
  const lanes = useMemo(() => packLanes(steps.inScope, steps.axis), [steps.inScope, steps.axis]);
  const [chosenHeight, setTimelineHeight] = usePreference<number>("timeline-height", 0);
  const timelineHeight = chosenHeight || clamp(28 + lanes.length * 14, 80, 132);
  const [listWidth, setListWidth] = usePreference<number>("list-width", 470);
  useStepKeys(steps, () => setPointed(undefined));

  const shown = previewed ?? steps.selected;
  const hasTimes = run.summary.durationMs > 0;
  const pointing = { onSelect: steps.select, onPreview: setPointed };
  return (
    <div className="workbench" style={{ gridTemplateRows: `${timelineHeight}px auto 1px minmax(0, 1fr)` }}>
      <Timeline
        lanes={lanes}
        axis={steps.axis}
        range={steps.range}
        selected={steps.selected}
        previewed={pointed}
        forkedAt={run.summary.forkedFrom?.step}
        onRange={(range) =>
          setParams({ from: range?.[0].toFixed(2), to: range?.[1].toFixed(2), axis: steps.axis.name })
        }
        {...pointing}
      />
      <Scrubber steps={steps} lastStep={run.lastStep} hasTimes={hasTimes} />
      <Splitter
        label="Height of the timeline"
        orientation="horizontal"
        size={timelineHeight}
        min={56}
        max={360}
        onResize={setTimelineHeight}
      />
      <div
        className="panes"
        style={{ gridTemplateColumns: `min(${listWidth}px, 60%, 100% - 460px) 1px minmax(0, 1fr)` }}
      >
        <div className="list-pane">
          <StepList steps={steps} blamed={run.blame?.step} hasTimes={run.busyMs > 0} />
          <TurnChart rows={steps.inScope} shown={shown} {...pointing} />
        </div>
        <Splitter
          label="Width of the step list"
          orientation="vertical"
          size={listWidth}
          min={400}
          max={900}
          onResize={setListWidth}
        />
        {shown === SUMMARY ? (
          <RunSummaryPane run={run} />
        ) : (
          <StepPane run={run} rows={steps.inScope} n={shown} isPreview={shown !== steps.selected} />
        )}
      </div>
    </div>
  );
}

function useStepKeys(steps: Steps, beforeEach: () => void): void {
  const { listed, position, selected, move, select } = steps;
  const row = listed[position];
  const isModel = ({ kind }: StepRow) => kind === "model";
  const selectAt = (index: number) =>
    select((listed[index] ?? listed.at(index < 0 ? 0 : -1))?.step.n ?? selected);
  const next = () => move(1);
  const previous = () => (position === 0 ? select(SUMMARY) : move(-1));
  const actions = {
    j: next,
    ArrowDown: next,
    k: previous,
    ArrowUp: previous,
    "]": () => move(1, isModel),
    "[": () => move(-1, isModel),
    n: () => select(nextProblem(listed, selected, 1) ?? selected),
    p: () => select(nextProblem(listed, selected, -1) ?? selected),
    s: () => select(SUMMARY),
    Home: () => selectAt(0),
    End: () => selectAt(listed.length),
    PageDown: () => selectAt(position + PAGE_OF_STEPS),
    PageUp: () => selectAt(position - PAGE_OF_STEPS),
    ArrowRight: () => steps.setFolded(selected, false),
    ArrowLeft() {
      if (row?.inside && !steps.folded.has(selected)) steps.setFolded(selected, true);
      else if (row?.parent) select(row.parent.step.n);
    },
    Enter: () => row && setParams({ within: selected, step: selected }),
    Escape: steps.showAll,
  };

  const wrapped = Object.entries(actions).map(([key, action]) => [
    key,
    () => {
      beforeEach();
      action();
    },
  ]);
  useKeys(Object.fromEntries(wrapped));
}

function useDebounced(pointed: number | undefined): number | undefined {
  const [settled, setSettled] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => setSettled(pointed), pointed === undefined ? 0 : PREVIEW_AFTER_MS);
    return () => clearTimeout(timer);
  }, [pointed]);
  return pointed === undefined ? undefined : settled;
}
