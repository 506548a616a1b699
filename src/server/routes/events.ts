import { streamSSE } from "hono/streaming";
import { z } from "zod";
import type { Change } from "../api-types.ts";
import { jobsOf } from "../jobs.ts";
import { runsOf } from "../open-runs.ts";
import { repeatable, route } from "../route.ts";

/** Polling works on every file system and across replicas, where notifications do not. */
const POLL_MS = 150;
const POLLS_PER_CATALOG_CHECK = 4;
const POLLS_PER_HEARTBEAT = 100;
/** A client connects again at once, and passes the guard again, so a revoked key stops listening. */
const MAX_POLLS = 2000;

interface Watch {
  kind: Change["kind"];
  id: string | null;
  revision(): Promise<string>;
  sent?: string;
}

export const eventRoutes = [
  route({
    method: "get",
    path: "/api/events",
    summary:
      "Server-sent events: { kind, id, revision } for each watched thing, at once and whenever it changes",
    query: z.object({
      catalog: z.stringbool().optional().describe("Watch the list of runs"),
      run: repeatable(z.string()),
      job: z.string().optional(),
    }),
    reply: ["text/event-stream"],
    async handle(c, { query: { catalog, run = [], job } }) {
      const { backend } = c.var;
      const runs = runsOf(backend);
      for (const id of run) await runs.stateOf(id);

      const watches = run.map((id): Watch => ({ kind: "run", id, revision: () => runs.revisionOf(id) }));
      if (catalog) watches.push({ kind: "catalog", id: null, revision: () => backend.catalog.revision() });
      if (job) {
        const revision = async () => {
          const { run, messages, result, error } = await jobsOf(backend).view(job);
          return [run, messages.length, result !== null || error !== null].join();
        };
        watches.push({ kind: "job", id: job, revision });
      }

      return streamSSE(c, async (stream) => {
        await stream.write(": connected\n\n");
        for (let poll = 0; poll < MAX_POLLS && !stream.aborted; poll++) {
          for (const watch of watches) {
            if (watch.kind === "catalog" && poll % POLLS_PER_CATALOG_CHECK !== 0) continue;
            // The client learns what went wrong when it fetches the thing itself.
            const revision = await watch.revision().catch(() => "unavailable");
            if (revision === watch.sent) continue;
            watch.sent = revision;
            const change: Change = { kind: watch.kind, id: watch.id, revision };
            await stream.writeSSE({ data: JSON.stringify(change) });
          }
          if (poll % POLLS_PER_HEARTBEAT === POLLS_PER_HEARTBEAT - 1) await stream.write(": still here\n\n");
          await stream.sleep(POLL_MS);
        }
      });
    },
  }),
];
