import { CircleAlert, GitFork, TriangleAlert } from "lucide-react";
import { use, useEffect, useRef } from "react";
import { labelOf, sectionsOf } from "../../../src/analysis/step-kinds.ts";
import type { StepView } from "../../../src/analysis/types.ts";
import { bytes, cost, count, duration, percent, tokens } from "../../../src/base/format.ts";
import type { RunView, StepDetail } from "../../../src/server/api-types.ts";
import { PlainText } from "../content/clipped.tsx";
import { Sought, scrollToBestMatch } from "../content/matches.tsx";
import { asApiError } from "../lib/api.ts";
import { isExport } from "../lib/embedded.ts";
import { capitalised } from "../lib/format.ts";
import { useKeys } from "../lib/keys.ts";
import { useApi } from "../lib/queries.ts";
import { choiceParam, numberParam, setParams, usePlace, withQuery } from "../lib/router.tsx";
import { savedScroll, useVisitState } from "../lib/visit-state.ts";
import { Boundary } from "../ui/boundary.tsx";
import { Button, type Choice, Tabs } from "../ui/controls.tsx";
import { Badge, Note, Problem, ScrollPane, WithCode } from "../ui/display.tsx";
import { BlameNote } from "./blame.tsx";
import { Changes, changeCount } from "./changes.tsx";
import { Folder } from "./files.tsx";
import { ForkDialog } from "./fork-dialog.tsx";
import { NoteView } from "./notes.tsx";
import { RawView } from "./raw-view.tsx";
import { StepIcon, StepKindTag } from "./step-parts.tsx";
import { StepSections } from "./step-sections.tsx";
import { ToolsView, Transcript } from "./transcript.tsx";
import type { TreeRow } from "./tree.ts";

const TABS = ["transcript", "changes", "tools", "raw", "folder"] as const;
type Tab = (typeof TABS)[number];

const MAX_NOTES = 100;

interface Props {
  run: RunView;
  rows: readonly TreeRow[];
  n: number;
  isPreview: boolean;
}

export function StepPane({ run, rows, n, isPreview }: Props) {
  const { id, status } = run.summary;
  const { params } = usePlace();
  const wanted = choiceParam(params, "tab", TABS) ?? "transcript";
  const [wholeAt, setWholeAt] = useVisitState("whole transcript", params.has("find") ? n : undefined);
  const forkAt = numberParam(params, "fork");
  const setForkAt = (step: number | null) => setParams({ fork: step });
  const path = withQuery(`/runs/${id}/steps/${n}`, { whole: wholeAt === n ? "true" : null });
  const { data: detail, error } = useApi<StepDetail>(path, { keepPrevious: true });

  const show = (tab: Tab) => setParams({ tab: tab === "transcript" ? null : tab });
  const canFork = run.command !== null && status !== "running";
  useKeys({
    t: () => show("transcript"),
    c: () => show(wanted === "changes" ? "transcript" : "changes"),
    r: () => show(wanted === "raw" ? "transcript" : "raw"),
    f: canFork ? () => setForkAt(n) : undefined,
  });
  const pane = useMatchInView(detail?.step.n, wanted);
  if (!detail) return <div className="detail-body">{error && <Problem error={error} />}</div>;

  const { step, context, changes } = detail;
  const tabs = [...tabsOf(detail), ...(isExport ? [] : [{ value: "folder", label: "Folder" } as const])];
  const tab = tabs.some(({ value }) => value === wanted) ? wanted : "transcript";
  const isLive = status === "running";
  const showWhole = () => setWholeAt(step.n);
  return (
    <section ref={pane} className="detail" aria-label={`Step ${step.n}`} aria-busy={step.n !== n}>
      <div className="detail-header">
        <div className="cluster">
          <StepIcon step={step} />
          <h2 className="clip">{labelOf(step) || capitalised(`${step.kind} call`)}</h2>
          <span className="soft figure">Step {count(step.n)}</span>
          <StepKindTag kind={step.kind} />
          {step.reused && <Badge title="Taken from another run: nothing was spent on it here">reused</Badge>}
          {step.inferred && (
            <Badge title="Not captured: known from the model calls around it">inferred</Badge>
          )}
          {step.injected && (
            <Badge tone="accent" title="The fork gave this result in place of the real one">
              {step.kind === "db" ? "not sent" : "edited"}
            </Badge>
          )}
          {step.kind === "model" && step.patched && (
            <Badge tone="accent" title="The fork changed the model, the system prompt or a tool’s result">
              patched
            </Badge>
          )}
          {step.status === "aborted" && <Badge tone="warn">aborted</Badge>}
          {step.status === "unknown" && (
            <Badge title="The source does not say whether this call failed">outcome unknown</Badge>
          )}
          {isPreview && <Badge tone="accent">Preview</Badge>}
          {run.command && (
            <Button className="push" icon={GitFork} disabled={!canFork} onClick={() => setForkAt(step.n)}>
              Fork from here
            </Button>
          )}
        </div>
        <StepFigures step={step} hasTimes={run.summary.durationMs > 0} />
        <Tabs label="Views of the step" choices={tabs} value={tab} onChange={show} />
      </div>
      <StepNotes run={run} detail={detail} />
      <ScrollPane
        key={`${step.n} ${tab}`}
        name={`${step.n} ${tab}`}
        className="detail-body"
        role="tabpanel"
        aria-label={tab}
        data-step={step.n}
        data-tab={tab}
      >
        <Boundary fallback={(fault) => <Problem error={asApiError(fault)} />}>
          {tab === "transcript" && step.kind === "model" && context && (
            <Transcript {...{ step, context, changes, isLive, showWhole }} />
          )}
          {tab === "transcript" && step.kind !== "model" && (
            <StepSections run={id} {...{ detail, rows, isLive }} />
          )}
          {tab === "changes" && changes && <Changes changes={changes} />}
          {tab === "tools" && context && <ToolsView context={context} />}
          {tab === "raw" && <RawView run={id} detail={detail} />}
          {tab === "folder" && <Folder run={id} step={step.n} />}
        </Boundary>
      </ScrollPane>
      {forkAt !== undefined && run.command && (
        <ForkDialog run={id} step={forkAt} command={run.command} onClose={() => setForkAt(null)} />
      )}
    </section>
  );
}

/** The ref for a pane that scrolls to what a search found, unless Back has returned to it. */
function useMatchInView(n: number | undefined, tab: Tab) {
  const pane = useRef<HTMLElement>(null);
  const phrases = use(Sought);
  const role = usePlace().params.get("role");
  const shownFor = useRef(phrases);
  useEffect(() => {
    const isNew = shownFor.current !== phrases || savedScroll(`${n} ${tab}`) === undefined;
    shownFor.current = phrases;
    if (pane.current && phrases.length > 0 && isNew) scrollToBestMatch(pane.current, role);
  }, [n, tab, phrases, role]);
  return pane;
}

function tabsOf({ step, context, changes }: StepDetail): Choice<Tab>[] {
  const raw = { value: "raw", label: "Raw" } as const;
  const showsExchange = sectionsOf(step).some(({ type }) => type === "exchange");
  if (showsExchange) return [{ value: "transcript", label: "Request and response" }];
  if (!context) return [{ value: "transcript", label: "Call" }, raw];
  return [
    { value: "transcript", label: "Transcript", count: context.omitted + context.messages.length },
    { value: "changes", label: "Changes", count: changes ? changeCount(changes) : 0 },
    { value: "tools", label: "Tools", count: context.tools.length },
    raw,
  ];
}

function StepFigures({ step, hasTimes }: { step: StepView; hasTimes: boolean }) {
  const figures: [label: string, value: string | false | null | undefined][] = [
    ["Start", hasTimes && duration(step.startMs)],
    ["Took", hasTimes && Boolean(step.durationMs) && duration(step.durationMs)],
  ];
  if (step.kind === "model") {
    const { usage, streamed, firstChunkMs, finishReason } = step;
    figures.push(
      ["First token", streamed && duration(firstChunkMs)],
      ["In", count(usage?.inputTokens)],
      ["Cached", usage && usage.cacheReadTokens > 0 && percent(usage.cacheReadTokens / usage.inputTokens)],
      ["Out", count(usage?.outputTokens)],
      ["Reasoning", usage && usage.reasoningTokens > 0 && tokens(usage.reasoningTokens)],
      ["Cost", cost(step)],
      ["Ended by", (finishReason === "length" || finishReason === "content_filter") && finishReason],
    );
  } else {
    figures.push(
      ["Status", step.httpStatus?.toString()],
      ["Sent", "requestBytes" in step && bytes(step.requestBytes ?? 0)],
      ["Received", "responseBytes" in step && bytes(step.responseBytes)],
      ["Cost", step.costUsd !== undefined && cost(step)],
      ["Via", "via" in step && step.via],
    );
  }

  return (
    <p className="detail-figures cluster">
      {figures.map(
        ([label, value]) =>
          value && (
            <span key={label} className="figure">
              {label} <b>{value}</b>
            </span>
          ),
      )}
    </p>
  );
}

function StepNotes({ run, detail: { step, notes, findings } }: { run: RunView; detail: StepDetail }) {
  return (
    <ScrollPane
      key={step.n}
      name={`${step.n} notes`}
      className="detail-notes stack"
      aria-label="Notes on this step"
    >
      {step.error && (
        <Note icon={CircleAlert} tone="bad" title={step.error.name}>
          <PlainText text={step.error.message} lines={4} />
        </Note>
      )}
      <BlameNote blame={run.blame} n={step.n} />
      {findings.map(({ message }) => (
        <Note key={message} icon={TriangleAlert} tone="warn" title={<WithCode text={message} />} />
      ))}
      {notes.slice(0, MAX_NOTES).map((note, index) => (
        <NoteView key={index} note={note} />
      ))}
      {notes.length > MAX_NOTES && <p className="soft">And {count(notes.length - MAX_NOTES)} more.</p>}
    </ScrollPane>
  );
}
