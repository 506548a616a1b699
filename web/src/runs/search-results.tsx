import type { RunList } from "../../../src/server/api-types.ts";
import type { PassageKind, SearchHit, SearchPage } from "../../../src/storage/catalog/types.ts";
import type { Message } from "../../../src/tape/messages.ts";
import { ago, runTitle } from "../lib/format.ts";
import { useApi } from "../lib/queries.ts";
import { Link, navigate, numberParam, usePlace, withQuery } from "../lib/router.tsx";
import { Button } from "../ui/controls.tsx";
import { Empty, Problem } from "../ui/display.tsx";
import { clearFilters, useFilters } from "./filters.tsx";
import { RunTable } from "./run-table.tsx";

const PAGE_SIZE = 50;

const KINDS: Record<PassageKind, string> = {
  name: "Name",
  system: "System",
  user: "User",
  assistant: "Assistant",
  reasoning: "Reasoning",
  tool_call: "Tool call",
  tool_result: "Tool result",
  statement: "Statement",
  rows: "Rows",
  request: "Request",
  response: "Response",
  error: "Error",
  decision: "Decision",
  hook: "Hook",
};

/** The role of the message that holds each kind of hit. */
const ROLES: Partial<Record<PassageKind, Message["role"]>> = {
  system: "system",
  user: "user",
  assistant: "assistant",
  reasoning: "assistant",
  tool_call: "assistant",
  tool_result: "tool",
};

/** Shorter text would be the start of some run's id by chance. */
const ID_PREFIX = /^[\w-]{4,64}$/;

export function SearchResults({ text }: { text: string }) {
  const idPrefix = ID_PREFIX.exec(text.trim())?.[0];
  const byId = useApi<RunList>(idPrefix && withQuery("/runs", { idPrefix })).data;
  const hasRuns = byId !== undefined && byId.total > 0;
  return (
    <>
      {hasRuns && <RunTable list={{ ...byId, ancestors: [] }} />}
      <Hits text={text} saysIfNone={!hasRuns} />
    </>
  );
}

function Hits({ text, saysIfNone }: { text: string; saysIfNone: boolean }) {
  const { query } = useFilters();
  const { params } = usePlace();
  const offset = numberParam(params, "offset") ?? 0;
  const goTo = (to: number) =>
    navigate(withQuery("/", { ...Object.fromEntries(params), offset: to || null }));
  const path = withQuery("/search", { ...query, text, offset, limit: PAGE_SIZE });
  const { data, error } = useApi<SearchPage>(path, { keepPrevious: true });
  if (error) return <Problem error={error} />;
  if (!data) return null;
  if (data.hits.length === 0) return saysIfNone && <NoHits text={text} />;

  return (
    <>
      <div className="hits">
        {data.hits.map((hit, index) => (
          <div key={index}>
            {hit.run !== data.hits[index - 1]?.run && (
              <h2 className="cluster">
                <span className="clip">{runTitle({ id: hit.run, name: hit.name })}</span>
                <span className="soft figure">{ago(hit.undated ? null : hit.createdAt)}</span>
              </h2>
            )}
            <Link
              className="hit row-link"
              to={withQuery(`/runs/${hit.run}`, {
                step: hit.step ?? 0,
                find: phrasesIn(hit).join("\n"),
                role: ROLES[hit.kind],
              })}
            >
              <span className="soft figure">{hit.step === null ? "Run" : `Step ${hit.step}`}</span>
              <span className="soft">{KINDS[hit.kind]}</span>
              <Snippet {...hit} />
            </Link>
          </div>
        ))}
      </div>
      <div className="pager cluster">
        {offset > 0 && <Button onClick={() => goTo(Math.max(0, offset - PAGE_SIZE))}>Newer</Button>}
        {data.hasMore && <Button onClick={() => goTo(offset + PAGE_SIZE)}>Older</Button>}
      </div>
    </>
  );
}

function NoHits({ text }: { text: string }) {
  const { isFiltered } = useFilters();
  const unfiltered = useApi<SearchPage>(
    isFiltered ? withQuery("/search", { text, limit: 1 }) : undefined,
  ).data;
  if (isFiltered && !unfiltered) return null;
  if (!unfiltered?.hits.length) return <Empty title="No run contains these words" />;
  return (
    <Empty title="The filters hide every run that contains these words">
      <Button onClick={clearFilters}>Search all runs</Button>
    </Empty>
  );
}

/** The text that was found: each word, and each run of words that follow one another. */
function phrasesIn({ snippet, highlights }: SearchHit): string[] {
  const phrases = new Set<string>();
  let [from, to] = [0, -1];
  for (const [start, end] of highlights) {
    if (to < 0 || /[\p{L}\p{N}]/u.test(snippet.slice(to, start))) from = start;
    to = end;
    phrases.add(snippet.slice(start, end)).add(snippet.slice(from, to));
  }
  return [...phrases];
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
