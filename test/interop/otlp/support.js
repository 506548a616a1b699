import { detectFormat } from "../../../src/interop/import.ts";
import { openInput } from "../../../src/interop/input/open-input.ts";
import { buildRun } from "../../../src/interop/run-builder.ts";
import { applyDelta } from "../../../src/tape/delta.ts";

export const TRACE_ID = "5b8efff798038103d269b633813fc60c";
const EPOCH_MS = Date.UTC(2026, 0, 15);

export const spanId = (n) => n.toString(16).padStart(16, "0");

export function keyValues(attributes) {
  return Object.entries(attributes).map(([key, value]) => {
    if (typeof value === "number") return { key, value: { intValue: String(value) } };
    return { key, value: { stringValue: typeof value === "string" ? value : JSON.stringify(value) } };
  });
}

/** A span in OTLP JSON. `id` and `parent` are small numbers, and `at` is `[start, end]` in milliseconds. */
export function span({ id, parent, name = "span", at = [id * 10, id * 10 + 5], attributes = {}, ...rest }) {
  const [start, end] = at.map((ms) => `${EPOCH_MS + ms}000000`);
  return {
    traceId: TRACE_ID,
    spanId: spanId(id),
    parentSpanId: parent && spanId(parent),
    name,
    startTimeUnixNano: start,
    endTimeUnixNano: end,
    attributes: keyValues(attributes),
    ...rest,
  };
}

/** A request in which each span is under the scope that its `scope` field names. */
export function request(spans) {
  const scopeSpans = spans.map(({ scope = "test", ...rest }) => ({ scope: { name: scope }, spans: [rest] }));
  return { resourceSpans: [{ resource: { attributes: keyValues({ "service.name": "shop" }) }, scopeSpans }] };
}

export function chat(inputTokens, more = {}) {
  const usage = inputTokens && { "gen_ai.usage.input_tokens": inputTokens, "gen_ai.usage.output_tokens": 1 };
  return { "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", ...usage, ...more };
}

export function toolRun(name, more = {}) {
  return { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, ...more };
}

export function agent(name, more = {}) {
  return { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, ...more };
}

/** A run's header and events, with each step's start, end and rebuilt request joined in `steps`. */
export async function built(format, imported) {
  const events = [];
  const header = await buildRun(format, imported, (event) => events.push(event));
  const steps = [];
  const texts = new Map();
  for (const event of events) {
    if (event.type === "step.end") Object.assign(steps[event.n - 1], event);
    if (event.type !== "step.start") continue;
    const { n, body } = event;
    if (body) texts.set(n, body.text ?? applyDelta(texts.get(body.base), body.delta));
    steps.push({ ...event, request: body && JSON.parse(texts.get(n)) });
  }
  return { header, events, steps, status: events.at(-1).status };
}

/** The runs in a file's bytes, or in a value saved as JSON. */
export async function runsIn(content) {
  const data = content instanceof Uint8Array ? content : Buffer.from(JSON.stringify(content));
  const input = await openInput({ name: "trace", data });
  const format = detectFormat(input);
  const runs = [];
  for (const imported of format.read(input)) runs.push(await built(format.name, imported.run));
  return runs;
}

export async function runOf(...spans) {
  return (await runsIn(request(spans.map(span))))[0];
}

/** One line a step: its name or input tokens, and the step it is inside. */
export function outline({ steps }) {
  return steps.map(
    ({ name, reply, parent }) => `${name ?? reply.usage?.inputTokens}${parent ? ` in ${parent}` : ""}`,
  );
}
