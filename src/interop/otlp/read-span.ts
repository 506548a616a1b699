import type { Json } from "../../base/json.ts";
import { jsonOf, listOf, resultOf, stringOf, textParts } from "../../providers/fields.ts";
import type { FinishReason, ModelRequest, Part, Usage } from "../../tape/messages.ts";
import type { CarriedAnnotation } from "../annotations.ts";
import { type CarriedEvent, readCarriedEvents } from "../step-events.ts";
import { numberAt, parsed, structured, textAt, unflattened, valueAt } from "./attributes.ts";
import { readLabels, readSession, type SpanLabels } from "./labels.ts";
import { eventsOf, hasCutMessages, readReplyParts, readRequest } from "./model-content.ts";
import { DETAIL_EVENT, NAMES } from "./names.ts";
import { type Attributes, type Report, SPAN_KIND, type Span } from "./span.ts";
import { readCost, readUsage, withSpanBilling } from "./usage.ts";

/** `agent` and `other` spans only affect nesting. The rest become steps. `effect` covers every other kind of step. */
export type Role = "model" | "tool" | "effect" | "http" | "agent" | "other";

/** The small fields of a span. They alone determine a run's steps and their order. */
export interface SpanOutline {
  traceId: string;
  spanId: string;
  parentSpanId: string;
  role: Role;
  /** Of the tool or agent, or else of the span. */
  name: string;
  /** The instrumentation that made it. */
  scope: string;
  start: number;
  end: number;
  service?: string | undefined;
  conversation?: string | undefined;
  labels?: SpanLabels | undefined;
  error?: { name: string; message: string } | undefined;
  incomplete?: true | undefined;
  report?: Report | undefined;
  /** Its `request` is what the user typed, for the next model call. */
  hasUserPrompt?: true | undefined;
  callId?: string | undefined;
  call?: ModelFacts | undefined;
  /** What a span says about its whole run. */
  run?: { name: string | undefined; tags: string[]; status: string | undefined } | undefined;
  /** Set on a span that Retake exported. */
  step?:
    | {
        n: number;
        kind?: string | undefined;
        outcome: string | undefined;
        continues: number | undefined;
        isReused?: true | undefined;
      }
    | undefined;
  http?: { method: string; url: string; status: number | undefined } | undefined;
}

export interface ModelFacts {
  isEmbedding: boolean;
  provider: string | undefined;
  protocol?: string | undefined;
  httpStatus?: number | undefined;
  responseId: string | undefined;
  responseModel: string | undefined;
  finishReason: FinishReason | undefined;
  usage: Usage | null;
  /** The kinds of token that the sender leaves out of `usage`. */
  uncounted?: string | undefined;
  costUsd: number | undefined;
}

/** The large part of a span. */
export interface SpanContent {
  request?: ModelRequest | undefined;
  reply?: Part[] | undefined;
  args?: Json | undefined;
  result?: Json | undefined;
  /** Set where `result` lists the values of an iterator: what the tool itself returned. */
  iteratorResult?: Json | undefined;
  /** The messages and file changes that Retake exported with it. */
  stepEvents?: CarriedEvent[] | undefined;
  /** The verdicts, decisions and notices that Retake exported with it, not yet checked. */
  annotations?: CarriedAnnotation[] | undefined;
}

/**
 * One span, read into the same fields whatever its dialect. It is plain JSON, so that it can be stored in a span
 * log.
 */
export interface SpanRecord extends SpanOutline, SpanContent {}

/** By the value of whichever attribute a dialect names a span's kind in, in lower case. */
const ROLES = new Map<string, Role>([
  ...["chat", "generate_content", "text_completion", "completion", "call_llm", "llm", "generation"].map(
    as("model"),
  ),
  ...["embeddings", "embedding", "acompletion", "responses"].map(as("model")),
  ...["execute_tool", "tool"].map(as("tool")),
  ...["retrieval", "retriever"].map(as("effect")),
  ...["invoke_agent", "agent"].map(as("agent")),
  ...["invoke_workflow", "create_agent", "agent_step", "rerank", "reranker", "chain", "guardrail"].map(
    as("other"),
  ),
]);

const KIND_NAMES = [
  ...NAMES.operation,
  "openinference.span.kind",
  "traceloop.span.kind",
  "llm.request.type",
  "langfuse.observation.type",
];

const FINISH_REASONS: [RegExp, FinishReason][] = [
  [/tool|function/i, "tool_calls"],
  [/length|max_tokens/i, "length"],
  [/filter|safety|refusal/i, "content_filter"],
  [/error/i, "error"],
  [/stop|end|complete/i, "stop"],
];

function as(role: Role): (kind: string) => [string, Role] {
  return (kind) => [kind, role];
}

/** Never throws. */
export function readSpan(original: Span): SpanRecord {
  const span = withEventDetails(original);
  const { attributes } = span;
  const role = roleOf(span);
  const record: SpanRecord = {
    traceId: span.traceId,
    spanId: span.spanId,
    parentSpanId: span.parentSpanId,
    role,
    name: nameOf(span, role),
    scope: span.source.scope,
    start: span.start,
    end: span.end,
    service: textAt(span.source.resource, ["service.name"]),
    conversation: readSession(span),
    labels: readLabels(span),
    error: errorOf(span),
    incomplete: span.dropped || valueAt(attributes, NAMES.incomplete) === true || undefined,
    run: runFacts(attributes),
    report: span.report,
  };
  const text = textAt(attributes, NAMES.userPrompt);
  if (text !== undefined) {
    record.hasUserPrompt = true;
    record.request = {
      model: null,
      messages: [{ role: "user", parts: textParts(text) }],
      tools: [],
      settings: {},
    };
  }
  if (role === "model") {
    record.call = modelFacts(span);
    record.request = readRequest(span);
    record.reply = record.call.isEmbedding ? [] : readReplyParts(span);
    if (span.report && record.reply.length > 0) record.report = { ...span.report, isAnswer: true };
    if (hasCutMessages(span, record.request)) record.incomplete = true;
  } else if (role === "tool" || role === "effect") {
    readToolRun(span, record);
  }
  readOwnFields(span, record);
  return record;
}

export function outlineOf({
  request,
  reply,
  args,
  result,
  iteratorResult,
  stepEvents,
  annotations,
  ...outline
}: SpanRecord): SpanOutline {
  return outline;
}

function withEventDetails(span: Span): Span {
  const details = span.events.filter(({ name }) => DETAIL_EVENT.test(name));
  if (details.length === 0) return span;
  return { ...span, attributes: new Map([...details, span].flatMap(({ attributes }) => [...attributes])) };
}

function roleOf({ attributes, name, kind, report }: Span): Role {
  if (report?.kind === "prompt") return "other";
  const own = textAt(attributes, NAMES.stepKind);
  if (own === "model" || own === "tool" || own === "http") return own;
  if (own !== undefined) return "effect";
  // ADK adds one span that repeats the results of parallel tools.
  if (name.startsWith("execute_tool (merged")) return "other";

  // The AI SDK's outer spans repeat their calls' usage, and converters often label them as calls.
  const operation = textAt(attributes, ["ai.operationId"]) ?? name;
  if (operation === "ai.toolCall") return "tool";
  if (/^ai\.\w+\.do[A-Z]/.test(operation)) return "model";
  if (/^ai\.(?:generate|stream|embed)\w*$/.test(operation)) return "agent";

  for (const kindName of KIND_NAMES) {
    const role = ROLES.get(stringOf(attributes.get(kindName)).toLowerCase());
    if (role === undefined) continue;
    // An agent that runs at the provider counts as one model call.
    const isRemote = role === "agent" && kind === SPAN_KIND.client && readUsage(attributes) !== null;
    return isRemote ? "model" : role;
  }
  if (attributes.has("gen_ai.tool.name") || attributes.has("tool.name")) return "tool";
  if (name === "call_llm") return "model";
  if (/^(?:invoke_agent|agent[ _]run)\b/.test(name)) return "agent";
  const namesModel = valueAt(attributes, NAMES.requestModel) ?? valueAt(attributes, NAMES.responseModel);
  if (namesModel === undefined) return "other";
  return readUsage(attributes) || attributes.has("gen_ai.system") ? "model" : "other";
}

function nameOf({ attributes, name }: Span, role: Role): string {
  if (role === "agent") return textAt(attributes, NAMES.agentName) ?? name;
  if (role !== "tool") return name;
  return textAt(attributes, NAMES.toolName) ?? name.replace(/^execute_tool |\.tool$/, "");
}

function errorOf({ attributes, events, failure }: Span): SpanOutline["error"] {
  const type = textAt(attributes, NAMES.errorType);
  const failed =
    failure !== undefined || type !== undefined || attributes.get("gen_ai.tool.status") === "error";
  if (!failed) return undefined;
  const exception = events.findLast(({ name }) => name === "exception")?.attributes ?? new Map();
  return {
    name: textAt(exception, ["exception.type"]) ?? type ?? "Error",
    message: textAt(exception, ["exception.message"]) ?? failure ?? "",
  };
}

function runFacts(attributes: Attributes): SpanOutline["run"] {
  const name = textAt(attributes, NAMES.runName);
  const tags = listOf(structured(valueAt(attributes, NAMES.tags))).filter((tag) => typeof tag === "string");
  const status = textAt(attributes, NAMES.runStatus);
  return name || status || tags.length > 0 ? { name, tags, status } : undefined;
}

function modelFacts(span: Span): ModelFacts {
  const { attributes, name } = span;
  const stated = structured(valueAt(attributes, NAMES.finishReasons));
  const reason = stringOf(
    [stated ?? eventsOf(span).find((event) => event.finish_reason)?.finish_reason].flat()[0],
  );
  const kinds = KIND_NAMES.map((kindName) => stringOf(attributes.get(kindName)));
  const isEmbedding = name.endsWith(".doEmbed") || kinds.some((kind) => /^embedding/i.test(kind));
  return {
    isEmbedding,
    provider: textAt(attributes, NAMES.provider),
    protocol: textAt(attributes, NAMES.protocol),
    httpStatus: numberAt(attributes, NAMES.httpStatus),
    responseId: textAt(attributes, NAMES.responseId),
    responseModel: textAt(attributes, NAMES.responseModel),
    finishReason: FINISH_REASONS.find(([pattern]) => pattern.test(reason))?.[1],
    usage: withSpanBilling(readUsage(attributes, isEmbedding), attributes),
    uncounted: textAt(attributes, NAMES.uncounted),
    costUsd: readCost(attributes),
  };
}

function readToolRun(span: Span, record: SpanRecord): void {
  const { attributes } = span;
  const alwaysJson = [
    NAMES.step[0],
    "ai.toolCall.name",
    "traceloop.entity.output",
    "langfuse.observation.output",
  ];
  const read = alwaysJson.some((name) => attributes.has(name)) ? parsed : structured;
  const isOwn = attributes.has(NAMES.step[0]);
  const events = eventsOf(span);
  const args =
    valueAt(attributes, NAMES.toolArguments) ?? events.find(({ role }) => role === "tool")?.content;
  const result =
    valueAt(attributes, NAMES.toolResult) ??
    unflattened(attributes, "retrieval.documents.") ??
    events.find(({ message }) => message)?.message;
  record.callId = textAt(attributes, NAMES.toolCallId);
  if (args !== undefined) record.args = jsonOf(read(args));
  if (result !== undefined) record.result = isOwn ? jsonOf(read(result)) : resultOf(read(result));
}

function readOwnFields({ attributes, events }: Span, record: SpanRecord): void {
  const annotated = events.filter((event) => event.attributes.has(NAMES.annotation[0]));
  if (annotated.length > 0) {
    record.annotations = annotated.map(({ time, attributes }) => ({
      at: time,
      afterStep: numberAt(attributes, NAMES.afterStep) ?? 0,
      annotation: jsonOf(structured(valueAt(attributes, NAMES.annotation))),
    }));
  }
  const n = numberAt(attributes, NAMES.step);
  if (n === undefined) return;
  const continues = numberAt(attributes, NAMES.continues);
  record.step = {
    n,
    kind: textAt(attributes, NAMES.stepKind),
    outcome: textAt(attributes, NAMES.stepOutcome),
    isReused: valueAt(attributes, NAMES.stepReused) === true || undefined,
    continues,
  };
  const iteratorResult = valueAt(attributes, NAMES.iteratorResult);
  if (iteratorResult !== undefined) record.iteratorResult = parsed(iteratorResult);
  const stepEvents = valueAt(attributes, NAMES.stepEvents);
  if (stepEvents !== undefined) record.stepEvents = readCarriedEvents(parsed(stepEvents));
  if (record.role !== "http") return;
  record.http = {
    method: textAt(attributes, NAMES.httpMethod) ?? "GET",
    url: textAt(attributes, NAMES.httpUrl) ?? "",
    status: numberAt(attributes, NAMES.httpStatus),
  };
}
