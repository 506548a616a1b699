import { Readable } from "node:stream";
import type { Context } from "hono";
import { z } from "zod";
import { readChanges, readContext } from "../../analysis/context.ts";
import { blameIn } from "../../analysis/paged-outline.ts";
import { readRaw, readStep } from "../../analysis/step-detail.ts";
import { textOf } from "../../tape/messages.ts";
import type { ForkDefaults, RunView, StepDetail, StepPage } from "../api-types.ts";
import type { AppEnv } from "../backend.ts";
import { htmlFile, tapeFile } from "../downloads.ts";
import { HttpError } from "../http-error.ts";
import type { OpenRun } from "../open-run.ts";
import { runsOf } from "../open-runs.ts";
import { param, route } from "../route.ts";
import * as schemas from "../schemas.ts";
import { findSteps } from "../step-search.ts";

const RECENT_MESSAGES = 30;

/** By how each begins in base64. Anything else is only ever a download, whatever the tape calls it. */
const IMAGE_TYPES = {
  iVBORw0KGg: "image/png",
  "/9j/": "image/jpeg",
  R0lGOD: "image/gif",
  UklGR: "image/webp",
};
const BINARY = "application/octet-stream";

export const runRoutes = [
  route({
    method: "get",
    path: "/api/runs/:id",
    summary: "A run's summary, findings and decisions, and the list of its pages of steps",
    reply: schemas.runView,
    async handle(c): Promise<RunView> {
      const { outline, state, revision, progress } = await runOf(c);
      const command = c.var.backend.launcher?.commandOf(param(c, "id")) ?? null;
      return { ...outline.head, blame: blameIn(state.sidecar), revision, progress, command };
    },
  }),
  route({
    method: "get",
    path: "/api/runs/:id/steps",
    summary: "A page of steps, without their payloads",
    query: z.object({ page: z.coerce.number().int().min(0).default(0) }),
    reply: schemas.stepPage,
    async handle(c, { query: { page } }): Promise<StepPage> {
      const { outline } = await runOf(c);
      return {
        steps: outline.page(page)?.steps ?? [],
        next: page + 1 < outline.head.pages.length ? page + 1 : null,
      };
    },
  }),
  route({
    method: "get",
    path: "/api/runs/:id/steps/:n",
    summary: "One step, with what the model saw and what changed since the call before",
    query: z.object({
      whole: z.stringbool().optional().describe(`Every message, not just the last ${RECENT_MESSAGES}`),
    }),
    reply: schemas.stepDetail,
    async handle(c, { query: { whole } }): Promise<StepDetail> {
      const { run, row, remarks } = await stepOf(c);
      const { tape, options } = run;
      const step = readStep(tape, row.n, options, row);
      if (step.kind !== "model") return { step, ...remarks, context: null, changes: null };

      const context = readContext(tape, row.n, options);
      const changes = readChanges(tape, row.n, options);
      const omitted = whole ? 0 : Math.max(0, context.messages.length - RECENT_MESSAGES);
      return {
        step,
        ...remarks,
        context: { ...context, messages: context.messages.slice(omitted), omitted },
        changes: changes?.previous === null ? { ...changes, edits: [] } : changes,
      };
    },
  }),
  route({
    method: "get",
    path: "/api/runs/:id/steps/:n/raw",
    summary: "A step's HTTP request and response, or null if it has none",
    reply: schemas.rawExchange,
    async handle(c) {
      const { run, row } = await stepOf(c);
      return readRaw(run.tape, row.n, run.options);
    },
  }),
  route({
    method: "get",
    path: "/api/runs/:id/steps/:n/fork",
    summary: "What a fork at this step could change, as it was recorded",
    reply: schemas.forkDefaults,
    isInternal: true,
    async handle(c): Promise<ForkDefaults> {
      const { run, row } = await stepOf(c);
      const step = readStep(run.tape, row.n, {}, row);
      const { model, messages } = readContext(run.tape, row.n, run.options);
      const system = messages.filter(({ role }) => role === "system").map(({ parts }) => textOf(parts));
      const result = "result" in step ? step.result : null;
      return {
        kind: step.kind,
        result: step.kind === "model" ? step.text : (result ?? null),
        toolCalls: step.kind === "model" ? step.toolCalls : [],
        system: system.join("\n\n"),
        model: model ?? "",
        skippedTools: toolsBefore(run, row.n),
      };
    },
  }),
  route({
    method: "get",
    path: "/api/runs/:id/search",
    summary: "The numbers of the steps that hold a text",
    query: z.object({ text: z.string().min(1).max(1000) }),
    reply: schemas.foundSteps,
    isInternal: true,
    async handle(c, { query: { text } }) {
      const tape = await runsOf(c.var.backend).openTape(param(c, "id"));
      return { steps: await findSteps(tape, text, c.req.raw.signal).finally(() => tape.close()) };
    },
  }),
  route({
    method: "get",
    path: "/api/runs/:id/blobs/:hash",
    summary: "The bytes that a <blob:HASH> marker stands for",
    reply: [...Object.values(IMAGE_TYPES), BINARY],
    async handle(c) {
      const data = (await runOf(c)).tape.blob(param(c, "hash"));
      if (data === undefined) throw new HttpError(404, "not_found", "This run has no such blob");
      const imageType = Object.entries(IMAGE_TYPES).find(([start]) => data.startsWith(start))?.[1];
      return c.body(Buffer.from(data, "base64"), 200, {
        "Content-Type": imageType ?? BINARY,
        "Content-Disposition": imageType ? "inline" : "attachment",
        "Cache-Control": "private, max-age=3600, immutable",
      });
    },
  }),
  route({
    method: "get",
    path: "/api/runs/:id/export",
    summary:
      "The run as a file: a web page that opens offline, or its tape with those of the runs it started",
    query: z.object({ format: z.enum(["html", "tape"]) }),
    reply: [BINARY],
    async handle(c, { query: { format } }) {
      const { backend } = c.var;
      const id = param(c, "id");
      await runsOf(backend).stateOf(id);
      const chunks = format === "html" ? htmlFile(backend, id, c.req.raw.signal) : tapeFile(backend, id);
      const file = Readable.from(chunks, { objectMode: false });
      return c.body(Readable.toWeb(file) as ReadableStream, 200, {
        "Content-Type": BINARY,
        "Content-Disposition": `attachment; filename="${id}.${format === "html" ? "html" : "retake"}"`,
      });
    },
  }),
];

function runOf(c: Context<AppEnv>): Promise<OpenRun> {
  return runsOf(c.var.backend).get(param(c, "id"));
}

async function stepOf(c: Context<AppEnv>) {
  const run = await runOf(c);
  const found = await run.step(Number(param(c, "n")));
  if (found) return { run, ...found };
  const { lastStep } = run.outline.head;
  const hint = lastStep === 0 ? "It has no steps at all." : `Its steps are numbered 1 to ${lastStep}.`;
  throw new HttpError(404, "unknown_step", `This run has no step ${param(c, "n")}`, hint);
}

/** A tool that encloses step `n` is entered again, so it is not among them. */
function toolsBefore({ outline }: OpenRun, n: number): string[] {
  const rows = outline.head.pages.flatMap(
    ({ firstStep }, index) => (firstStep <= n && outline.page(index)?.steps) || [],
  );
  const enclosing = new Set([n]);
  for (const row of rows.toReversed())
    if (enclosing.has(row.n) && row.parent !== null) enclosing.add(row.parent);
  const skipped = rows.filter((row) => row.kind === "tool" && row.n < n && !enclosing.has(row.n));
  return [...new Set(skipped.map(({ label }) => label))];
}
