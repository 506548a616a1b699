import { CircleAlert, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { RunSummary, Totals } from "../../../src/analysis/types.ts";
import { cost, count, plural } from "../../../src/base/format.ts";
import { shellLine } from "../../../src/base/shell.ts";
import type { RunList, RunView } from "../../../src/server/api-types.ts";
import { LongCode } from "../content/code.tsx";
import { MessageView } from "../content/message.tsx";
import { Value } from "../content/value.tsx";
import { isExport } from "../lib/embedded.ts";
import { runTitle } from "../lib/format.ts";
import { useApi } from "../lib/queries.ts";
import { Link, withQuery } from "../lib/router.tsx";
import {
  Badge,
  Facts,
  Note,
  RunId,
  RunStatus,
  ScrollPane,
  Section,
  Started,
  WithCode,
} from "../ui/display.tsx";
import { BlameSection } from "./blame.tsx";
import { NoteView, StepLink } from "./notes.tsx";

export function RunSummaryPane({ run }: { run: RunView }) {
  const { summary, findings, findingCount, notes, noteCount, stdout, input, value } = run;
  return (
    <div className="detail">
      <ScrollPane name="summary" className="detail-body" aria-label="Summary of the run">
        {summary.error && (
          <Note icon={CircleAlert} tone="bad" title={summary.error.name}>
            <p className="lines">{summary.error.message}</p>
          </Note>
        )}
        <Section title="Summary">
          <Facts facts={{ ...factsOf(summary), Replay: run.command === null && howToReplay(summary) }} />
        </Section>
        {input && (
          <Section title="Input" aside={input.kind}>
            <Value value={input.value} />
          </Section>
        )}
        {summary.scores.length > 0 && (
          <Section title="Scores">
            <Facts
              facts={Object.fromEntries(
                summary.scores.map(({ name, value, comment }) => [
                  name,
                  comment ? `${value} · ${comment}` : String(value),
                ]),
              )}
            />
          </Section>
        )}
        <BlameSection blame={run.blame} />
        <Listing title="Findings" shown={findings.length} total={findingCount}>
          {findings.map(({ message, steps, count: times }, index) => (
            <Note key={index} icon={TriangleAlert} tone="warn" title={<WithCode text={message} />}>
              <p className="cluster wrapping soft">
                {times === 1 ? "Step" : "Steps"}
                {steps.map((n) => (
                  <StepLink key={n} n={n}>
                    {n}
                  </StepLink>
                ))}
                {times > steps.length && `and ${count(times - steps.length)} more`}
              </p>
            </Note>
          ))}
        </Listing>
        <Listing title="Decisions, verdicts, input and notices" shown={notes.length} total={noteCount}>
          {notes.map(({ step, note }, index) => (
            <NoteView
              key={index}
              note={note}
              where={
                step > 0 && (
                  <span className="soft">
                    · <StepLink n={step} />
                  </span>
                )
              }
            />
          ))}
        </Listing>
        {!isExport && <RelatedRuns title="Forks" query={{ forkOf: summary.id }} />}
        {!isExport && <RelatedRuns title="Linked processes and workers" query={{ startedBy: summary.id }} />}
        {run.trailingMessages.length > 0 && (
          <Section title="After the last model call">
            {run.trailingMessages.map((message, index) => (
              <MessageView key={index} message={message} lines={12} />
            ))}
          </Section>
        )}
        {value !== undefined && (
          <Section title="Returned">
            <Value value={value} />
          </Section>
        )}
        {stdout && (
          <Section title="Output">
            <LongCode text={withoutColours(stdout).trimEnd()} />
          </Section>
        )}
      </ScrollPane>
    </div>
  );
}

function factsOf({
  totals,
  reused,
  spent,
  origin,
  command,
  gitCommit,
  models,
  exitCode,
  signal,
  patches,
  torn,
}: RunSummary) {
  const { inputTokens, outputTokens, cacheReadTokens, costUsd, unpricedCalls } = totals;
  const cached = cacheReadTokens ? ` (${count(cacheReadTokens)} from the cache)` : "";
  const unpriced = unpricedCalls > 0 ? `${plural(unpricedCalls, "call")} not fully priced` : "";
  return {
    Calls: callsIn(totals),
    Models: models.join(", "),
    Tokens:
      inputTokens !== null &&
      `${totals.uncountedCalls > 0 ? "At least " : ""}${count(inputTokens)} in${cached}, ${count(outputTokens)} out`,
    Cost: [costUsd !== null && cost(totals), unpriced].filter(Boolean).join("; "),
    [spent ? "From the parent" : "Counted in other runs"]:
      reused && `${callsIn(reused)}, worth ${cost(reused)}`,
    "Newly spent": spent && `${callsIn(spent)}, ${cost(spent)}`,
    "Model patched to": patches?.model,
    "System prompt": patches?.system !== undefined && "Replaced by the fork",
    Command: command && <code>{shellLine(command)}</code>,
    Commit: gitCommit && <code>{gitCommit}</code>,
    "Ended with": signal ?? (exitCode !== null && `Exit code ${exitCode}`),
    "Imported from":
      origin && `${origin.format}${origin.incomplete ? ", which says that it dropped some data" : ""}`,
    "The source lacks": origin?.lacks.join(", "),
    Tape: torn && "Its last line was cut short, and is left out",
  };
}

/** For a run that this page cannot execute. */
function howToReplay({ id, replayable, parent }: RunSummary): ReactNode {
  if (parent?.isLauncher) return "With the run that it launched";
  if (!replayable) return "This run can be read, but not replayed or forked";
  return (
    <WithCode
      text={`With its tape and its code: \`retake replay ${id} -- CMD…\`, or \`replay()\` in the library`}
    />
  );
}

function callsIn({ modelCalls, toolCalls }: Totals): string {
  return `${plural(modelCalls, "model call")}, ${plural(toolCalls, "tool call")}`;
}

function Listing({
  title,
  shown,
  total,
  children,
}: {
  title: string;
  shown: number;
  total: number;
  children: ReactNode;
}) {
  if (total === 0) return null;
  return (
    <Section title={title} aside={shown < total ? `${count(shown)} of ${count(total)}` : count(total)}>
      <div className="stack">{children}</div>
    </Section>
  );
}

function RelatedRuns({ title, query }: { title: string; query: Record<string, string> }) {
  const { runs = [], total = 0 } = useApi<RunList>(withQuery("/runs", query)).data ?? {};
  return (
    <Listing title={title} shown={runs.length} total={total}>
      <div>
        {runs.map((run) => (
          <Link key={run.id} className="pick cluster" to={`/runs/${run.id}`}>
            <span className="clip">{runTitle(run)}</span>
            <RunId run={run} />
            {run.parent?.isLauncher && <Badge>launcher</Badge>}
            {run.forkedFrom && <span className="soft">from step {run.forkedFrom.step}</span>}
            <Started className="push" run={run} />
            <RunStatus status={run.status} />
          </Link>
        ))}
      </div>
    </Listing>
  );
}

function withoutColours(text: string): string {
  return text.replace(/\p{Cc}\[[\d;]*[A-Za-z]/gu, (code) => (code.startsWith("\x1b") ? "" : code));
}
