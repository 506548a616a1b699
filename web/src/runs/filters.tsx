import { useMemo } from "react";
import type { Facet, Facets } from "../../../src/storage/catalog/types.ts";
import { DAY_MS } from "../lib/format.ts";
import { useApi } from "../lib/queries.ts";
import { numberParam, type Params, setParams, usePlace } from "../lib/router.tsx";
import { type Choice, Select } from "../ui/controls.tsx";
import { STATUS_CHOICES } from "../ui/display.tsx";

const FILTERS = ["status", "name", "tag", "model", "tool", "days", "minCostUsd"] as const;
export type Filter = (typeof FILTERS)[number];

const PERIODS = [
  { value: "1", label: "Last 24 hours" },
  { value: "7", label: "Last 7 days" },
  { value: "30", label: "Last 30 days" },
  { value: "90", label: "Last 90 days" },
];
const COSTS = ["0.01", "0.10", "1", "10"].map((value) => ({ value, label: `$${value} or more` }));

/** The filters in the address, as the API takes them. */
export function useFilters(): { query: Params; isFiltered: boolean } {
  const { params } = usePlace();
  const days = numberParam(params, "days");
  const since = useMemo(() => days && new Date(Date.now() - days * DAY_MS).toISOString(), [days]);
  const query = Object.fromEntries(FILTERS.map((name) => [name, params.get(name)]));
  return { query: { ...query, days: null, since }, isFiltered: FILTERS.some((name) => params.has(name)) };
}

export function clearFilters(): void {
  setParams(Object.fromEntries([...FILTERS, "q", "cursor", "offset"].map((name) => [name, null])));
}

export function setFilter(name: Filter | "q", value: string | null): void {
  setParams({ [name]: value, cursor: null, offset: null });
}

export function Filters({ names = FILTERS }: { names?: readonly Filter[] }) {
  const { params } = usePlace();
  const { isFiltered } = useFilters();
  const facets = useApi<Facets>("/facets").data;
  const runsWith = (status: string) =>
    facets && (facets.statuses.find(({ value }) => value === status)?.runs ?? 0);
  const selects: Record<Filter, { label: string; choices: Choice<string>[] }> = {
    status: {
      label: "Status",
      choices: STATUS_CHOICES.map((status) => ({ ...status, count: runsWith(status.value) })),
    },
    name: { label: "Name", choices: choicesOf(facets?.names) },
    tag: { label: "Tag", choices: choicesOf(facets?.tags) },
    model: { label: "Model", choices: choicesOf(facets?.models) },
    tool: { label: "Tool", choices: choicesOf(facets?.tools) },
    days: { label: "Any time", choices: PERIODS },
    minCostUsd: { label: "Any cost", choices: COSTS },
  };

  return (
    <>
      {names.map((name) => (
        <Select
          key={name}
          {...selects[name]}
          value={params.get(name) ?? ""}
          onChange={(value) => setFilter(name, value)}
        />
      ))}
      {isFiltered && (
        <button type="button" className="more" onClick={clearFilters}>
          Show all
        </button>
      )}
    </>
  );
}

function choicesOf(facets: Facet[] = []): Choice<string>[] {
  return facets.map(({ value, runs }) => ({ value, label: value, count: runs }));
}
