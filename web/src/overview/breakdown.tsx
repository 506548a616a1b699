import { cost, count, duration, percent, tokenSum } from "../../../src/base/format.ts";
import type { Measures, Stats } from "../../../src/storage/catalog/types.ts";
import { Link, withQuery } from "../lib/router.tsx";
import { useVisitState } from "../lib/visit-state.ts";
import { setFilter, useFilters } from "../runs/filters.tsx";

const ROWS_AT_FIRST = 10;

type Columns = Record<string, (measures: Measures) => string>;

const CALL_COLUMNS: Columns = {
  Calls: ({ calls }) => count(calls),
  Errors: ({ errors, errorRate }) => (errors === 0 ? "0" : `${count(errors)} (${percent(errorRate)})`),
  Median: ({ p50Ms }) => duration(p50Ms),
  p95: ({ p95Ms }) => duration(p95Ms),
};

const MODEL_COLUMNS: Columns = {
  Cost: cost,
  Input: (measures) => tokenSum(measures.inputTokens, measures),
  Cached: ({ cacheHitRate }) => percent(cacheHitRate),
  Output: (measures) => tokenSum(measures.outputTokens, measures),
  ...CALL_COLUMNS,
};

export function ModelTable({ stats }: { stats: Stats }) {
  return <Breakdown title="Model" filter="model" stats={stats} columns={MODEL_COLUMNS} />;
}

export function ToolTable({ stats }: { stats: Stats }) {
  return <Breakdown title="Tool" filter="tool" stats={stats} columns={CALL_COLUMNS} />;
}

interface Props {
  title: string;
  filter: "model" | "tool";
  stats: Stats;
  columns: Columns;
}

/** Clicking a name filters the charts by it. Clicking its count of runs lists those runs, and a tool's errors those it failed in. */
function Breakdown({ title, filter, stats: { groups }, columns }: Props) {
  const [showsAll, setShowsAll] = useVisitState(`all ${filter}s`, false);
  const { chosen } = useFilters();
  const ran = filter === "tool" ? "ranTool" : "ranModel";
  if (groups.length === 0) return null;
  const shown = showsAll ? groups : groups.slice(0, ROWS_AT_FIRST);

  return (
    <section className="breakdown">
      <h2>By {filter}</h2>
      <table className="table">
        <thead>
          <tr>
            <th>{title}</th>
            {[...Object.keys(columns), "Runs"].map((name) => (
              <th key={name} className="figure" data-column={name}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map(({ key, ...measures }) => (
            <tr key={key}>
              <td>
                {key ? (
                  <button type="button" title={key} onClick={() => setFilter(filter, key)}>
                    {key}
                  </button>
                ) : (
                  <span className="soft">Not stated</span>
                )}
              </td>
              {Object.entries(columns).map(([name, cell]) => (
                <td key={name} className="figure">
                  {name === "Errors" && filter === "tool" && key && measures.errors > 0 ? (
                    <Link
                      className="link"
                      to={withQuery("/", { ...chosen, tool: key, ranTool: key, errors: "true" })}
                    >
                      {cell(measures)}
                    </Link>
                  ) : (
                    cell(measures)
                  )}
                </td>
              ))}
              <td className="figure">
                {key ? (
                  <Link className="link" to={withQuery("/", { ...chosen, [ran]: key })}>
                    {count(measures.runs)}
                  </Link>
                ) : (
                  count(measures.runs)
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {shown.length < groups.length && (
        <button type="button" className="more" onClick={() => setShowsAll(true)}>
          Show all {count(groups.length)}
        </button>
      )}
    </section>
  );
}
