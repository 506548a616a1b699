import { Readable } from "node:stream";
import { createRoute, z } from "@hono/zod-openapi";
import { download } from "../../services/project/downloads.ts";
import {
  forkDefaults,
  RECENT_MESSAGES,
  rawExchangeView,
  runView,
  stepDetailView,
  stepPage,
} from "../../services/project/run-views.ts";
import { findSteps } from "../../services/project/step-search.ts";
import { HttpError } from "../http-error.ts";
import { BINARY, createApi, INTERNAL, jsonReply, numeric, rawReply, runParams } from "../openapi.ts";
import * as schemas from "../schemas.ts";

/** By how each starts in base64. Any other content is sent as a download, whatever type the tape gives it. */
const IMAGE_TYPES = {
  iVBORw0KGg: "image/png",
  "/9j/": "image/jpeg",
  R0lGOD: "image/gif",
  UklGR: "image/webp",
};

const stepParams = runParams.extend({ n: z.string() });

export const runRoutes = createApi();

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}",
    summary: "A run's summary, findings and decisions, and the list of its pages of steps",
    request: { params: runParams },
    responses: jsonReply(schemas.runView),
  }),
  async (c) => c.json(await runView(c.var.project, c.req.valid("param").id), 200),
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/steps",
    summary: "A page of steps, without their payloads",
    request: { params: runParams, query: z.object({ page: numeric(z.int().min(0)).default(0) }) },
    responses: jsonReply(schemas.stepPage),
  }),
  async (c) => {
    const run = await c.var.project.runs.get(c.req.valid("param").id);
    return c.json(stepPage(run, c.req.valid("query").page), 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/steps/{n}",
    summary: "One step, with what the model saw and what changed since the call before",
    request: {
      params: stepParams,
      query: z.object({
        whole: z.stringbool().optional().describe(`Every message, not just the last ${RECENT_MESSAGES}`),
      }),
    },
    responses: jsonReply(schemas.stepDetail),
  }),
  async (c) => {
    const { id, n } = c.req.valid("param");
    return c.json(await stepDetailView(await c.var.project.runs.get(id), n, c.req.valid("query").whole), 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/steps/{n}/raw",
    summary: "A step's HTTP request and response, or null if it has none",
    request: { params: stepParams },
    responses: jsonReply(schemas.rawExchange),
  }),
  async (c) => {
    const { id, n } = c.req.valid("param");
    return c.json(await rawExchangeView(await c.var.project.runs.get(id), n), 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/steps/{n}/fork",
    summary: "What a fork at this step could change, as it was recorded",
    request: { params: stepParams },
    responses: jsonReply(schemas.forkDefaults),
    ...INTERNAL,
  }),
  async (c) => {
    const { id, n } = c.req.valid("param");
    return c.json(await forkDefaults(await c.var.project.runs.get(id), n), 200);
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/search",
    summary: "The numbers of the steps that contain a text",
    request: { params: runParams, query: z.object({ text: z.string().min(1).max(1000) }) },
    responses: jsonReply(schemas.foundSteps),
    ...INTERNAL,
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    return c.json(
      { steps: await findSteps(c.var.project, id, c.req.valid("query").text, c.req.raw.signal) },
      200,
    );
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/blobs/{hash}",
    summary: "The bytes that a <blob:HASH> marker stands for",
    request: { params: runParams.extend({ hash: z.string() }) },
    responses: rawReply(...Object.values(IMAGE_TYPES), BINARY),
  }),
  async (c) => {
    const { id, hash } = c.req.valid("param");
    const data = (await c.var.project.runs.get(id)).tape.blob(hash);
    if (data === undefined) throw new HttpError(404, "not_found", "This run has no such blob");
    const imageType = Object.entries(IMAGE_TYPES).find(([start]) => data.startsWith(start))?.[1];
    return c.body(Buffer.from(data, "base64"), 200, {
      "Content-Type": imageType ?? BINARY,
      "Content-Disposition": imageType ? "inline" : "attachment",
      "Cache-Control": "private, max-age=3600, immutable",
    });
  },
);

runRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/runs/{id}/export",
    summary:
      "The run as a file: a web page that opens offline, or its tape with those of the runs it started",
    request: { params: runParams, query: z.object({ format: z.enum(["html", "tape"]) }) },
    responses: rawReply(BINARY),
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    const { format } = c.req.valid("query");
    const chunks = await download(c.var.project, id, format, c.req.raw.signal);
    return c.body(Readable.toWeb(Readable.from(chunks, { objectMode: false })) as ReadableStream, 200, {
      "Content-Type": BINARY,
      "Content-Disposition": `attachment; filename="${id}.${format === "html" ? "html" : "retake"}"`,
    });
  },
);
