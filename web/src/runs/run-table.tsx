import { CornerDownRight, GitFork } from "lucide-react";
import { Fragment, type ReactNode } from "react";
import type { RunSummary } from "../../../src/analysis/types.ts";
import { cost, count, duration, plural, tokenSum } from "../../../src/base/format.ts";
import type { RunList } from "../../../src/server/api-types.ts";
import { SORTS, type Sort } from "../../../src/storage/catalog/types.ts";
import { classes, runTitle } from "../lib/format.ts";
import { choiceParam, Link, usePlace, withQuery } from "../lib/router.tsx";
import { useSession } from "../lib/session.ts";
import { useVisitState, visitState } from "../lib/visit-state.ts";
import { Badge, RunId, RunStatus, Scores, Started } from "../ui/display.tsx";
import { setFilter } from "./filters.tsx";
import { RunActions } from "./run-actions.tsx";

const INDENT = 18;
const ICON_WIDTH = 22;
/** Limited because `retake blame` makes dozens of forks, which would push other runs off the screen. */
const CHILDREN_SHOWN = 4;

interface Row {
  run: RunSummary;
  depth: number;
  /** Shown only because one of its forks is on this page. */
  isContext: boolean;
  /** How many of its earlier forks and child processes are not shown. */
  folded: number;
}

const FIGURES: { title: string; width: number; sort?: Sort }[] = [
  { title: "Steps", width: 62 },
  { title: "Tokens", width: 76, sort: "tokens" },
  { title: "Cost", width: 100, sort: "cost" },
  { title: "Duration", width: 86, sort: "duration" },
];

export function RunTable({ list }: { list: RunList }) {
  const { params } = usePlace();
  const [unfolded, setUnfolded] = useVisitState<readonly string[]>("unfolded runs", []);
  const [ticked, setTicked] = useVisitState<readonly string[]>("ticked runs", []);
  const canWrite = useSession().data?.canWrite;
  const sort = choiceParam(params, "sort", SORTS);
  // Nesting would break the order of a sorted list, and could fold away a run that failed.
  const rows =
    sort || params.has("errors")
      ? list.runs.map((run) => ({ run, depth: 0, isContext: false, folded: 0 }))
      : nested(list, unfolded);
  const matching = rows.filter(({ isContext }) => !isContext).map(({ run }) => run);
  const selected = matching.filter(({ id }) => ticked.includes(id));
  const tick = (id: string) =>
    setTicked(ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked, id]);
  const isAllTicked = selected.length > 0 && selected.length === matching.length;

  return (
    <>
      <table className="table run-table">
        <thead>
          <tr>
            <th>
              <div className="cluster">
                {canWrite && (
                  <input
                    type="checkbox"
                    aria-label="Select all that are shown"
                    checked={isAllTicked}
                    onChange={() => setTicked(isAllTicked ? [] : matching.map(({ id }) => id))}
                  />
                )}
                Run
              </div>
            </th>
            <th style={{ width: 104 }}>Status</th>
            <th className="when-wide" style={{ width: "15%" }}>
              Model
            </th>
            {FIGURES.map(({ title, width, sort: by }) => (
              <th
                key={title}
                className="figure"
                style={{ width }}
                aria-sort={by && by === sort ? "descending" : undefined}
              >
                {by ? (
                  <button type="button" onClick={() => setFilter("sort", by === sort ? null : by)}>
                    {title}
                  </button>
                ) : (
                  title
                )}
              </th>
            ))}
            <th className="figure" style={{ width: 120 }} aria-sort={sort ? undefined : "descending"}>
              <button type="button" onClick={() => setFilter("sort", null)}>
                Started
              </button>
            </th>
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <Fragment key={row.run.id}>
              <RunRow {...row} failedTool={params.has("errors") ? (params.get("tool") ?? "*") : undefined}>
                {canWrite && (
                  <input
                    type="checkbox"
                    aria-label={`Select ${runTitle(row.run)}`}
                    disabled={row.isContext}
                    checked={selected.includes(row.run)}
                    onChange={() => tick(row.run.id)}
                  />
                )}
              </RunRow>
              {row.folded > 0 && (
                <tr>
                  <td colSpan={7}>
                    <button
                      type="button"
                      className="more"
                      style={{ marginLeft: row.depth * INDENT + ICON_WIDTH }}
                      onClick={() => setUnfolded([...unfolded, row.run.id])}
                    >
                      Show {count(row.folded)} earlier
                    </button>
                  </td>
                </tr>
              )}
            </Fragment>
          ))}
        </tbody>
      </table>
      {selected.length > 0 && (
        <div className="selection-bar cluster">
          <span role="status">{plural(selected.length, "run")} selected</span>
          <RunActions runs={selected} onRemoved={() => setTicked([])} />
        </div>
      )}
    </>
  );
}

interface RowProps extends Row {
  /** The pattern of the tools whose failures the list is filtered by. */
  failedTool: string | undefined;
  children: ReactNode;
}

function RunRow({ run, depth, isContext, failedTool, children }: RowProps) {
  const failures = failuresOf(run, failedTool);
  const { id, totals, forkedFrom, parent, models } = run;
  const Relation = parent ? CornerDownRight : GitFork;
  return (
    <tr className={classes(isContext && "soft")}>
      <td>
        <div className="cluster">
          {children}
          <div className="cluster wrapping" style={{ paddingLeft: Math.max(0, depth - 1) * INDENT }}>
            {(parent || forkedFrom) && (
              <Relation className="soft" role="img" aria-label={parent ? "Child process" : "Fork"} />
            )}
            <Link
              className="row-link clip"
              to={withQuery(`/runs/${id}`, { step: failures.firstStep })}
              ref={visitState().get("focused run") === id ? refocus : undefined}
              onFocus={() => visitState().set("focused run", id)}
            >
              {runTitle(run)}
            </Link>
            <RunId run={run} />
            {failures.count > 0 && <Badge tone="bad">{count(failures.count)} failed</Badge>}
            {forkedFrom && (
              <Link className="link" to={`/compare/${forkedFrom.run}/${id}`} title="Compare with its parent">
                from step {forkedFrom.step}
              </Link>
            )}
            {run.tags.map((tag) => (
              <button key={tag} type="button" className="cluster" onClick={() => setFilter("tag", tag)}>
                <Badge>{tag}</Badge>
              </button>
            ))}
            <Scores run={run} />
          </div>
        </div>
      </td>
      <td>
        <RunStatus status={run.status} />
      </td>
      <td className="soft when-wide">
        {models.length > 1 ? `${models[0]} +${models.length - 1}` : models[0]}
      </td>
      <td className="figure">{count(run.stepCount)}</td>
      <td className="figure">
        {tokenSum(
          totals.inputTokens === null ? totals.outputTokens : totals.inputTokens + (totals.outputTokens ?? 0),
          totals,
        )}
      </td>
      <td className="figure">{cost(totals)}</td>
      <td className="figure">{duration(run.durationMs || null)}</td>
      <td className="figure">
        <Started run={run} />
      </td>
    </tr>
  );
}

/** After Back, the row that was opened has the focus again. */
function refocus(link: HTMLElement | null): void {
  if (document.activeElement === document.body) link?.focus({ preventScroll: true });
}

/** Without a filter, `firstStep` is left to the run's page, which passes over the failures that a fork inherited. */
function failuresOf({ failures, failedSteps }: RunSummary, pattern: string | undefined) {
  if (pattern === undefined) return { count: failedSteps, firstStep: undefined };
  const source = pattern.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replaceAll("*", ".*");
  const matching = failures.filter(({ tool }) => new RegExp(`^${source}$`, "s").test(tool ?? ""));
  // The summaries that the first release stored list no failures.
  return {
    count: matching.reduce((sum, one) => sum + one.count, 0) || failedSteps,
    firstStep: matching[0]?.firstStep,
  };
}

/** Nests forks and child processes under their parent, oldest first. A group is placed at its newest run. */
function nested({ runs, ancestors }: RunList, unfolded: readonly string[]): Row[] {
  const all = [...runs, ...ancestors];
  const byId = new Map(all.map((run) => [run.id, run]));
  const parentOf = (run: RunSummary) => byId.get((run.parent ?? run.forkedFrom)?.run ?? "");
  const rows = new Map<RunSummary, Row>();

  function add(run: RunSummary, depth: number) {
    if (rows.has(run)) return;
    const children = all.filter((other) => parentOf(other) === run);
    const isWhole = unfolded.includes(run.id) || children.length <= CHILDREN_SHOWN + 1;
    const folded = isWhole ? 0 : children.length - CHILDREN_SHOWN;
    rows.set(run, { run, depth, isContext: ancestors.includes(run), folded });
    children.sort((a, b) => a.createdAt.localeCompare(b.createdAt));
    for (const child of children.slice(folded)) add(child, depth + 1);
  }

  for (const run of runs) {
    // The loop visits runs as they are added. Using a set ends it even if tapes name each other as parents.
    const line = new Set([run]);
    for (const member of line) line.add(parentOf(member) ?? member);
    add([...line].at(-1) ?? run, 0);
  }
  return [...rows.values()];
}
