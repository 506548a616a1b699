import { z } from "zod";
import type { RunSummary } from "../../analysis/types.ts";
import { type Catalog, GROUPINGS, type RunFilter } from "../../storage/catalog/types.ts";
import type { RunList } from "../api-types.ts";
import { bodyChunks } from "../request-body.ts";
import { repeatable, route } from "../route.ts";
import * as schemas from "../schemas.ts";

const MAX_ANCESTOR_LEVELS = 8;

const time = z.iso.datetime({ offset: true }).transform(Date.parse).optional();
const amount = z.coerce.number().min(0).optional();
const limit = z.coerce.number().int().min(1).max(1000).default(100);
const pattern = z.string().optional().describe("Exact, with * for any text");

const filter = z.object({
  name: pattern,
  tag: repeatable(z.string()),
  status: schemas.runStatus.optional(),
  model: pattern,
  tool: pattern,
  since: time,
  until: time,
  minCostUsd: amount,
  maxCostUsd: amount,
  id: repeatable(z.string()),
  idPrefix: z.string().optional(),
  forkOf: repeatable(z.string()),
  startedBy: repeatable(z.string()),
});

export const catalogRoutes = [
  route({
    method: "get",
    path: "/api/session",
    summary: "What the caller may do",
    reply: schemas.session,
    handle: async (c) => c.var.session,
  }),
  route({
    method: "get",
    path: "/api/runs",
    summary: "A page of runs, newest first",
    query: filter.extend({ limit, cursor: z.string().optional().describe("The `next` of the page before") }),
    reply: schemas.runList,
    async handle(c, { query: { limit, cursor, ...conditions } }): Promise<RunList> {
      const { catalog } = c.var.backend;
      const wanted = asFilter(conditions);
      const { runs, next } = await catalog.runs({ ...wanted, limit, cursor });
      return { runs, next, total: await catalog.count(wanted), ancestors: await ancestorsOf(catalog, runs) };
    },
  }),
  route({
    method: "get",
    path: "/api/search",
    summary: "Full-text search that points to steps",
    query: filter.extend({
      text: z.string().max(1000),
      limit,
      offset: z.coerce.number().int().min(0).optional(),
    }),
    reply: schemas.searchPage,
    handle: (c, { query }) => c.var.backend.catalog.search(asFilter(query)),
  }),
  route({
    method: "get",
    path: "/api/stats",
    summary: "Calls, tokens, cost, errors and latency, in groups",
    query: filter.extend({ by: z.enum(GROUPINGS).default("model") }),
    reply: schemas.stats,
    handle: (c, { query }) => c.var.backend.catalog.stats(asFilter(query)),
  }),
  route({
    method: "get",
    path: "/api/facets",
    summary: "The commonest values to filter by",
    reply: schemas.facets,
    isInternal: true,
    handle: (c) => c.var.backend.catalog.facets(),
  }),
  route({
    method: "post",
    path: "/api/imports",
    summary: "Import the runs in a file, sent as the body",
    query: z.object({
      name: z.string().max(255).default("upload").describe("What to call it. Never opened as a path"),
    }),
    body: ["application/octet-stream"],
    reply: schemas.imported,
    handle(c, { query: { name } }) {
      const { importBytes } = c.var.limits;
      return c.var.backend.importFile({ name, data: bodyChunks(c, importBytes) }, importBytes);
    },
  }),
];

/** A parameter that is repeated has a singular name. */
function asFilter<Query extends z.infer<typeof filter>>({ tag, id, ...rest }: Query) {
  return { ...rest, tags: tag, ids: id } satisfies RunFilter;
}

/** The runs that these were forked from or started by, where they are not on the page themselves. */
async function ancestorsOf(catalog: Catalog, runs: RunSummary[]): Promise<RunSummary[]> {
  const known = new Set(runs.map(({ id }) => id));
  const ancestors: RunSummary[] = [];
  for (let level = 0, children = runs; level < MAX_ANCESTOR_LEVELS; level++) {
    const parents = children.flatMap(({ forkedFrom, parent }) => (parent ?? forkedFrom)?.run ?? []);
    const ids = [...new Set(parents)].filter((id) => !known.has(id));
    if (ids.length === 0) break;
    for (const id of ids) known.add(id);
    children = (await catalog.runs({ ids, limit: ids.length })).runs;
    ancestors.push(...children);
  }
  return ancestors;
}
