import { Columns2, Download, RotateCcw } from "lucide-react";
import { useState } from "react";
import { startedAt } from "../../../src/analysis/started-at.ts";
import { cost, count, duration, percent, plural, tokenSum } from "../../../src/base/format.ts";
import type { RunView } from "../../../src/server/api-types.ts";
import { type ApiError, download } from "../lib/api.ts";
import { isExport } from "../lib/embedded.ts";
import { moment, runTitle, shortId } from "../lib/format.ts";
import { useKeys } from "../lib/keys.ts";
import { Link, navigate, withQuery } from "../lib/router.tsx";
import { RunActions } from "../runs/run-actions.tsx";
import { Button } from "../ui/controls.tsx";
import { Badge, Figure, Figures, Problem, RunLabels, RunStatus } from "../ui/display.tsx";
import { CompareDialog } from "./compare-dialog.tsx";
import { startReplay } from "./job-banner.tsx";
import { useElapsed } from "./use-elapsed.ts";

const DOWNLOADS = [
  { format: "html", extension: ".html", label: "Web page that opens offline" },
  { format: "tape", extension: ".retake", label: "Tape, to replay or commit" },
];

export function RunHeader({ run }: { run: RunView }) {
  const { summary, command, progress } = run;
  const { id, totals, forkedFrom, parent } = summary;
  const elapsedMs = useElapsed(summary);
  const [isComparing, setComparing] = useState(false);
  const [error, setError] = useState<ApiError>();
  useKeys({ d: isExport ? undefined : () => setComparing(true) });

  function replay() {
    setError(undefined);
    startReplay(id).catch(setError);
  }

  function save(format: string, extension: string) {
    setError(undefined);
    download(withQuery(`/runs/${id}/export`, { format }), id + extension).catch(setError);
  }

  return (
    <>
      <div className="run-header">
        <div>
          <div className="cluster wrapping">
            <h1 className="clip">{runTitle(summary)}</h1>
            {progress < 1 ? (
              <Badge tone="accent">Reading {percent(progress)}</Badge>
            ) : (
              <RunStatus status={summary.status} />
            )}
            <RunLabels run={summary} />
          </div>
          <p className="run-origin clip soft">
            <code>{id}</code> · {startedAt(summary) === null ? "time unknown" : moment(summary.createdAt)}
            {forkedFrom && <RelatedRun label="fork of" {...forkedFrom} />}
            {parent && <RelatedRun label={parent.isLauncher ? "launcher of" : "started by"} {...parent} />}
          </p>
        </div>
        <Figures>
          <Figure label="Duration">{duration(elapsedMs || null)}</Figure>
          <Figure
            label="Tokens in"
            title={`${count(totals.inputTokens)}, of which ${count(totals.cacheReadTokens)} from the cache`}
          >
            {tokenSum(totals.inputTokens, totals)}
          </Figure>
          <Figure
            label="Tokens out"
            title={`${count(totals.outputTokens)}, of which ${count(totals.reasoningTokens)} reasoning`}
          >
            {tokenSum(totals.outputTokens, totals)}
          </Figure>
          <Figure
            label="Cost"
            title={
              totals.unpricedCalls > 0
                ? `${plural(totals.unpricedCalls, "call")} not fully priced`
                : undefined
            }
          >
            {cost(totals)}
          </Figure>
        </Figures>
        {!isExport && (
          <div className="run-actions cluster">
            {command && (
              <Button icon={RotateCcw} onClick={({ detail }) => detail <= 1 && replay()}>
                Replay
              </Button>
            )}
            <Button icon={Columns2} onClick={() => setComparing(true)}>
              Compare
            </Button>
            <Button icon={Download} popoverTarget="downloads">
              Export
            </Button>
            <RunActions runs={[summary]} isCompact onRemoved={() => navigate("/", { replace: true })} />
            <div id="downloads" className="menu" popover="auto">
              {DOWNLOADS.map(({ format, extension, label }) => (
                <button
                  key={format}
                  type="button"
                  popoverTarget="downloads"
                  popoverTargetAction="hide"
                  onClick={() => save(format, extension)}
                >
                  {label}
                </button>
              ))}
            </div>
          </div>
        )}
      </div>
      {error && (
        <div className="banner">
          <Problem error={error} />
        </div>
      )}
      {isComparing && <CompareDialog run={summary} onClose={() => setComparing(false)} />}
    </>
  );
}

function RelatedRun({ label, run, step }: { label: string; run: string; step?: number | null | undefined }) {
  const text = step ? `${shortId(run)} at step ${step}` : shortId(run);
  return (
    <>
      {` · ${label} `}
      {isExport ? (
        text
      ) : (
        <Link className="link" to={withQuery(`/runs/${run}`, { step })}>
          {text}
        </Link>
      )}
    </>
  );
}
