import type { Catalog, Facets, RunFilter, RunPage, SearchPage, Stats } from "../catalog/types.ts";
import { type ApiClient, fieldsIn } from "./client.ts";

/** The API's limit. A query that asks for more gets a shorter page, which says that more follow. */
const MAX_PAGE = 1000;

/** A team server's catalog, through its HTTP API. */
export function remoteCatalog(api: ApiClient): Catalog {
  async function get<Answer>(
    path: string,
    query: RunFilter & { text?: string | undefined } = {},
  ): Promise<Answer> {
    return fieldsIn(await api.send("GET", `${path}?${parametersOf(query)}`)) as Answer;
  }
  const capped = <Query extends { limit: number }>(query: Query) => ({
    ...query,
    limit: Math.min(query.limit, MAX_PAGE),
  });
  return {
    async runs(query) {
      const { runs, next } = await get<RunPage>("/runs", capped(query));
      return { runs, next };
    },
    count: async (filter) => (await get<{ total: number }>("/runs", capped({ ...filter, limit: 1 }))).total,
    search: (query) => get<SearchPage>("/search", capped(query)),
    stats: (query) => get<Stats>("/stats", query),
    facets: (text) => get<Facets>("/facets", { text }),
    revision: async () => (await get<{ revision: string }>("/revision")).revision,
  };
}

function parametersOf({ tags, ids, since, until, ...rest }: RunFilter): URLSearchParams {
  const iso = (time?: number) => (time === undefined ? undefined : new Date(Math.ceil(time)).toISOString());
  // An empty list of ids matches no run. A query string has no empty list, so it asks for the empty id.
  const matchesNothing = [ids, rest.forkOf, rest.startedBy].some((list) => list?.length === 0);
  const fields = { ...rest, tag: tags, id: matchesNothing ? "" : ids, since: iso(since), until: iso(until) };

  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    for (const item of [value].flat()) if (item !== undefined) parameters.append(name, String(item ?? ""));
  }
  return parameters;
}
