import { createRoute, z } from "@hono/zod-openapi";
import { scoreRun, storedForms, tagRun } from "../../services/labels.ts";
import { removeById } from "../../services/removal.ts";
import { removeUser } from "../../services/user-removal.ts";
import { createApi, jsonReply, jsonRequest, runParams } from "../openapi.ts";
import * as schemas from "../schemas.ts";

const tags = z.array(z.string()).max(100).optional();

const byId = z.strictObject({ runs: z.array(z.string()).min(1).max(1000) });
const byUser = z.strictObject({
  user: z
    .union([z.string(), z.array(z.string()).min(1).max(100)])
    .describe("Their runs, with the forks of those"),
  force: z.boolean().optional().describe("Also those that are still running"),
  dryRun: z.boolean().optional(),
});

/** The routes that tag, score and remove runs. */
export const curationRoutes = createApi();

curationRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs/{id}/tags",
    summary: "Add tags to a run, or remove them",
    ...jsonRequest(runParams, z.strictObject({ add: tags, remove: tags })),
    responses: jsonReply(schemas.labels),
  }),
  async (c) => c.json(await tagRun(c.var.project, c.req.valid("param").id, c.req.valid("json")), 200),
);

curationRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs/{id}/scores",
    summary: "Give a run a score, in place of any of that name",
    ...jsonRequest(
      runParams,
      z.strictObject({ name: z.string(), value: z.number(), comment: z.string().nullish() }),
    ),
    responses: jsonReply(schemas.labels),
  }),
  async (c) => {
    const { comment = null, ...score } = c.req.valid("json");
    return c.json(await scoreRun(c.var.project, c.req.valid("param").id, { ...score, comment }), 200);
  },
);

curationRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/removals",
    summary: "Remove runs, with the runs they started. None is removed if one is unknown or still running",
    ...jsonRequest(z.object({}), z.union([byId, byUser])),
    responses: jsonReply(z.object({ removed: z.array(z.string()) })),
  }),
  async (c) => {
    const { store, config } = c.var.project;
    const asked = c.req.valid("json");
    if ("runs" in asked) return c.json({ removed: await removeById(store, asked.runs) }, 200);
    return c.json({ removed: await removeUser(store, storedForms([asked.user].flat(), config), asked) }, 200);
  },
);
