import { createRoute, z } from "@hono/zod-openapi";
import { comparedFile, differingFiles, fileAt, folderAt } from "../../services/project/file-views.ts";
import { createApi, INTERNAL, jsonReply, numeric, runParams } from "../openapi.ts";
import * as schemas from "../schemas.ts";

const step = numeric(z.int().min(1));
const path = z.string().describe("As the tape names it. It is never read from disk");
const pair = z.object({ a: z.string(), b: z.string() });

export const fileRoutes = createApi();

fileRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/folder",
    summary: "The files of the working folder as a step found it",
    request: { params: runParams, query: z.object({ step }) },
    responses: jsonReply(schemas.folder),
    ...INTERNAL,
  }),
  async (c) => c.json(await folderAt(c.var.project, c.req.valid("param").id, c.req.valid("query").step), 200),
);

fileRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/file",
    summary: "A file as a step found it and as it left it, or without a step as the run did",
    request: { params: runParams, query: z.object({ path, step: step.optional() }) },
    responses: jsonReply(schemas.fileVersions),
    ...INTERNAL,
  }),
  async (c) => c.json(await fileAt(c.var.project, c.req.valid("param").id, c.req.valid("query")), 200),
);

fileRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/file-diffs/{a}/{b}",
    summary: "The files that two runs left differently",
    request: { params: pair },
    responses: jsonReply(schemas.fileDifferences),
    ...INTERNAL,
  }),
  async (c) => c.json({ files: await differingFiles(c.var.project, c.req.valid("param")) }, 200),
);

fileRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/file-diffs/{a}/{b}/file",
    summary: "A file as each of two runs left it",
    request: { params: pair, query: z.object({ path }) },
    responses: jsonReply(schemas.fileVersions),
    ...INTERNAL,
  }),
  async (c) =>
    c.json(await comparedFile(c.var.project, c.req.valid("param"), c.req.valid("query").path), 200),
);
