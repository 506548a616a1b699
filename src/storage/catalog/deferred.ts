import type { Catalog } from "./types.ts";

/** A catalog that forwards each query to the one that `load` gives, such as one that is imported on first use. */
export function deferredCatalog(load: () => Promise<Catalog>): Catalog {
  return {
    runs: async (query) => (await load()).runs(query),
    count: async (filter) => (await load()).count(filter),
    search: async (query) => (await load()).search(query),
    stats: async (query) => (await load()).stats(query),
    facets: async (text) => (await load()).facets(text),
    revision: async () => (await load()).revision(),
  };
}
