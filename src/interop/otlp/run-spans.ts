import { createHash } from "node:crypto";
import { labelsOf } from "../../analysis/labels.ts";
import type { ViewOptions } from "../../analysis/options.ts";
import { type ScannedCall, scanSteps } from "../../analysis/scanner.ts";
import { isCountedElsewhere } from "../../analysis/totals.ts";
import type { CallStep, HttpStep, ModelStep, StepView } from "../../analysis/types.ts";
import type { Json } from "../../base/json.ts";
import { fieldsOf } from "../../providers/fields.ts";
import { isOllamaUrl, providerOfHost } from "../../providers/hosts.ts";
import { billingToSave, knownCounts } from "../../providers/usage.ts";
import type { Labels, RunEnd } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { describeError } from "../../tape/values.ts";
import { annotationsOf } from "../annotations.ts";
import { carriedEventsOf } from "../step-events.ts";
import { writePart } from "./messages.ts";
import { NAMES, SCORE_EVENT } from "./names.ts";
import { Prompts } from "./prompts.ts";
import { type Attributes, type Source, SPAN_KIND, type Span, type SpanEvent } from "./span.ts";

/**
 * A run as one trace in the current GenAI conventions. Trace and span ids are derived from the run's id, so every
 * export has the same ones.
 */

/** Attribute values by fact. Those that are unknown are left out. */
type Facts = { [Name in keyof typeof NAMES]?: Json | undefined };

interface Description {
  name: string;
  kind: number;
  attributes: Attributes;
}

const PROVIDERS_BY_HOST: [RegExp, string][] = [
  [/azure/, "azure.ai.openai"],
  [/aiplatform\.googleapis/, "gcp.vertex_ai"],
  [/bedrock/, "aws.bedrock"],
  [/deepseek/, "deepseek"],
  [/groq/, "groq"],
  [/mistral/, "mistral_ai"],
  [/perplexity/, "perplexity"],
  [/\bx\.ai$/, "x_ai"],
  [/openrouter/, "openrouter"],
];

const PROVIDERS_BY_PROTOCOL = new Map([
  ["anthropic-messages", "anthropic"],
  ["gemini", "gcp.gemini"],
  ["bedrock-converse", "aws.bedrock"],
  ["gemini-interactions", "gcp.gemini"],
  ["cohere-chat", "cohere"],
  ["cohere-chat-v1", "cohere"],
  ["ai-gateway", "vercel"],
]);

/** The request settings that the conventions name, and what providers call them. */
const SETTINGS = {
  temperature: ["temperature"],
  top_p: ["top_p", "topP"],
  top_k: ["top_k", "topK"],
  seed: ["seed"],
  max_tokens: ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"],
};

/** By driver, the conventions' name for its database. */
const DATABASE_SYSTEMS = new Map([
  ["pg", "postgresql"],
  ["postgres", "postgresql"],
  ["mysql2", "mysql"],
  ["ioredis", "redis"],
  ["redis", "redis"],
  ["better-sqlite3", "sqlite"],
  ["libsql", "sqlite"],
  ["@libsql/client", "sqlite"],
]);

export function traceIdOf(tape: Tape): string {
  return digest(tape.header.id, 32);
}

/** A span for each step, in order, and then the root. Only one step is in memory at a time. */
export function* runSpans(tape: Tape, options: ViewOptions, source: Source): Generator<Span> {
  const { id, createdAt } = tape.header;
  const startedAt = Date.parse(createdAt);
  const spanIdOf = (n: number | null) => digest(`${id}/${n ?? "root"}`, 16);
  const common = { traceId: traceIdOf(tape), dropped: false, source };
  const prompts = new Prompts(tape);

  for (const { view, call } of scanSteps(tape, options)) {
    const { name, kind, attributes } =
      view.kind === "model" ? describeModel(tape, view, call, prompts) : describeOther(tape, view);
    addFacts(attributes, {
      ...stepFacts(view),
      stepReused: isCountedElsewhere(tape.header, view) || undefined,
    });
    yield {
      ...common,
      spanId: spanIdOf(view.n),
      parentSpanId: spanIdOf(view.parent),
      name,
      kind,
      start: startedAt + view.startMs,
      end: startedAt + view.startMs + (view.durationMs ?? 0),
      attributes,
      events: [],
      failure: view.status === "error" ? (view.error?.message ?? "") : undefined,
    };
  }
  yield { ...common, spanId: spanIdOf(null), parentSpanId: "", ...describeRun(tape, options, startedAt) };
}

function digest(text: string, hexDigits: number): string {
  return createHash("sha256").update(text).digest("hex").slice(0, hexDigits);
}

function addFacts(attributes: Attributes, facts: Facts): Attributes {
  for (const [fact, value] of Object.entries(facts)) {
    if (value !== undefined && value !== null) attributes.set(NAMES[fact as keyof Facts][0], value);
  }
  return attributes;
}

function stepFacts({ n, kind, status, error, inferred }: StepView): Facts {
  const errorType = status === "error" ? (error?.name ?? "Error") : undefined;
  return { errorType, step: n, stepKind: kind, stepOutcome: status, stepInferred: inferred };
}

function spendFacts(view: StepView): Facts {
  return { ...knownCounts(view.usage), cost: view.costUsd, billing: JSON.stringify(billingToSave(view)) };
}

function describeModel(
  tape: Tape,
  view: ModelStep,
  call: ScannedCall | undefined,
  prompts: Prompts,
): Description {
  if (call === undefined) throw new Error(`Step ${view.n} is a model call without a request`);
  const { request, reply, tools } = call;
  const operation = call.isEmbedding ? "embeddings" : "chat";
  const prompt = prompts.of(view.n, call);
  const finishReason = view.finishReason === "tool_calls" ? "tool_call" : view.finishReason;
  const unfinished = view.status === "ok" ? "stop" : "error";
  const output = {
    role: "assistant",
    parts: reply.parts.map(writePart),
    finish_reason: finishReason ?? unfinished,
  };
  const asJson = (value: unknown) => tape.expand(JSON.stringify(value));

  // Model and usage come first, for backends that keep only so many attributes.
  const attributes = addFacts(new Map(), {
    operation,
    provider: providerOf(view),
    requestModel: request.model ?? reply.model,
    responseModel: reply.model,
    ...spendFacts(view),
    protocol: view.protocol,
    httpStatus: view.httpStatus,
    responseId: reply.id,
    finishReasons: finishReason && [finishReason],
    input: prompt.json,
    continues: prompt.continues,
    output: reply.parts.length > 0 ? asJson([output]) : undefined,
    toolDefinitions:
      tools.length > 0 ? asJson(tools.map((tool) => ({ type: "function", ...tool }))) : undefined,
    ownSettings: asJson(request.settings),
  });
  const { generationConfig, inferenceConfig, options } = request.settings;
  const settings = { ...request.settings, ...fieldsOf(generationConfig ?? inferenceConfig ?? options) };
  for (const [name, spellings] of Object.entries(SETTINGS)) {
    const value = spellings.map((spelling) => settings[spelling]).find((each) => typeof each === "number");
    if (value !== undefined) attributes.set(`gen_ai.request.${name}`, value);
  }
  if (view.streamed && view.firstChunkMs !== null) {
    attributes
      .set("gen_ai.request.stream", true)
      .set("gen_ai.response.time_to_first_chunk", view.firstChunkMs / 1000);
  }
  return {
    name: `${operation} ${request.model ?? view.model ?? ""}`.trim(),
    kind: SPAN_KIND.client,
    attributes,
  };
}

/** For an unknown host, the conventions ask for the provider that defined the protocol. */
function providerOf({ provider, protocol, url = "" }: ModelStep): string | undefined {
  if (protocol === null || provider !== undefined) return provider;
  const host = URL.canParse(url) ? new URL(url).hostname : "";
  const byHost = PROVIDERS_BY_HOST.find(([pattern]) => pattern.test(host))?.[1];
  if (isOllamaUrl(url)) return "ollama";
  const named = providerOfHost(url)?.replace("google", "gcp.gemini");
  return byHost ?? named ?? PROVIDERS_BY_PROTOCOL.get(protocol) ?? "openai";
}

function describeOther(tape: Tape, view: CallStep | HttpStep): Description {
  return "args" in view ? describeCall(tape, view) : describeRequest(view);
}

function describeRequest({ method, url, httpStatus }: HttpStep): Description {
  const attributes = addFacts(new Map(), { httpMethod: method, httpUrl: url, httpStatus });
  return { name: method, kind: SPAN_KIND.client, attributes };
}

function describeCall(tape: Tape, view: CallStep): Description {
  const isTool = view.kind === "tool";
  const attributes = addFacts(new Map(), {
    operation: isTool ? "execute_tool" : undefined,
    requestModel: view.model,
    ...spendFacts(view),
    toolName: isTool ? view.name : undefined,
    toolCallId: view.callId,
    toolArguments: JSON.stringify(view.args),
    toolResult: JSON.stringify(view.yielded ?? view.result),
    iteratorResult: view.yielded && JSON.stringify(view.result ?? null),
    stepEvents: JSON.stringify(carriedEventsOf(tape, view)),
  });
  if (view.kind === "db") {
    const { driver, statement } = fieldsOf(view.args);
    const dbSystem = DATABASE_SYSTEMS.get(String(driver)) ?? "other_sql";
    addFacts(attributes, { dbSystem, dbQuery: String(statement), dbSummary: view.name });
    return { name: view.name, kind: SPAN_KIND.client, attributes };
  }
  return { name: isTool ? `execute_tool ${view.name}` : view.name, kind: SPAN_KIND.internal, attributes };
}

/** The root has no usage, which a backend would add to its calls'. Verdicts and decisions are its events. */
function describeRun(tape: Tape, { sidecar = {} }: ViewOptions, start: number) {
  const { header } = tape;
  let runEnd: RunEnd | undefined;
  let hasGap = false;
  const labelEvents: Labels[] = [];
  let end = start;
  for (const event of tape.events()) {
    end = Math.max(end, start + event.t);
    if (event.type === "run.end") runEnd = event;
    if (event.type === "labels") labelEvents.push(event);
    if (event.type === "gap") hasGap = true;
  }
  const events = annotationsOf(tape, sidecar).map(
    ({ at, afterStep, annotation }): SpanEvent => ({
      name: `retake.${fieldsOf(annotation).type}`,
      time: at,
      attributes: addFacts(new Map(), { annotation: JSON.stringify(annotation), afterStep }),
    }),
  );

  const status = runEnd?.status ?? "interrupted";
  const error = runEnd?.error === undefined ? undefined : describeError(runEnd.error);
  const { tags, session, user, metadata, scores } = labelsOf(header, labelEvents, sidecar);
  for (const { name, value, comment } of scores) {
    const attributes = addFacts(new Map(), { scoreName: name, scoreValue: value, scoreComment: comment });
    events.push({ name: SCORE_EVENT, time: end, attributes });
  }
  const attributes = addFacts(new Map(), {
    operation: "invoke_agent",
    agentName: header.name,
    errorType: status === "failed" ? (error?.name ?? "Error") : undefined,
    runId: header.id,
    runName: header.name,
    runStatus: status,
    tags: tags.length > 0 ? tags : undefined,
    incomplete: header.origin?.incomplete || hasGap || undefined,
    conversation: session,
    user,
    metadata: Object.keys(metadata).length > 0 ? JSON.stringify(metadata) : undefined,
  });
  // Langfuse and Phoenix read this name, and not that of the GenAI conventions.
  if (session !== null) attributes.set("session.id", session);
  const name = `invoke_agent ${header.name ?? ""}`.trim();
  const failure = status === "failed" ? (error?.message ?? "") : undefined;
  return { name, kind: SPAN_KIND.internal, start, end, attributes, events, failure };
}
