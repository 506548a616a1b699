import { X } from "lucide-react";
import { useMemo, useState } from "react";
import type { Facets } from "../../../src/storage/catalog/types.ts";
import { DAY_MS } from "../lib/format.ts";
import { useApi } from "../lib/queries.ts";
import { numberParam, type Params, setParams, usePlace, withQuery } from "../lib/router.tsx";
import { Button, ComboBox, Select } from "../ui/controls.tsx";
import { STATUS_CHOICES } from "../ui/display.tsx";

const FILTERS = [
  "status",
  "name",
  "tag",
  "model",
  "tool",
  "days",
  "minCostUsd",
  "errors",
  "ranModel",
  "ranTool",
] as const;
export type Filter = (typeof FILTERS)[number];

const PERIODS = [
  { value: "1", label: "Last 24 hours" },
  { value: "7", label: "Last 7 days" },
  { value: "30", label: "Last 30 days" },
  { value: "90", label: "Last 90 days" },
];
const COSTS = ["0.01", "0.10", "1", "10"].map((value) => ({ value, label: `$${value} or more` }));

/** The filters in the address: `chosen` as a link to another page takes them, and `query` as the API does. */
export function useFilters(): { chosen: Params; query: Params; isFiltered: boolean } {
  const { params } = usePlace();
  const days = numberParam(params, "days");
  const since = useMemo(() => days && startOfPeriod(days), [days]);
  const chosen = Object.fromEntries(FILTERS.map((name) => [name, params.get(name)]));
  return {
    chosen,
    query: { ...chosen, days: null, since },
    isFiltered: FILTERS.some((name) => params.has(name)),
  };
}

/** To the minute, so that the parts of a page ask the same question, and Back finds its answer cached. */
function startOfPeriod(days: number): string {
  return new Date(new Date(Date.now() - days * DAY_MS).setSeconds(0, 0)).toJSON();
}

/** Keeps the words of a search. */
export function clearFilters(): void {
  setParams(Object.fromEntries([...FILTERS, "cursor", "offset"].map((name) => [name, null])));
}

export function setFilter(name: Filter | "q" | "sort", value: string | null): void {
  setParams({ [name]: value, cursor: null, offset: null });
}

export function Filters() {
  const { params } = usePlace();
  const { isFiltered } = useFilters();
  const statuses = useApi<Facets>("/facets").data?.statuses;
  const runsWith = (status: string) =>
    statuses && (statuses.find(({ value }) => value === status)?.runs ?? 0);
  const bound = (name: Filter) => ({
    value: params.get(name) ?? "",
    onChange: (value: string) => setFilter(name, value),
  });
  const onlyErrors = params.has("errors");

  return (
    <>
      <Select
        label="Status"
        choices={STATUS_CHOICES.map((status) => ({ ...status, count: runsWith(status.value) }))}
        {...bound("status")}
      />
      <FacetBox label="Name" facet="names" {...bound("name")} />
      <FacetBox label="Tag" facet="tags" {...bound("tag")} />
      <FacetBox label="Model" facet="models" {...bound("model")} />
      <FacetBox label="Tool" facet="tools" {...bound("tool")} />
      <Select label="Any time" choices={PERIODS} {...bound("days")} />
      <Select label="Any cost" choices={COSTS} {...bound("minCostUsd")} />
      <Button
        className="toggle"
        aria-pressed={onlyErrors}
        onClick={() => setFilter("errors", onlyErrors ? null : "true")}
      >
        {params.has("tool") ? "Tool failed" : "Failed steps"}
      </Button>
      {(["ranModel", "ranTool"] as const).map(
        (name) =>
          params.has(name) && (
            <Button key={name} className="toggle" aria-pressed onClick={() => setFilter(name, null)}>
              <span className="clip">Called {params.get(name)}</span> <X />
            </Button>
          ),
      )}
      {isFiltered && (
        <button type="button" className="more" onClick={clearFilters}>
          Show all
        </button>
      )}
    </>
  );
}

interface FacetProps {
  label: string;
  facet: keyof Facets;
  value: string;
  onChange(value: string): void;
}

/** The server lists only the most common values, so it is asked again for those that hold what is typed. */
function FacetBox({ facet, ...props }: FacetProps) {
  const [text, setText] = useState("");
  const values = useApi<Facets>(withQuery("/facets", { text }), { keepPrevious: true }).data?.[facet] ?? [];
  const choices = values.map(({ value, runs }) => ({ value, label: value, count: runs }));
  return <ComboBox choices={choices} onType={setText} {...props} />;
}
