import type { Json, JsonObject } from "../../base/json.ts";
import { fieldsOf, jsonOf } from "../../providers/fields.ts";
import type { Labels } from "../../tape/events.ts";
import { structured, textAt, valueAt } from "./attributes.ts";
import { NAMES, SCORE_EVENT } from "./names.ts";
import type { Attributes, Span } from "./span.ts";

/** What spans say about whose run theirs is, and how it was judged. */

export type SpanLabels = Pick<Labels, "user" | "metadata" | "scores">;

/** Each attribute that starts with one of these is a field of the metadata. */
const METADATA_FIELD =
  /^(?:ai\.telemetry\.metadata|langfuse\.trace\.metadata|langsmith\.metadata|traceloop\.association\.properties)\.(.+)/;
/** LangChain's own notes on one step of a graph. */
const STEP_FIELD = /^(?:langgraph_|ls_|checkpoint_ns$)/;

export function readSession(span: Span): string | undefined {
  return idIn(span, NAMES.conversation, ["sessionId", "session_id", "thread_id", "conversation_id"]);
}

export function readLabels(span: Span): SpanLabels | undefined {
  const user = idIn(span, NAMES.user, ["userId", "user_id"]);
  const metadata = metadataIn(span.attributes);
  const scores = span.events
    .filter(({ name }) => name === SCORE_EVENT)
    .flatMap(({ attributes }) => scoreIn(attributes));
  const labels = {
    ...(user !== undefined && { user }),
    ...(Object.keys(metadata).length > 0 && { metadata }),
    ...(scores.length > 0 && { scores }),
  };
  return Object.keys(labels).length > 0 ? labels : undefined;
}

/** The labels of a trace. Of its spans, the first that has a user or metadata gives it. */
export function traceLabels(spans: readonly { labels?: SpanLabels | undefined }[]): Labels | undefined {
  const all = spans.flatMap(({ labels }) => labels ?? []);
  if (all.length === 0) return undefined;
  // Each span of a Langfuse trace repeats its scores.
  const scores = [
    ...new Map(all.flatMap(({ scores = [] }) => scores).map((one) => [fieldsOf(one).name, one])).values(),
  ];
  return {
    type: "labels",
    user: all.find(({ user }) => user)?.user,
    metadata: all.find(({ metadata }) => metadata)?.metadata,
    scores: scores.length > 0 ? scores : undefined,
  };
}

/** `fields` are its usual names in the metadata. */
function idIn({ attributes, source }: Span, names: readonly string[], fields: string[]): string | undefined {
  const metadata = metadataIn(attributes);
  const stated = [
    valueAt(attributes, names),
    valueAt(source.resource, names),
    ...fields.map((name) => metadata[name]),
  ];
  const id = stated.find((value) => typeof value === "number" || (typeof value === "string" && value !== ""));
  return id === undefined ? undefined : String(id);
}

function metadataIn(attributes: Attributes): JsonObject {
  const fields = Object.entries(fieldsOf(structured(valueAt(attributes, NAMES.metadata))));
  for (const [key, value] of attributes) {
    const name = METADATA_FIELD.exec(key)?.[1];
    if (name !== undefined) fields.push([name, value]);
  }
  return jsonOf(Object.fromEntries(fields.filter(([name]) => !STEP_FIELD.test(name)))) as JsonObject;
}

function scoreIn(attributes: Attributes): Json[] {
  const [name, value] = [textAt(attributes, NAMES.scoreName), valueAt(attributes, NAMES.scoreValue)];
  if (name === undefined || typeof value !== "number" || !Number.isFinite(value)) return [];
  return [{ name, value, comment: textAt(attributes, NAMES.scoreComment) ?? null }];
}
