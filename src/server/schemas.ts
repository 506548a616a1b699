import { z } from "@hono/zod-openapi";
import { GROUPINGS } from "../storage/catalog/types.ts";
import { TAPE_STAGES } from "../storage/run-store.ts";

/**
 * Replies, for the OpenAPI document. They name the fields that clients can rely on, and a reply may hold more.
 * The compiler checks each handler against its schema.
 */

const text = z.string();
const count = z.int();
const amount = z.number().nullable();
const stepNumber = z.int().nullable();
const anything = z.unknown();
const list = z.array;

const spend = {
  modelCalls: count,
  toolCalls: count,
  inputTokens: amount,
  outputTokens: amount,
  cacheReadTokens: amount,
  cacheWriteTokens: amount,
  reasoningTokens: amount,
  costUsd: amount,
  unpricedCalls: count,
  uncountedCalls: count,
};

export const runStatus = z.enum(["running", "completed", "failed", "interrupted"]);

const score = z.object({ name: text, value: z.number(), comment: text.nullable() });

export const labels = z.object({ id: text, tags: list(text), scores: list(score) });

const runSummary = z
  .object({
    id: text,
    name: text.nullable(),
    tags: list(text),
    session: text.nullable(),
    user: text.nullable(),
    metadata: z.record(text, anything),
    scores: list(score),
    request: z.object({ method: text, path: text, status: count.nullable() }).nullable(),
    createdAt: text,
    status: runStatus,
    forkedFrom: z.object({ run: text, step: count }).nullable(),
    totals: z.object(spend),
    messageCount: count,
    stepCount: count,
    failedSteps: count,
    durationMs: z.number(),
    models: list(text),
    replayable: z.boolean(),
  })
  .meta({ id: "RunSummary", description: "As `retake list --json` prints it. An unknown figure is null" });

const step = z
  .object({
    n: count,
    parent: stepNumber,
    kind: z.string(),
    status: z.enum(["ok", "error", "aborted", "open", "unknown"]),
    startMs: z.number(),
    durationMs: amount,
    error: z.object({ name: text, message: text }).optional(),
  })
  .meta({ id: "Step", description: "As `retake show --json` prints it, with more fields for each kind" });

const message = z
  .object({
    role: z.enum(["system", "user", "assistant", "tool"]),
    parts: list(
      z.object({ type: z.enum(["text", "reasoning", "tool_call", "tool_result", "media", "other"]) }),
    ),
  })
  .meta({ id: "Message", description: "Long base64 content appears as <blob:HASH>" });

const note = z
  .object({
    type: z.enum(["verdict", "decision", "notice", "envelope", "uncaptured", "gap", "files", "input"]),
  })
  .meta({ id: "Note" });
const finding = z.object({ kind: text, message: text }).meta({ id: "Finding" });
const measures = z.object({
  runs: count,
  calls: count,
  errors: count,
  errorRate: amount,
  ...spend,
  cacheHitRate: amount,
  p50Ms: amount,
  p95Ms: amount,
});
const facet = list(z.object({ value: text, runs: count }));
const headers = list(z.tuple([text, text]));
const omittedBytes = count.optional().describe("Set if this is only the start of a long streamed body");
const rawBody = z.union([z.object({ text, omittedBytes }), z.object({ base64: text, omittedBytes })]);
const change = z.enum(["changed", "added", "removed"]);

export const failure = z
  .object({ error: z.object({ code: text, message: text, hint: text.optional() }) })
  .meta({ id: "Failure" });

export const caller = z.object({
  label: text.describe("The key's project, or the folder of the store"),
  canWrite: z.boolean(),
});

export const runList = z.object({
  runs: list(runSummary),
  next: text.nullable().describe("The `cursor` of the next page"),
  total: count.describe("How many runs match, on all pages"),
});

export const session = z.object({
  session: text,
  turns: list(
    z.object({
      run: text,
      createdAt: text,
      totals: z.object(spend),
      scores: list(score),
      messages: list(message),
    }),
  ),
});

export const searchPage = z.object({
  hits: list(
    z.object({
      run: text,
      name: text.nullable(),
      createdAt: text,
      step: stepNumber,
      kind: text,
      snippet: text,
      highlights: list(z.tuple([count, count])),
    }),
  ),
  hasMore: z.boolean(),
});

export const stats = z.object({
  by: z.enum(GROUPINGS),
  groups: list(measures.extend({ key: text.nullable() })),
  total: measures,
});

export const facets = z.object({ names: facet, tags: facet, models: facet, tools: facet, statuses: facet });

export const imported = z.object({
  format: text,
  runs: list(z.object({ id: text, name: text.nullable() })),
  warnings: list(text),
});

export const runView = z.object({
  summary: runSummary,
  revision: text,
  progress: z
    .number()
    .describe("The share of the tape read so far. Below 1, the reply covers only that much"),
  command: list(text).nullable().describe("What a fork or replay would execute here"),
  lastStep: count,
  pages: list(z.object({ firstStep: count, revision: text })),
  findings: list(finding),
  notes: list(z.object({ step: count, note })),
});

export const stepPage = z.object({
  steps: list(step.extend({ label: text })),
  next: count.nullable().describe("The number of the next page"),
});

export const foundSteps = z.object({ steps: list(count) });

export const stepDetail = z.object({
  step,
  notes: list(note),
  findings: list(finding),
  context: z
    .object({ messages: list(message), omitted: count, tools: list(z.object({ name: text })) })
    .nullable(),
  changes: z
    .object({
      previous: stepNumber,
      edits: list(z.object({ at: count, removed: list(message), added: list(message) })),
    })
    .nullable(),
});

export const rawExchange = z
  .object({
    request: z.object({ method: text, url: text, headers, body: rawBody.nullable() }),
    response: z.object({ status: count, headers, body: rawBody, trailers: headers.optional() }).nullable(),
  })
  .nullable();

export const forkDefaults = z.object({
  result: anything,
  toolCalls: list(anything),
  system: text,
  model: text,
  skippedTools: list(text),
  rerunTools: list(text),
  rerunCommands: list(text),
  isInferred: z.boolean(),
  nextStep: stepNumber,
});

export const diffView = z.object({
  identical: z.boolean(),
  firstDifference: stepNumber,
  a: runSummary,
  b: runSummary,
  lines: list(
    z.object({
      a: stepNumber,
      b: stepNumber,
      difference: z.object({ index: count, change, fields: list(text) }).optional(),
    }),
  ),
});

export const difference = z.object({
  change,
  changes: list(z.object({ field: text, a: anything.optional(), b: anything.optional() })),
});

export const folder = z.object({
  files: list(z.object({ path: text, change: change.nullable(), isRecorded: z.boolean() })),
  omitted: count,
});

const fileContent = z.object({ type: z.enum(["text", "absent", "unavailable"]) });
export const fileVersions = z.object({ before: fileContent, after: fileContent });
export const fileDifferences = z.object({ files: list(z.object({ path: text, change })) });

export const job = z
  .object({
    id: text,
    kind: z.enum(["fork", "replay"]),
    source: text,
    run: text.nullable().describe("The fork, once it has started to record"),
    isStopped: z.boolean().describe("It was asked to stop before it ended"),
    result: z
      .object({
        outcome: z.enum(["completed", "failed", "interrupted", "identical", "diverged", "refused"]),
        divergence: z.object({ step: stepNumber, message: text }).nullable(),
        exitCode: count,
        allowed: list(z.object({ reason: text, message: text })).describe(
          "Each difference that was let pass",
        ),
      })
      .nullable(),
    error: z.object({ message: text }).nullable(),
  })
  .meta({ id: "Job", description: "Ended once `result` or `error` is set" });

export const sidecar = z.record(text, z.any());

export const tapeStat = z.object({
  id: text,
  size: z.number().describe("The size of the plain tape, in bytes"),
  checksum: z.number().describe("The CRC-32 of those bytes"),
  stage: z.enum(TAPE_STAGES),
  sidecar,
});
