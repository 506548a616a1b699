import type { Context } from "hono";
import { z } from "zod";
import type { Json } from "../../base/json.ts";
import type { AppEnv, Launcher } from "../backend.ts";
import { HttpError } from "../http-error.ts";
import { jobsOf } from "../jobs.ts";
import { runsOf } from "../open-runs.ts";
import { param, route } from "../route.ts";
import * as schemas from "../schemas.ts";

const runTools = z.boolean().optional().describe("Let tools that were not captured run");

export const jobRoutes = [
  route({
    method: "post",
    path: "/api/runs/:id/forks",
    summary: "Start a fork, with the run's recorded command",
    body: z.strictObject({
      at: z.int().min(1).describe("The first step that is not served from the tape"),
      live: z.literal(true).describe("Confirms that models will be called and tools will run"),
      name: z.string().min(1).max(200).optional(),
      result: z
        .custom<Json>()
        .optional()
        .describe("Answers that step. For a model: a string or { text, toolCalls }"),
      fail: z.string().optional().describe("Fails that step with this message"),
      model: z.string().min(1).optional(),
      system: z.string().optional(),
      runTools,
    }),
    reply: schemas.job,
    status: 202,
    async handle(c, { body: { live: _, ...options } }) {
      const { launcher, id } = await launchable(c);
      return jobsOf(c.var.backend).start("fork", id, (control) => launcher.fork(id, options, control));
    },
  }),
  route({
    method: "post",
    path: "/api/runs/:id/replays",
    summary: "Start a replay, with the run's recorded command",
    body: z.strictObject({ runTools }),
    reply: schemas.job,
    status: 202,
    async handle(c, { body }) {
      const { launcher, id } = await launchable(c);
      return jobsOf(c.var.backend).start("replay", id, (control) => launcher.replay(id, body, control));
    },
  }),
  route({
    method: "get",
    path: "/api/jobs/:id",
    summary: "How a fork or replay is going",
    reply: schemas.job,
    handle: (c) => jobsOf(c.var.backend).view(param(c, "id")),
  }),
  route({
    method: "delete",
    path: "/api/jobs/:id",
    summary: "Stop a fork or replay",
    reply: schemas.job,
    async handle(c) {
      const jobs = jobsOf(c.var.backend);
      await jobs.stop(param(c, "id"));
      return jobs.view(param(c, "id"));
    },
  }),
];

/** The id is that of a stored run by the time it is returned, so it can never be taken for a path. */
async function launchable(c: Context<AppEnv>): Promise<{ launcher: Launcher; id: string }> {
  const { backend } = c.var;
  const id = param(c, "id");
  await runsOf(backend).stateOf(id);
  if (backend.launcher) return { launcher: backend.launcher, id };
  const hint = "Fetch the run with `retake pull`, then fork or replay it on your own machine.";
  throw new HttpError(403, "refused", "This server never executes anything", hint);
}
