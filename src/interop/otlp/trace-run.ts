import { canonicalJson, type Json, type JsonObject } from "../../base/json.ts";
import type { StepEnd } from "../../tape/events.ts";
import { type TokenCounts, type ToolCall, toolCallsOf, type Usage } from "../../tape/messages.ts";
import { type CarriedAnnotation, isInsideLatestStep, restoreAnnotation } from "../annotations.ts";
import type { Ending, ImportedRun, RunBuilder } from "../run-builder.ts";
import { joinReports } from "./join-reports.ts";
import { traceLabels } from "./labels.ts";
import { byTime, type PlannedStep, planSteps } from "./plan.ts";
import type { ModelFacts, SpanContent, SpanOutline } from "./read-span.ts";

const OUTCOMES: readonly StepEnd["outcome"][] = ["ok", "error", "aborted", "cancelled", "unknown"];
/** How many of a tool's unanswered calls are remembered, to give ids to the spans that have none. */
const CALLS_KEPT = 64;

/**
 * The run of one trace. It is the same whatever order the spans came in, and however often each did. `contentOf` is
 * asked for each span's content as its step is written, so that a trace need not fit in memory.
 */
export function traceRun<Outline extends SpanOutline>(
  outlines: readonly Outline[],
  contentOf: (span: Outline) => SpanContent,
): ImportedRun {
  const spans = distinct(outlines).sort(byTime);
  const ids = new Set(spans.map(({ spanId }) => spanId));
  const tops = spans.filter(({ parentSpanId, report }) => !report && !ids.has(parentSpanId));
  const root =
    tops.find(({ parentSpanId }) => parentSpanId === "") ?? (tops.length === 1 ? tops[0] : undefined);
  const stated = (root?.run ? root : spans.find(({ run }) => run))?.run;
  const agent = spans.find(({ role }) => role === "agent");

  const meta: JsonObject = { traceId: spans[0]?.traceId ?? "", spans: spans.length };
  for (const key of ["service", "conversation"] as const) {
    const value = (root?.[key] ? root : spans.find((span) => span[key]))?.[key];
    if (value !== undefined) meta[key] = value;
  }
  return {
    identity: spans[0]?.traceId,
    // An exported run that had no name gets none.
    name: stated?.name ?? (stated?.status ? null : (agent ?? root ?? spans[0])?.name || null),
    tags: stated?.tags,
    startedAt: spans.find(({ start }) => start > 0)?.start,
    meta,
    build(run) {
      const labels = traceLabels(root ? [root, ...spans.filter((span) => span !== root)] : spans);
      if (labels) run.annotate(labels);
      new TraceWriter(run, contentOf).write(spans);
      if (root?.error || stated?.status === "failed") run.status = "failed";
      if (stated?.status === "interrupted") run.status = "interrupted";
    },
  };
}

/** Removes the duplicates that retries send. Of differing copies, the one that ended later or is longer is kept. */
export function distinct<Outline extends SpanOutline>(spans: readonly Outline[]): Outline[] {
  const byId = new Map<string, Outline>();
  for (const span of spans) {
    const known = byId.get(span.spanId);
    if (known === undefined || isBetterCopy(span, known)) byId.set(span.spanId, span);
  }
  return [...byId.values()];
}

function isBetterCopy(span: SpanOutline, known: SpanOutline): boolean {
  if (span.end !== known.end) return span.end > known.end;
  const [text, knownText] = [canonicalJson(span), canonicalJson(known)];
  return text.length === knownText.length ? text > knownText : text.length > knownText.length;
}

interface OpenStep {
  n: number;
  end: number;
  parent: OpenStep | undefined;
  /** Steps inside it that have not ended, started or not. */
  pending: number;
  finish(): void;
}

class TraceWriter<Outline extends SpanOutline> {
  readonly #run: RunBuilder;
  readonly #contentOf: (span: Outline) => SpanContent;
  /** Latest end first, so that the next to end is the last. */
  readonly #open: OpenStep[] = [];
  readonly #unanswered = new Map<string, ToolCall[]>();
  /** From the number that an exported step had, to the one it has now. */
  readonly #renumbered = new Map<unknown, number>();

  constructor(run: RunBuilder, contentOf: (span: Outline) => SpanContent) {
    this.#run = run;
    this.#contentOf = contentOf;
  }

  write(spans: Outline[]): void {
    const joined = joinReports(spans);
    const steps = planSteps(joined.spans);
    const prompts = spans.filter(({ hasUserPrompt }) => hasUserPrompt).reverse();
    const children = new Map<PlannedStep<Outline> | undefined, number>();
    for (const { parent } of steps) children.set(parent, (children.get(parent) ?? 0) + 1);

    const annotations = spans.flatMap((span) =>
      span.run?.status ? (this.#contentOf(span).annotations ?? []) : [],
    );
    annotations.reverse();
    const started = new Map<PlannedStep<Outline> | undefined, OpenStep>();
    for (const step of steps) {
      const [{ start, end }] = step.spans;
      this.#endUntil(start);
      const n = step.spans[0].step?.n ?? 0;
      while ((annotations.at(-1)?.afterStep ?? n) < n) this.#annotate(annotations.splice(-1));
      const parent = started.get(step.parent);
      const reports = step.spans.flatMap((span) => joined.reports.get(span) ?? []);
      let prompt: Outline | undefined;
      while (step.spans[0].call && (prompts.at(-1)?.start ?? Number.POSITIVE_INFINITY) <= start)
        prompt = prompts.pop();
      const open = {
        ...this.#start(step, reports, prompt, parent?.n),
        end,
        parent,
        pending: children.get(step) ?? 0,
      };
      for (
        let next = annotations.at(-1);
        next?.afterStep === n && isInsideLatestStep(next);
        next = annotations.at(-1)
      ) {
        this.#annotate(annotations.splice(-1));
      }
      if (open.pending > 0) started.set(step, open);
      else this.#queue(open);
    }
    this.#endUntil(Number.POSITIVE_INFINITY);
    this.#annotate(annotations.reverse());

    for (const { end, incomplete } of spans) {
      this.#run.noteTime(end || undefined);
      if (incomplete) this.#run.markIncomplete();
    }
    if (!spans.some(({ role, run }) => role === "model" || run?.status)) this.#run.lack("model calls");
  }

  #queue(step: OpenStep): void {
    this.#open.splice(this.#open.findLastIndex(({ end }) => end > step.end) + 1, 0, step);
  }

  /** Ends the steps that end by `time`. A step always ends after its children, even if its timestamp is earlier. */
  #endUntil(time: number): void {
    for (let step = this.#open.at(-1); step && step.end <= time; step = this.#open.at(-1)) {
      this.#open.pop();
      step.finish();
      if (step.parent && --step.parent.pending === 0) this.#queue(step.parent);
    }
  }

  /** The content of a report comes before a span's, which is often cut short or left out. */
  #start(
    step: PlannedStep<Outline>,
    reports: Outline[],
    prompt: Outline | undefined,
    parent: number | undefined,
  ): Pick<OpenStep, "n" | "finish"> {
    const [span] = step.spans;
    const spans: [Outline, ...Outline[]] = [...step.spans, ...reports];
    const pieces = spans.filter(({ report }) => report?.kind === "messages");
    const whole = [...reports, ...step.spans].filter(({ report }) => report?.kind !== "messages");
    const contents = [
      ...whole.map(this.#contentOf),
      ...joinedPieces(pieces.map(this.#contentOf)),
      ...(prompt ? [this.#contentOf(prompt)] : []),
    ];
    const place = { parent, at: span.start || undefined };
    const { n, end } = span.call
      ? this.#startModel(spans, contents, place)
      : this.#startOther(spans, contents, place);
    if (span.step) this.#renumbered.set(span.step.n, n);

    const outcome = OUTCOMES.find((each) => each === span.step?.outcome);
    const error = span.error ?? reports.find((report) => report.error)?.error;
    const ending = { at: span.end || undefined, error, outcome };
    const isOpen = span.step?.outcome === "open" || (span.end === 0 && span.start > 0);
    return { n, finish: () => isOpen || end(ending) };
  }

  #startModel(spans: [Outline, ...Outline[]], contents: SpanContent[], place: Place): Started {
    const fact = <Key extends keyof ModelFacts>(key: Key) =>
      spans.find(({ call }) => call?.[key])?.call?.[key];
    const requests = contents.flatMap(({ request }) => request ?? []);
    const request = {
      model: requests.find(({ model }) => model)?.model ?? null,
      messages: requests.find(({ messages }) => messages.length > 0)?.messages ?? [],
      tools: requests.find(({ tools }) => tools.length > 0)?.tools ?? [],
      settings: requests.find(({ settings }) => Object.keys(settings).length > 0)?.settings ?? {},
    };
    const [{ step }] = spans;
    const continues = this.#renumbered.get(step?.continues);
    if (step?.continues !== undefined && continues === undefined) this.#run.markIncomplete();
    if (!step && request.messages.every(({ parts }) => parts.length === 0)) this.#run.lack("prompts");
    const n = this.#run.startModel({
      request,
      provider: fact("provider"),
      protocol: fact("protocol"),
      httpStatus: fact("httpStatus"),
      isEmbedding: fact("isEmbedding"),
      continues,
      isReused: step?.isReused,
      ...place,
    });

    const parts = contents.find(({ reply }) => reply?.length)?.reply ?? [];
    const toolCalls = toolCallsOf(parts);
    for (const toolCall of toolCalls) {
      this.#unanswered.set(
        toolCall.name,
        [...(this.#unanswered.get(toolCall.name) ?? []), toolCall].slice(-CALLS_KEPT),
      );
    }
    const reason = fact("finishReason") ?? null;
    const reply = {
      id: fact("responseId") ?? null,
      model: fact("responseModel") ?? null,
      parts,
      finishReason: !step && reason === "stop" && toolCalls.length > 0 ? "tool_calls" : reason,
      usage: fullestUsage(spans),
    } as const;
    const uncounted = fact("uncounted");
    if (uncounted && !spans.some(({ report }) => report?.kind === "outcome")) this.#run.lack(uncounted);
    const costUsd = spans.find(({ call }) => call?.costUsd !== undefined)?.call?.costUsd;
    return { n, end: (ending) => this.#run.endModel(n, { ...ending, reply, costUsd }) };
  }

  #startOther(spans: [Outline, ...Outline[]], contents: SpanContent[], place: Place): Started {
    const [{ role, name, step, http }] = spans;
    if (http) {
      const n = this.#run.startHttp({ ...http, ...place });
      return { n, end: (ending) => this.#run.endTool(n, ending) };
    }
    const value = (key: "args" | "result" | "iteratorResult") =>
      contents.find((content) => content[key] !== undefined)?.[key];
    const isEncoded = step !== undefined;
    const args = value("args");
    const result = value("result");
    const statedId = spans.find(({ callId }) => callId)?.callId;
    const asked = step ? undefined : this.#answer(name, statedId, args);
    if (!step && role === "tool" && result === undefined) this.#run.lack("tool results");
    const n = this.#run.startTool({
      kind: role === "effect" ? (step?.kind ?? "effect") : "tool",
      events: contents[0]?.stepEvents,
      name,
      args: args ?? asked?.args ?? null,
      isEncoded,
      isReused: step?.isReused,
      callId: statedId ?? asked?.id,
      ...place,
    });
    const iteratorResult = value("iteratorResult");
    const isIterator = iteratorResult !== undefined && Array.isArray(result);
    const output = isIterator ? { result: iteratorResult, yielded: result } : { result };
    return { n, end: (ending) => this.#run.endTool(n, { ...ending, ...output, isEncoded }) };
  }

  /** The call that a tool span answers: the one with its id, or its arguments, or else the oldest. */
  #answer(name: string, id: string | undefined, args: Json | undefined): ToolCall | undefined {
    const calls = this.#unanswered.get(name) ?? [];
    const text = id === undefined && calls.length > 1 ? canonicalJson(args) : undefined;
    const index = calls.findIndex((call) => call.id === id || (text && canonicalJson(call.args) === text));
    return calls.splice(Math.max(index, 0), 1)[0];
  }

  #annotate(annotations: CarriedAnnotation[]): void {
    for (const carried of annotations) restoreAnnotation(this.#run, carried, this.#renumbered);
  }
}

type Place = { parent: number | undefined; at: number | undefined };
type Started = { n: number; end(ending: Ending): void };

/** The content of reports that each hold some of a call's messages. */
function joinedPieces(pieces: SpanContent[]): SpanContent[] {
  const request = pieces[0]?.request;
  if (!request) return [];
  const messages = pieces.flatMap((piece) => piece.request?.messages ?? []);
  return [{ request: { ...request, messages }, reply: pieces.find(({ reply }) => reply?.length)?.reply }];
}

/**
 * The usage of the innermost span, with any cache and reasoning counts that only an outer span of the call has. The
 * record of a call's outcome comes first, since it counts kinds of token that the span may leave out.
 */
function fullestUsage(spans: SpanOutline[]): Usage | null {
  const outcomes = spans.filter(({ report }) => report?.kind === "outcome");
  const counts = [...outcomes, ...spans].flatMap(({ call }) => call?.usage ?? []);
  const first = counts.find(({ inputTokens, outputTokens }) => inputTokens + outputTokens > 0) ?? counts[0];
  if (first === undefined) return null;
  const agreeing = counts.filter(
    (each) => each.inputTokens === first.inputTokens && each.outputTokens === first.outputTokens,
  );
  const part = (name: keyof TokenCounts) => agreeing.find((each) => each[name] > 0)?.[name] ?? 0;
  const billing = agreeing.find((each) => each.billing)?.billing;
  return {
    ...first,
    ...(billing && { billing }),
    cacheReadTokens: part("cacheReadTokens"),
    cacheWriteTokens: part("cacheWriteTokens"),
    reasoningTokens: part("reasoningTokens"),
  };
}
