import { plural } from "../../../src/base/format.ts";
import type { RunList } from "../../../src/server/api-types.ts";
import { SORTS } from "../../../src/storage/catalog/types.ts";
import { useKeys } from "../lib/keys.ts";
import { useChanges } from "../lib/live.ts";
import { refresh, useApi } from "../lib/queries.ts";
import { choiceParam, navigate, usePlace, withQuery } from "../lib/router.tsx";
import { useTitle } from "../lib/title.ts";
import { useSavedScroll } from "../lib/visit-state.ts";
import { Button, SearchBox } from "../ui/controls.tsx";
import { Empty, Problem } from "../ui/display.tsx";
import { clearFilters, Filters, setFilter, useFilters } from "./filters.tsx";
import { FirstRun } from "./first-run.tsx";
import { ImportButton } from "./import-zone.tsx";
import { RunTable } from "./run-table.tsx";
import { SearchResults } from "./search-results.tsx";

export function RunsPage() {
  const { params } = usePlace();
  const { query, isFiltered } = useFilters();
  const text = params.get("q") ?? "";
  const cursor = params.get("cursor");
  const sort = choiceParam(params, "sort", SORTS);
  const { data: list, error } = useApi<RunList>(withQuery("/runs", { ...query, sort, cursor }), {
    keepPrevious: true,
  });
  const scroller = useSavedScroll(`runs ${params}`);

  useTitle("Runs");
  useChanges({ catalog: "true" }, () => {
    for (const prefix of ["/runs", "/facets", "/search"]) refresh(prefix);
  });
  const [next, previous] = [() => moveFocus(1), () => moveFocus(-1)];
  useKeys({ j: next, ArrowDown: next, k: previous, ArrowUp: previous, Escape: showAll });

  if (list?.total === 0 && !isFiltered && text === "") return <FirstRun />;
  const goTo = (to: string | null) => navigate(withQuery("/", { ...Object.fromEntries(params), cursor: to }));

  return (
    <div className="page">
      <div className="toolbar cluster">
        <h1 className="unseen">Runs</h1>
        <SearchBox
          label="Search messages, tools and decisions"
          value={text}
          onChange={(value) => setFilter("q", value)}
        />
        <Filters />
        <span className="push soft figure">{list && text === "" && plural(list.total, "run")}</span>
        <ImportButton />
      </div>
      <div className="page-body" ref={scroller}>
        {error && <Problem error={error} />}
        {text.trim() !== "" && <SearchResults text={text} />}
        {text.trim() === "" && list && (
          <>
            {list.runs.length > 0 ? <RunTable list={list} /> : <Empty title="No run matches these filters" />}
            <div className="pager cluster">
              {cursor && <Button onClick={() => goTo(null)}>{sort ? "First" : "Newest"}</Button>}
              {list.next && <Button onClick={() => goTo(list.next)}>{sort ? "Next" : "Older"}</Button>}
            </div>
          </>
        )}
      </div>
    </div>
  );
}

function showAll(): void {
  clearFilters();
  setFilter("q", null);
}

function moveFocus(by: number): void {
  const links = [...document.querySelectorAll<HTMLElement>(".row-link")];
  const index = links.indexOf(document.activeElement as HTMLElement);
  links[index < 0 ? 0 : index + by]?.focus();
}
