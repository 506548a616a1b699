import { CornerDownRight, GitFork } from "lucide-react";
import { Fragment, useState } from "react";
import type { RunSummary } from "../../../src/analysis/types.ts";
import { cost, count, duration, tokenSum } from "../../../src/base/format.ts";
import type { RunList } from "../../../src/server/api-types.ts";
import { ago, classes, moment, runTitle } from "../lib/format.ts";
import { Link } from "../lib/router.tsx";
import { Badge, RunId, RunStatus } from "../ui/display.tsx";
import { setFilter } from "./filters.tsx";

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

export function RunTable({ list }: { list: RunList }) {
  const [unfolded, setUnfolded] = useState<readonly string[]>([]);
  return (
    <table className="table run-table">
      <thead>
        <tr>
          <th>Run</th>
          <th style={{ width: 112 }}>Status</th>
          <th style={{ width: "15%" }}>Model</th>
          {["Steps", "Tokens", "Cost", "Duration"].map((name) => (
            <th key={name} className="figure" style={{ width: 78 }}>
              {name}
            </th>
          ))}
          <th className="figure" style={{ width: 120 }}>
            Started
          </th>
        </tr>
      </thead>
      <tbody>
        {nested(list, unfolded).map((row) => (
          <Fragment key={row.run.id}>
            <RunRow {...row} />
            {row.folded > 0 && (
              <tr>
                <td colSpan={8}>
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
  );
}

function RunRow({ run, depth, isContext }: Row) {
  const { id, totals, forkedFrom, parent, models } = run;
  const Relation = parent ? CornerDownRight : GitFork;
  return (
    <tr className={classes(isContext && "soft")}>
      <td>
        <div className="cluster" style={{ paddingLeft: Math.max(0, depth - 1) * INDENT }}>
          {(parent || forkedFrom) && (
            <Relation className="soft" role="img" aria-label={parent ? "Child process" : "Fork"} />
          )}
          <Link className="row-link clip" to={`/runs/${id}`}>
            {runTitle(run)}
          </Link>
          <RunId run={run} />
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
        </div>
      </td>
      <td>
        <RunStatus status={run.status} />
      </td>
      <td className="soft">{models.length > 1 ? `${models[0]} +${models.length - 1}` : models[0]}</td>
      <td className="figure">{count(run.stepCount)}</td>
      <td className="figure">
        {tokenSum(
          totals.inputTokens === null ? totals.outputTokens : totals.inputTokens + (totals.outputTokens ?? 0),
          totals,
        )}
      </td>
      <td className="figure">{cost(totals)}</td>
      <td className="figure">{duration(run.durationMs || null)}</td>
      <td className="figure soft" title={moment(run.createdAt)}>
        {ago(run.createdAt)}
      </td>
    </tr>
  );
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
