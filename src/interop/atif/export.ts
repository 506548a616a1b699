import { TRAILING_MESSAGES } from "../../analysis/annotations.ts";
import { summarize } from "../../analysis/outline.ts";
import { LACKS_TIMES } from "../../analysis/started-at.ts";
import { isCountedElsewhere } from "../../analysis/totals.ts";
import type { ModelStep, StepView, Totals } from "../../analysis/types.ts";
import { partText, sameJson } from "../../analysis/values.ts";
import { isRecord } from "../../base/json.ts";
import { fieldsOf } from "../../providers/fields.ts";
import { billingToSave, knownCounts } from "../../providers/usage.ts";
import { type Part, reasoningOf, type ToolCall, toolCallsOf } from "../../tape/messages.ts";
import { annotationsOf, carriedLabels } from "../annotations.ts";
import type { Exporter, ExportSource } from "../format.ts";
import { carriedEventsOf } from "../step-events.ts";
import { isoTime, timeAt } from "../transcript.ts";
import { Draft, type DraftCall, type DraftStep } from "./draft.ts";
import type { StepExtra } from "./extension.ts";

const IMAGE_TYPES = new Set<unknown>(["image/jpeg", "image/png", "image/gif", "image/webp"]);

/** One ATIF v1.8 document, a step on each line. Steps made inside a tool become an embedded sub-agent. */
export const atifExporter: Exporter = {
  name: "atif",
  extension: ".atif.json",
  *write(source) {
    const summary = summarize(source.tape, source.options);
    const { name, tags, status, createdAt, origin, totals } = summary;
    const created_at = origin?.lacks.includes(LACKS_TIMES) ? undefined : createdAt;
    // The messages that no model saw are steps of the trajectory.
    const annotations = [
      ...carriedLabels(summary),
      ...annotationsOf(source.tape, source.options?.sidecar),
    ].filter(({ annotation }) => fieldsOf(annotation).name !== TRAILING_MESSAGES);
    const root = {
      final_metrics: finalMetrics(totals),
      extra: { retake: { name, tags, status, created_at, ...(annotations.length > 0 && { annotations }) } },
    };
    const draft = new Draft(source);
    try {
      yield* new Writer(source, draft).trajectory(null, name ?? "agent", root);
      yield "\n";
    } finally {
      draft.close();
    }
  },
};

class Writer {
  readonly #source: ExportSource;
  readonly #draft: Draft;

  constructor(source: ExportSource, draft: Draft) {
    this.#source = source;
    this.#draft = draft;
  }

  *trajectory(host: number | null, name: string, fields: object = {}): Generator<string> {
    const { steps = [], model, tools } = this.#draft.agents.get(host) ?? {};
    const definitions =
      tools && this.#draft.read(tools).map((tool) => ({ type: "function", function: tool }));
    const head = {
      schema_version: "ATIF-v1.8",
      session_id: this.#source.tape.header.id,
      trajectory_id: this.#trajectoryId(host),
      agent: { name, version: "unknown", model_name: model ?? undefined, tool_definitions: definitions },
      ...fields,
    };
    yield `${JSON.stringify(head).slice(0, -1)},"steps":[`;
    // ATIF requires at least one step.
    if (steps.length === 0) yield JSON.stringify({ step_id: 1, source: "system", message: "" });
    for (const [index, step] of steps.entries()) {
      yield `${index > 0 ? "," : ""}\n${JSON.stringify({ step_id: index + 1, ...this.#step(step) })}`;
    }
    yield "\n]";

    const ran = steps.flatMap(({ n, view, calls }) => [
      view && { n, view },
      ...calls.map((call) => call.ran),
    ]);
    const hosts = ran.flatMap((step) => (step && this.#draft.agents.has(step.n) ? step : []));
    for (const [index, { n, view }] of hosts.entries()) {
      yield index === 0 ? ',"subagent_trajectories":[\n' : ",\n";
      yield* this.trajectory(n, callOf(this.#draft.read(view)).name);
    }
    yield hosts.length > 0 ? "\n]}" : "}";
  }

  #step(step: DraftStep): object {
    const message = step.message && this.#draft.read(step.message);
    const parts = message?.parts ?? [];
    const extra = { retake: { n: step.n } };
    if (message && message.role !== "assistant") {
      return { source: message.role === "system" ? "system" : "user", message: contentOf(parts), extra };
    }

    const asked = toolCallsOf(parts);
    const calls = step.calls.map((call, index) => this.#call(call, asked[index]));
    const results: object[] = calls.flatMap(({ result }) => result ?? []);
    const view = step.view && (this.#draft.read(step.view) as ModelStep);
    const inner = view && this.#references(view.n);
    if (inner) results.push({ subagent_trajectory_ref: inner });
    const common = {
      source: "agent",
      message: contentOf(parts),
      reasoning_content: reasoningOf(parts) || undefined,
      tool_calls: calls.length > 0 ? calls.map(({ call }) => call) : undefined,
      observation: results.length > 0 ? { results } : undefined,
    };
    if (!view)
      return { ...common, ...(message ? { is_copied_context: true } : { llm_call_count: 0 }), extra };
    const retake: StepExtra = {
      ...this.#extraOf(view),
      provider: view.provider,
      protocol: view.protocol ?? undefined,
      ...(step.request && this.#draft.read(step.request)),
      finish_reason: view.finishReason ?? undefined,
    };
    return {
      timestamp: isoTime(timeAt(this.#source, view.startMs + (view.durationMs ?? 0))),
      model_name: view.model ?? undefined,
      ...common,
      metrics: metricsOf(view),
      llm_call_count: 1,
      extra: { retake },
    };
  }

  #call({ ran, told }: DraftCall, asked: ToolCall | undefined): { call: object; result: object | undefined } {
    const view = ran && this.#draft.read(ran.view);
    const made = view && callOf(view);
    const { id, name, args } = asked ?? made ?? { id: "", name: "", args: {} };
    const own = view && "args" in view ? view : undefined;
    const value = told ? this.#draft.read(told) : (own?.yielded ?? own?.result);
    const isAsTold = !own || (!own.yielded && sameJson(own.result, value));
    const retake: StepExtra | undefined = view && {
      ...this.#extraOf(view),
      kind: view.kind === "tool" ? undefined : view.kind,
      events: carriedEventsOf(this.#source.tape, view),
      args: isRecord(args) ? undefined : args,
      ran_with: sameJson(made?.args, args) ? undefined : made?.args,
      returned: isAsTold ? undefined : { result: own.result, yielded: own.yielded },
      lacks_id: own && own.callId === undefined ? true : undefined,
      is_unasked: asked ? undefined : true,
      is_json: value === undefined || typeof value === "string" ? undefined : true,
    };
    const content = value === undefined || typeof value === "string" ? value : JSON.stringify(value);
    const result = { source_call_id: id, content, subagent_trajectory_ref: view && this.#references(view.n) };
    return {
      call: {
        tool_call_id: id,
        function_name: name,
        arguments: isRecord(args) ? args : { value: args },
        extra: retake && { retake },
      },
      result: view || told ? result : undefined,
    };
  }

  #extraOf(view: StepView): StepExtra {
    const { n, status, error, startMs, durationMs } = view;
    return {
      n,
      status: status === "ok" ? undefined : status,
      error,
      started_at: timeAt(this.#source, startMs),
      ended_at: durationMs === null ? undefined : timeAt(this.#source, startMs + durationMs),
      is_reused: isCountedElsewhere(this.#source.tape.header, view) || undefined,
      is_inferred: view.inferred,
      http_status: ("httpStatus" in view && view.httpStatus) || undefined,
    };
  }

  #references(n: number): object[] | undefined {
    return this.#draft.agents.has(n) ? [{ trajectory_id: this.#trajectoryId(n) }] : undefined;
  }

  #trajectoryId(host: number | null): string {
    const { id } = this.#source.tape.header;
    return host === null ? id : `${id}-step-${host}`;
  }
}

/** A step as a tool call, for those that no model asked for. */
function callOf(view: StepView): ToolCall {
  const id = ("callId" in view && view.callId) || `step-${view.n}`;
  if ("args" in view) return { id, name: view.name, args: view.args };
  return { id, name: view.kind, args: "method" in view ? { method: view.method, url: view.url } : {} };
}

/** Plain text, unless it holds an image of a type that ATIF takes. */
function contentOf(parts: Part[]): string | object[] {
  const shown = parts.filter(({ type }) => type === "text" || type === "media" || type === "tool_result");
  const isImage = (part: Part) => part.type === "media" && IMAGE_TYPES.has(part.mediaType);
  if (!shown.some(isImage)) return shown.map(partText).join("");
  return shown.map((part) =>
    part.type === "media" && isImage(part)
      ? { type: "image", source: { media_type: part.mediaType, path: part.url } }
      : { type: "text", text: partText(part) },
  );
}

function metricsOf(view: ModelStep): object | undefined {
  const { usage, costUsd } = view;
  if (!usage && costUsd === null) return undefined;
  const counts = knownCounts(usage);
  return {
    prompt_tokens: counts.inputTokens,
    completion_tokens: counts.outputTokens,
    cached_tokens: counts.cacheReadTokens,
    cost_usd: costUsd ?? undefined,
    extra: usage
      ? {
          cache_creation_input_tokens: usage.cacheWriteTokens,
          reasoning_tokens: usage.reasoningTokens,
          retake_billing: billingToSave(view),
        }
      : undefined,
  };
}

/** ATIF cannot mark a total as a lower bound, so `extra` says how many calls each one leaves out. */
function finalMetrics(totals: Totals): object {
  const { unpricedCalls, uncountedCalls } = totals;
  return {
    total_prompt_tokens: totals.inputTokens ?? undefined,
    total_completion_tokens: totals.outputTokens ?? undefined,
    total_cached_tokens: totals.cacheReadTokens ?? undefined,
    total_cost_usd: totals.costUsd ?? undefined,
    extra:
      unpricedCalls + uncountedCalls > 0
        ? { unpriced_calls: unpricedCalls, uncounted_calls: uncountedCalls }
        : undefined,
  };
}
