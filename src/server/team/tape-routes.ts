import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { createRoute, z } from "@hono/zod-openapi";
import {
  findWithLinkedRuns,
  receiveReplacementPiece,
  receiveTapePiece,
  removeTape,
  requireTape,
} from "../../services/project/tape-transfer.ts";
import { TAPE_STAGES } from "../../storage/run-store.ts";
import { HttpError } from "../http-error.ts";
import {
  type Api,
  BINARY,
  createApi,
  jsonReply,
  jsonRequest,
  numeric,
  rawBody,
  rawReply,
  runParams,
} from "../openapi.ts";
import { readBody } from "../request-body.ts";
import { sidecar, tapeStat } from "../schemas.ts";
import type { Metrics } from "./metrics.ts";

const count = numeric(z.int().min(0));
const crc32 = numeric(
  z
    .int()
    .min(0)
    .max(2 ** 32 - 1),
);
const sidecarUpdate = jsonRequest(runParams, sidecar);

/** The routes behind `retake push`, `retake pull` and background shipping. */
export function tapeRoutes(metrics: Metrics): Api {
  const routes = createApi();

  routes.openapi(
    createRoute({
      method: "get",
      path: "/api/tapes",
      summary: "The id of a run, and then those of the runs it started",
      request: {
        query: z.object({ run: z.string().min(1).describe("An id, a unique prefix, a name or `last`") }),
      },
      responses: jsonReply(z.object({ ids: z.array(z.string()) })),
    }),
    async (c) =>
      c.json({ ids: await findWithLinkedRuns(c.var.project.store, c.req.valid("query").run) }, 200),
  );

  routes.openapi(
    createRoute({
      method: "get",
      path: "/api/tapes/{id}",
      summary: "How much of a tape the server holds",
      request: { params: runParams },
      responses: jsonReply(tapeStat),
    }),
    async (c) => c.json(await requireTape(c.var.project.store, c.req.valid("param").id), 200),
  );

  routes.openapi(
    createRoute({
      method: "get",
      path: "/api/tapes/{id}/bytes",
      summary: "A few megabytes of a plain tape, from an offset on",
      request: { params: runParams, query: z.object({ offset: count.default(0) }) },
      responses: rawReply(BINARY),
    }),
    async (c) => {
      const { store, runs } = c.var.project;
      const { id } = c.req.valid("param");
      await runs.stateOf(id);
      const bytes = await store.read(id, c.req.valid("query").offset);
      c.header("Content-Type", BINARY);
      if (!c.req.header("Accept-Encoding")?.includes("gzip")) return c.body(new Uint8Array(bytes), 200);
      c.header("Content-Encoding", "gzip");
      return c.body(new Uint8Array(await promisify(gzip)(bytes, { level: 1 })), 200);
    },
  );

  routes.openapi(
    createRoute({
      method: "post",
      path: "/api/tapes/{id}/bytes",
      summary: "Add to a plain tape. 412 unless the server holds exactly `offset` bytes with that checksum",
      request: {
        params: runParams,
        query: z.object({
          offset: count,
          checksum: crc32,
          stage: z.enum(TAPE_STAGES),
        }),
        body: rawBody(BINARY),
      },
      responses: jsonReply(tapeStat),
    }),
    async (c) => {
      const { id } = c.req.valid("param");
      const { offset, checksum, stage } = c.req.valid("query");
      const bytes = await readBody(c);
      const stat = await receiveTapePiece(c.var.project.store, id, { size: offset, checksum }, bytes, stage);
      if (!stat) throw new HttpError(412, "moved_on", `The server's tape of run ${id} does not end there`);
      if (stat === "erased") {
        const hint = `\`retake rm ${id}\` removes this copy.`;
        throw new HttpError(
          410,
          "erased",
          `Run ${id} is of a user who was erased here, and is not taken`,
          hint,
        );
      }
      metrics.tapeBytes.inc(bytes.length);
      return c.json(stat, 200);
    },
  );

  routes.openapi(
    createRoute({
      method: "post",
      path: "/api/tapes/{id}/replacement",
      summary: "Send a piece of a tape that replaces the run's once all of it has arrived",
      request: {
        params: runParams,
        query: z.object({
          offset: count,
          size: numeric(z.int().min(1)).describe("Of the whole new tape"),
          checksum: crc32.describe("Of the whole new tape"),
          stage: z.enum(TAPE_STAGES),
          of: crc32.describe("The checksum of the tape that it replaces"),
        }),
        body: rawBody(BINARY),
      },
      responses: jsonReply(z.object({ received: z.number().describe("The offset of the next piece") })),
    }),
    async (c) => {
      const { id } = c.req.valid("param");
      const { offset, ...whole } = c.req.valid("query");
      const bytes = await readBody(c);
      const received = await receiveReplacementPiece(c.var.project.store, id, whole, offset, bytes);
      if (received === undefined)
        throw new HttpError(412, "moved_on", `The server's tape of run ${id} has changed`);
      metrics.tapeBytes.inc(bytes.length);
      return c.json({ received }, 200);
    },
  );

  routes.openapi(
    createRoute({
      method: "post",
      path: "/api/tapes/{id}/sidecar",
      summary: "Set fields that were added after the run ended, such as its tags",
      ...sidecarUpdate,
      request: {
        ...sidecarUpdate.request,
        query: z.object({
          merge: z.stringbool().optional().describe("Keep the tags and scores that the run has"),
        }),
      },
      responses: jsonReply(tapeStat),
    }),
    async (c) => {
      const { store } = c.var.project;
      const { id } = await requireTape(store, c.req.valid("param").id);
      await store.updateSidecar(id, c.req.valid("json"), c.req.valid("query"));
      return c.json(await requireTape(store, id), 200);
    },
  );

  routes.openapi(
    createRoute({
      method: "delete",
      path: "/api/tapes/{id}",
      summary: "Remove a run",
      request: { params: runParams },
      responses: jsonReply(tapeStat),
    }),
    async (c) => {
      const { store } = c.var.project;
      const stat = await requireTape(store, c.req.valid("param").id);
      await removeTape(store, stat.id);
      return c.json(stat, 200);
    },
  );

  return routes;
}
