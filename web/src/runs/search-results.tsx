import type { PassageKind, SearchHit, SearchPage } from "../../../src/storage/catalog/types.ts";
import { ago, runTitle } from "../lib/format.ts";
import { useApi } from "../lib/queries.ts";
import { Link, numberParam, setParams, usePlace, withQuery } from "../lib/router.tsx";
import { Button } from "../ui/controls.tsx";
import { Empty, Problem } from "../ui/display.tsx";
import { useFilters } from "./filters.tsx";

const PAGE_SIZE = 50;

const KINDS: Record<PassageKind, string> = {
  name: "Name",
  system: "System",
  user: "User",
  assistant: "Assistant",
  reasoning: "Reasoning",
  tool_call: "Tool call",
  tool_result: "Tool result",
  error: "Error",
  decision: "Decision",
  hook: "Hook",
};

export function SearchResults({ text }: { text: string }) {
  const { query } = useFilters();
  const offset = numberParam(usePlace().params, "offset") ?? 0;
  const path = withQuery("/search", { ...query, text, offset, limit: PAGE_SIZE });
  const { data, error } = useApi<SearchPage>(path, { keepPrevious: true });
  if (error) return <Problem error={error} />;
  if (!data) return null;
  if (data.hits.length === 0) return <Empty title="No run contains these words" />;

  return (
    <>
      <div className="hits">
        {data.hits.map((hit, index) => (
          <div key={index}>
            {hit.run !== data.hits[index - 1]?.run && (
              <h2 className="cluster">
                <span className="clip">{runTitle({ id: hit.run, name: hit.name })}</span>
                <span className="soft figure">{ago(hit.createdAt)}</span>
              </h2>
            )}
            <Link className="hit row-link" to={withQuery(`/runs/${hit.run}`, { step: hit.step ?? 0 })}>
              <span className="soft figure">{hit.step === null ? "Run" : `Step ${hit.step}`}</span>
              <span className="soft">{KINDS[hit.kind]}</span>
              <Snippet {...hit} />
            </Link>
          </div>
        ))}
      </div>
      <div className="pager cluster">
        {offset > 0 && (
          <Button onClick={() => setParams({ offset: Math.max(0, offset - PAGE_SIZE) })}>Newer</Button>
        )}
        {data.hasMore && <Button onClick={() => setParams({ offset: offset + PAGE_SIZE })}>Older</Button>}
      </div>
    </>
  );
}

function Snippet({ snippet, highlights }: SearchHit) {
  return (
    <span className="clip">
      {highlights.flatMap(([start, end], index) => [
        snippet.slice(highlights[index - 1]?.[1] ?? 0, start),
        <mark key={start}>{snippet.slice(start, end)}</mark>,
      ])}
      {snippet.slice(highlights.at(-1)?.[1] ?? 0)}
    </span>
  );
}
