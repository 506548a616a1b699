import { createRoute, z } from "@hono/zod-openapi";
import { runList, runStats, searchRuns } from "../../services/catalog.ts";
import { type LabelTarget, storedFilter, storedForms } from "../../services/labels.ts";
import { readSession } from "../../services/session.ts";
import { isTimeZone } from "../../storage/catalog/local-days.ts";
import { GROUPINGS, type RunFilter, SORTS } from "../../storage/catalog/types.ts";
import { createApi, INTERNAL, jsonReply, numeric, repeatable } from "../openapi.ts";
import * as schemas from "../schemas.ts";

const time = z.iso.datetime({ offset: true }).transform(Date.parse).optional();
const amount = numeric(z.number().min(0)).optional();
const limit = numeric(z.int().min(1).max(1000)).default(100);
const pattern = z.string().optional().describe("Exact, with * for any text");
const parents = repeatable(z.string()).describe(
  "Any of these runs. An empty value asks for runs that have none",
);

const timeZone = z
  .string()
  .refine(isTimeZone, "Expected an IANA time zone, such as Asia/Tokyo")
  .optional()
  .describe("The time zone whose days are used. UTC by default");

const filter = z.object({
  name: pattern,
  tag: repeatable(z.string()),
  session: repeatable(z.string()).describe("Any of these"),
  user: repeatable(z.string()).describe("Any of these"),
  status: schemas.runStatus.optional(),
  model: pattern,
  tool: pattern,
  errors: z
    .stringbool()
    .optional()
    .describe("Runs with a failed step. With `tool`, those in which that tool failed"),
  ranModel: z.string().optional().describe("Runs that /api/stats counts for this model"),
  ranTool: z.string().optional().describe("Runs that /api/stats counts for this tool"),
  since: time,
  until: time,
  minCostUsd: amount,
  maxCostUsd: amount,
  id: repeatable(z.string()),
  idPrefix: z.string().optional(),
  forkOf: parents,
  startedBy: parents,
  unlisted: z.stringbool().optional().describe("Also launchers, and the start-up runs of servers"),
});

export const catalogRoutes = createApi();

catalogRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs",
    summary: "A page of runs, newest first",
    request: {
      query: filter.extend({
        limit,
        sort: z.enum(SORTS).optional().describe("Greatest first, in place of newest first"),
        cursor: z.string().optional().describe("The `next` of the page before"),
      }),
    },
    responses: jsonReply(schemas.runList),
  }),
  async (c) => c.json(await runList(c.var.project.store, asFilter(c.req.valid("query"), c.var.project)), 200),
);

catalogRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/search",
    summary: "Full-text search that points to steps",
    request: {
      query: filter.extend({
        text: z.string().max(1000),
        limit,
        offset: numeric(z.int().min(0)).optional(),
      }),
    },
    responses: jsonReply(schemas.searchPage),
  }),
  async (c) =>
    c.json(await searchRuns(c.var.project.store, asFilter(c.req.valid("query"), c.var.project)), 200),
);

catalogRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/stats",
    summary: "Calls, tokens, cost, errors and latency, in groups",
    request: { query: filter.extend({ by: z.enum(GROUPINGS).default("model"), timeZone }) },
    responses: jsonReply(schemas.stats),
  }),
  async (c) =>
    c.json(await runStats(c.var.project.store, asFilter(c.req.valid("query"), c.var.project)), 200),
);

catalogRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/turns",
    summary: "A session as one conversation, with a turn for each of its runs",
    request: { query: z.object({ session: z.string() }) },
    responses: jsonReply(schemas.session),
  }),
  async (c) => {
    const { store, config } = c.var.project;
    return c.json(await readSession(store, storedForms([c.req.valid("query").session], config)), 200);
  },
);

catalogRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/facets",
    summary: "The most common values to filter by",
    request: {
      query: z.object({ text: z.string().max(500).optional().describe("Only values that contain it") }),
    },
    responses: jsonReply(schemas.facets),
    ...INTERNAL,
  }),
  async (c) => c.json(await c.var.project.store.catalog.facets(c.req.valid("query").text), 200),
);

catalogRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/revision",
    summary: "A value that changes whenever a run is added, changed or removed",
    responses: jsonReply(z.object({ revision: z.string() })),
    ...INTERNAL,
  }),
  async (c) => c.json({ revision: await c.var.project.store.catalog.revision() }, 200),
);

/** A repeated parameter has a singular name in a query, and a plural one in a filter. */
function asFilter<Query extends z.infer<typeof filter>>(
  { tag, id, forkOf, startedBy, ...rest }: Query,
  { config }: LabelTarget,
) {
  const orNone = (ids: string[] | undefined) => (ids?.join() === "" ? null : ids);
  return {
    ...rest,
    ...storedFilter(rest, config),
    tags: tag,
    ids: id,
    forkOf: orNone(forkOf),
    startedBy: orNone(startedBy),
  } satisfies RunFilter;
}
