import { createRoute, z } from "@hono/zod-openapi";
import type { Jobs, JobView } from "../../services/project/jobs.ts";
import type { Project } from "../../services/project/project.ts";
import { HttpError } from "../http-error.ts";
import { acceptedReply, createApi, jsonReply, jsonRequest, runParams } from "../openapi.ts";
import * as schemas from "../schemas.ts";

const jobParams = z.object({ id: z.string() });
const runTools = z.boolean().optional().describe("Let tools that were not captured run");

const forkBody = z.strictObject({
  at: z.int().min(1).describe("The first step that is not served from the tape"),
  live: z
    .union([z.literal(true), z.enum(["model", "tools", "all"])])
    .describe("Confirms what is real after the cut, as `fork --live` does. `true` means `tools`"),
  name: z.string().min(1).max(200).optional(),
  result: z.any().optional().describe("Answers that step. For a model: a string or { text, toolCalls }"),
  fail: z.string().optional().describe("Fails that step with this message"),
  model: z.string().min(1).optional(),
  system: z.string().optional(),
  runTools,
});

export const jobRoutes = createApi();

jobRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs/{id}/forks",
    summary: "Start a fork, with the run's recorded command",
    ...jsonRequest(runParams, forkBody),
    responses: acceptedReply(schemas.job),
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    const { live, ...options } = c.req.valid("json");
    const jobs = await jobsFor(c.var.project, id);
    return c.json(await jobs.fork(id, { ...options, live: live === true ? undefined : live }), 202);
  },
);

jobRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/runs/{id}/replays",
    summary: "Start a replay, with the run's recorded command",
    ...jsonRequest(runParams, z.strictObject({ runTools })),
    responses: acceptedReply(schemas.job),
  }),
  async (c) => {
    const { id } = c.req.valid("param");
    const jobs = await jobsFor(c.var.project, id);
    return c.json(await jobs.replay(id, c.req.valid("json")), 202);
  },
);

jobRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/jobs",
    summary: "The forks and replays that are running",
    responses: jsonReply(z.object({ jobs: z.array(schemas.job) })),
  }),
  (c) => c.json({ jobs: c.var.project.jobs?.running() ?? [] }, 200),
);

jobRoutes.openapi(
  createRoute({
    method: "get",
    path: "/api/jobs/{id}",
    summary: "The state of a fork or replay",
    request: { params: jobParams },
    responses: jsonReply(schemas.job),
  }),
  (c) => c.json(found(c.var.project.jobs?.view(c.req.valid("param").id)), 200),
);

jobRoutes.openapi(
  createRoute({
    method: "delete",
    path: "/api/jobs/{id}",
    summary: "Stop a fork or replay",
    request: { params: jobParams },
    responses: jsonReply(schemas.job),
  }),
  async (c) => c.json(found(await c.var.project.jobs?.stop(c.req.valid("param").id)), 200),
);

/** Answers 404 for an unknown run, and then 403 on a server that executes nothing. */
async function jobsFor({ runs, jobs }: Project, id: string): Promise<Jobs> {
  await runs.stateOf(id);
  if (jobs) return jobs;
  const hint = "Fetch the run with `retake pull`, then fork or replay it on your own machine.";
  throw new HttpError(403, "refused", "This server never executes anything", hint);
}

function found(job: JobView | undefined): JobView {
  if (job) return job;
  throw new HttpError(404, "unknown_job", "This server did not start that fork or replay");
}
