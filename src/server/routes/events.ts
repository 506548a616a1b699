import { createRoute, z } from "@hono/zod-openapi";
import { streamSSE } from "hono/streaming";
import { watchChanges } from "../../services/project/changes.ts";
import { createApi, rawReply, repeatable } from "../openapi.ts";

/** Proxies close a connection that carries nothing. */
const KEEP_ALIVE_MS = 15_000;
/** A client reconnects at once and is authorised again, so a revoked key stops receiving events. */
const MAX_STREAM_MS = 5 * 60_000;

export const eventRoutes = createApi();

eventRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/events",
    summary:
      "Server-sent events: { kind, id, revision } for each watched thing, at once and whenever it changes",
    request: {
      query: z.object({
        catalog: z.stringbool().optional().describe("Watch the list of runs"),
        run: repeatable(z.string()),
        job: z.string().optional(),
      }),
    },
    responses: rawReply("text/event-stream"),
  }),
  async (c) => {
    const { project } = c.var;
    const { catalog, run: runs = [], job } = c.req.valid("query");
    for (const id of runs) await project.runs.stateOf(id);

    return streamSSE(c, async (stream) => {
      const ended = new AbortController();
      stream.onAbort(() => ended.abort());
      const deadline = setTimeout(() => ended.abort(), MAX_STREAM_MS);
      const keepAlive = setInterval(() => stream.write(": keep-alive\n\n"), KEEP_ALIVE_MS);
      try {
        await stream.write(": connected\n\n");
        for await (const change of watchChanges(project, { catalog, runs, job }, ended.signal)) {
          await stream.writeSSE({ data: JSON.stringify(change) });
        }
      } finally {
        clearTimeout(deadline);
        clearInterval(keepAlive);
      }
    });
  },
);
