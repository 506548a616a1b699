import { ArrowLeftRight, ChevronDown, ChevronUp } from "lucide-react";
import type { RunSummary } from "../../../src/analysis/types.ts";
import { cost, dollars, duration, plural, tokenSum, tokens } from "../../../src/base/format.ts";
import type { DiffLine, DiffView, RunView } from "../../../src/server/api-types.ts";
import { clamp, runTitle } from "../lib/format.ts";
import { useKeys } from "../lib/keys.ts";
import { useChanges } from "../lib/live.ts";
import { usePreference } from "../lib/preference.ts";
import { refresh, useApi } from "../lib/queries.ts";
import { Link, navigate, numberParam, setParams, usePlace, withQuery } from "../lib/router.tsx";
import { useTitle } from "../lib/title.ts";
import { IconButton, Segmented } from "../ui/controls.tsx";
import { Badge, Empty, Figure, Figures, Problem, RunId, RunLabels, RunStatus } from "../ui/display.tsx";
import { Splitter } from "../ui/splitter.tsx";
import { AlignedSteps } from "./aligned-steps.tsx";
import { ComparedFiles } from "./compared-files.tsx";
import { DiffDetail } from "./diff-detail.tsx";

export function ComparePage({ a, b }: { a: string; b: string }) {
  const path = `/diffs/${a}/${b}`;
  const { data: diff, error } = useApi<DiffView>(path);
  const runA = useApi<RunView>(`/runs/${a}`).data;
  const runB = useApi<RunView>(`/runs/${b}`).data;
  useTitle(diff ? `${runTitle(diff.a)} and ${runTitle(diff.b)}` : "Compare");
  useFollowing(runA, path);
  useFollowing(runB, path);

  if (!diff || !runA || !runB)
    return error ? (
      <Problem error={error} />
    ) : (
      <div className="late">
        <Empty title="Aligning the runs…" />
      </div>
    );
  return <Comparison diff={diff} runA={runA} runB={runB} />;
}

/** Refreshes the comparison while a run is still being written or read. */
function useFollowing(run: RunView | undefined, diffPath: string): void {
  const isChanging = run && (run.progress < 1 || run.summary.status === "running");
  useChanges(isChanging ? { run: run.summary.id } : undefined, ({ id }) => {
    refresh(`/runs/${id}`);
    refresh(diffPath);
    refresh("/file-diffs");
  });
}

function Comparison({ diff, runA, runB }: { diff: DiffView; runA: RunView; runB: RunView }) {
  const { params } = usePlace();
  const [listHeight, setListHeight] = usePreference<number>("compare-height", 308);
  const differing = diff.lines.filter(({ difference }) => difference);
  const onlyDifferences = params.get("show") === "differences";
  const showsFiles = params.get("show") === "files";
  const listed = onlyDifferences ? differing : diff.lines;
  const first = differing.find(({ difference }) => difference?.at === diff.firstDifference) ?? differing[0];
  const selected = diff.lines[(numberParam(params, "line") ?? 0) - 1] ?? first ?? diff.lines[0];

  const select = (line: DiffLine | undefined) => line && setParams({ line: diff.lines.indexOf(line) + 1 });
  const move = (by: number) =>
    select(listed[clamp(listed.indexOf(selected as DiffLine) + by, 0, listed.length - 1)]);
  const place = selected ? diff.lines.indexOf(selected) : 0;
  const nextDifference = () =>
    select(diff.lines.find(({ difference }, index) => difference && index > place) ?? differing[0]);
  const previousDifference = () =>
    select(diff.lines.findLast(({ difference }, index) => difference && index < place) ?? differing.at(-1));
  useKeys({
    j: () => move(1),
    ArrowDown: () => move(1),
    k: () => move(-1),
    ArrowUp: () => move(-1),
    Home: () => select(listed[0]),
    End: () => select(listed.at(-1)),
    n: nextDifference,
    p: previousDifference,
    Escape: () => setParams({ show: null }),
  });

  return (
    <div
      className="compare"
      style={{
        gridTemplateRows: `auto auto ${showsFiles ? "" : `fit-content(${listHeight}px) 1px`} minmax(0, 1fr)`,
      }}
    >
      <div className="toolbar cluster">
        <h1>
          {diff.identical ? "These runs are identical" : `First difference at step ${diff.firstDifference}`}
        </h1>
        <span className="push" />
        <Segmented
          label="Lines to show"
          choices={[
            { value: "all", label: "All", count: diff.lines.length },
            { value: "differences", label: "Differences", count: differing.length },
            { value: "files", label: "Files" },
          ]}
          value={showsFiles ? "files" : onlyDifferences ? "differences" : "all"}
          onChange={(show) => setParams({ show: show === "all" ? null : show })}
        />
        <IconButton icon={ChevronUp} label="Previous difference" onClick={previousDifference} />
        <IconButton icon={ChevronDown} label="Next difference" onClick={nextDifference} />
        <IconButton
          icon={ArrowLeftRight}
          label="Swap sides"
          onClick={() => navigate(`/compare/${diff.b.id}/${diff.a.id}`, { replace: true })}
        />
      </div>
      <div className="sides">
        <Side run={diff.a} step={selected?.a} />
        <Side run={diff.b} step={selected?.b} delta={diff.delta} />
      </div>
      {showsFiles ? (
        <ComparedFiles a={diff.a.id} b={diff.b.id} />
      ) : (
        <>
          <AlignedSteps lines={listed} selected={selected} runA={runA} runB={runB} onSelect={select} />
          <Splitter
            label="Height of the aligned steps"
            orientation="horizontal"
            size={listHeight}
            min={84}
            max={700}
            onResize={setListHeight}
          />
          {selected && <DiffDetail a={diff.a.id} b={diff.b.id} line={selected} lines={diff.lines} />}
        </>
      )}
    </div>
  );
}

function Side({
  run,
  step,
  delta,
}: {
  run: RunSummary;
  step: number | null | undefined;
  delta?: DiffView["delta"];
}) {
  const { id, totals, forkedFrom } = run;
  return (
    <div>
      <div className="cluster wrapping">
        <h2 className="clip">
          <Link className="link" to={withQuery(`/runs/${id}`, { step })}>
            {runTitle(run)}
          </Link>
        </h2>
        <RunId run={run} />
        <RunStatus status={run.status} />
        {forkedFrom && <Badge>fork at step {forkedFrom.step}</Badge>}
        <RunLabels run={run} />
        <span className="push soft figure">{plural(run.stepCount, "step")}</span>
      </div>
      <Figures>
        <Figure label="Duration">
          {duration(run.durationMs || null)} <Delta value={delta?.durationMs} format={duration} />
        </Figure>
        <Figure label="Tokens in">
          {tokenSum(totals.inputTokens, totals)} <Delta value={delta?.inputTokens} format={tokens} />
        </Figure>
        <Figure label="Tokens out">
          {tokenSum(totals.outputTokens, totals)} <Delta value={delta?.outputTokens} format={tokens} />
        </Figure>
        <Figure label="Cost">
          {cost(totals)} <Delta value={delta?.costUsd} format={dollars} />
        </Figure>
      </Figures>
    </div>
  );
}

function Delta({ value, format }: { value: number | null | undefined; format(value: number): string }) {
  const size = format(Math.abs(value ?? 0));
  if (!value || size.startsWith("<")) return null;
  return <span className="tally">{(value > 0 ? "+" : "−") + size}</span>;
}
