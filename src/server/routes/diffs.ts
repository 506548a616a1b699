import { createRoute, z } from "@hono/zod-openapi";
import { HttpError } from "../http-error.ts";
import { createApi, jsonReply } from "../openapi.ts";
import * as schemas from "../schemas.ts";

const pair = z.object({ a: z.string(), b: z.string() });

export const diffRoutes = createApi();

diffRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/diffs/{a}/{b}",
    summary: "Two runs aligned step by step",
    request: { params: pair },
    responses: jsonReply(schemas.diffView),
  }),
  async (c) => {
    const { a, b } = c.req.valid("param");
    return c.json(await c.var.project.comparisons.view(a, b), 200);
  },
);

diffRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/diffs/{a}/{b}/{index}",
    summary: "The values on each side of one difference",
    request: { params: pair.extend({ index: z.string() }) },
    responses: jsonReply(schemas.difference),
  }),
  async (c) => {
    const { a, b, index } = c.req.valid("param");
    const difference = await c.var.project.comparisons.difference(a, b, Number(index));
    if (!difference) throw new HttpError(404, "not_found", "These runs have no such difference");
    return c.json(difference, 200);
  },
);
