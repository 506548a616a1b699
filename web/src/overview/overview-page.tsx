import {
  cost,
  count,
  dollars,
  duration,
  percent,
  plural,
  tokenSum,
  tokens,
} from "../../../src/base/format.ts";
import type { Measures, Stats } from "../../../src/storage/catalog/types.ts";
import { DAY_MS } from "../lib/format.ts";
import { useKeys } from "../lib/keys.ts";
import { useChanges } from "../lib/live.ts";
import { refresh, useApi } from "../lib/queries.ts";
import { withQuery } from "../lib/router.tsx";
import { useTitle } from "../lib/title.ts";
import { useSavedScroll } from "../lib/visit-state.ts";
import { clearFilters, Filters, useFilters } from "../runs/filters.tsx";
import { Empty, Problem } from "../ui/display.tsx";
import { ModelTable, ToolTable } from "./breakdown.tsx";
import { TimeChart } from "./time-chart.tsx";

const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();

export function OverviewPage() {
  const { query, isFiltered } = useFilters();
  const { data: days, error } = useApi<Stats>(withQuery("/stats", { ...query, by: "day", timeZone }), {
    keepPrevious: true,
  });
  const models = useApi<Stats>(withQuery("/stats", { ...query, by: "model" }), { keepPrevious: true }).data;
  const tools = useApi<Stats>(withQuery("/stats", { ...query, by: "tool" }), { keepPrevious: true }).data;

  // Data that spans at most two days is charted by the hour.
  const dates = days?.groups.flatMap(({ key }) => key ?? []) ?? [];
  const [first = 0, last = 0] = [0, -1].map((place) => Date.parse(dates.at(place) ?? ""));
  const isBrief = last - first <= DAY_MS;
  const hours = useApi<Stats>(isBrief ? withQuery("/stats", { ...query, by: "hour" }) : undefined, {
    keepPrevious: true,
  }).data;

  const undated = days?.groups.find(({ key }) => key === null);
  const scroller = useSavedScroll("overview");

  useTitle("Overview");
  useKeys({ Escape: clearFilters });
  useChanges({ catalog: "true" }, () => {
    for (const prefix of ["/stats", "/facets"]) refresh(prefix);
  });

  return (
    <div className="page">
      <div className="toolbar cluster">
        <h1 className="unseen">Overview</h1>
        <Filters />
        <span className="push soft figure">{days && plural(days.total.runs, "run")}</span>
      </div>
      <div className="page-body" ref={scroller}>
        {error && <Problem error={error} />}
        {days?.total.calls === 0 && (
          <Empty title={isFiltered ? "No call matches these filters" : "No calls yet"}>
            Cost, tokens, latency and errors add up here as runs arrive.
          </Empty>
        )}
        {days && days.total.calls > 0 && (
          <div className="overview">
            <Charts stats={hours ?? days} />
            {undated && (
              <p className="soft">
                The totals include {plural(undated.calls, "call")} with no known time, which the bars leave
                out.
              </p>
            )}
            {models && <ModelTable stats={models} />}
            {tools && <ToolTable stats={tools} />}
          </div>
        )}
      </div>
    </div>
  );
}

function Charts({ stats }: { stats: Stats }) {
  return (
    <div className="charts">
      <TimeChart
        title="Cost"
        stats={stats}
        format={dollars}
        series={[{ label: "Cost", tone: "accent", of: (measures) => measures.costUsd }]}
        headline={cost}
        remark={({ unpricedCalls, modelCalls }) =>
          unpricedCalls > 0
            ? `${plural(unpricedCalls, "call")} not fully priced`
            : plural(modelCalls, "model call")
        }
      />
      <TimeChart
        title="Tokens"
        stats={stats}
        format={tokens}
        series={[
          { label: "All", tone: "model", of: tokensOf },
          {
            label: "Not from the cache",
            tone: "model",
            of: (measures) => (tokensOf(measures) ?? 0) - (measures.cacheReadTokens ?? 0),
          },
        ]}
        headline={(measures) => tokenSum(tokensOf(measures), measures)}
        remark={({ outputTokens, cacheHitRate }) =>
          `${tokens(outputTokens)} out, ${percent(cacheHitRate)} of input cached`
        }
      />
      <TimeChart
        title="Latency"
        stats={stats}
        format={duration}
        series={[
          { label: "p95", tone: "tool", of: (measures) => measures.p95Ms },
          { label: "Median", tone: "tool", of: (measures) => measures.p50Ms },
        ]}
        headline={(measures) => duration(measures.p50Ms)}
        remark={({ p95Ms }) => `median, ${duration(p95Ms)} at p95`}
      />
      <TimeChart
        title="Errors"
        stats={stats}
        format={count}
        series={[{ label: "Errors", tone: "bad", of: (measures) => measures.errors }]}
        headline={(measures) => count(measures.errors)}
        remark={({ errorRate, calls }) => `${percent(errorRate)} of ${plural(calls, "call")}`}
      />
    </div>
  );
}

function tokensOf({ inputTokens, outputTokens }: Measures): number | null {
  return inputTokens === null ? null : inputTokens + (outputTokens ?? 0);
}
