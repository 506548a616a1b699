import type { Json, JsonObject } from "../base/json.ts";
import { countOf, fieldsOf, jsonOf, listOf, stringOf } from "../providers/fields.ts";
import type { Fields } from "../providers/types.ts";
import { toolCallsOf } from "../tape/messages.ts";
import type { Importer } from "./format.ts";
import type { Input } from "./input/input.ts";
import type { JsonSpan } from "./input/json-span.ts";
import { parsed, structured } from "./otlp/attributes.ts";
import { type SpanReader, tracesOf } from "./otlp/importer.ts";
import { readReplyParts } from "./otlp/model-content.ts";
import { SCORE_EVENT } from "./otlp/names.ts";
import { withAttributes } from "./otlp/senders/sender.ts";
import { type Attributes, SPAN_KIND, type Span, type SpanEvent } from "./otlp/span.ts";
import { countsIn, timeIn } from "./values.ts";

/**
 * Langfuse's own JSON: a downloaded trace (`{ trace, observations }`), a trace from its API, or a list of
 * observations. Each observation becomes the span that Langfuse's SDK would have sent for it.
 */
export const langfuseImporter: Importer = {
  name: "langfuse",
  detect({ firstItem }) {
    const entry = firstItem?.get("data")?.firstItem() ?? firstItem;
    const observations = entry?.get("observations");
    if (observations?.isArray && entry?.has("trace")) return true;
    return isObservation(observations?.firstItem() ?? entry);
  },
  read: (input) => tracesOf(spansOf(input)),
};

function isObservation(json: JsonSpan | undefined): boolean {
  return Boolean(json?.has("type", "traceId", "startTime") || json?.has("type", "trace_id", "start_time"));
}

function* spansOf(input: Input): Generator<[Span, SpanReader]> {
  // Older integrations log a tool run as a plain span, known only by the name that a model asked for.
  const calledTools = new Set<string>();
  for (const [observation, trace] of observationsOf(input)) {
    const span = spanOf(observation, trace, calledTools);
    if (span.attributes.get("langfuse.observation.type") !== "GENERATION") continue;
    for (const { name } of toolCallsOf(readReplyParts(span))) calledTools.add(`${span.traceId} ${name}`);
  }
  for (const [observation, trace] of observationsOf(input)) {
    const read = () => spanOf(observation, trace, calledTools);
    yield [read(), read];
  }
}

function* observationsOf(input: Input): Generator<[observation: JsonSpan, trace: Fields]> {
  for (const item of input.items()) {
    for (const entry of item.get("data")?.isArray ? item.list("data") : [item]) {
      if (!entry.has("observations")) {
        yield [entry, {}];
        continue;
      }
      const holder = entry.get("trace") ?? entry;
      const trace = Object.fromEntries(
        ["id", "name", "tags", "sessionId", "userId", "metadata", "scores"].map((key) => [
          key,
          holder.value(key),
        ]),
      );
      for (const observation of entry.list("observations")) yield [observation, trace];
    }
  }
}

function spanOf(json: JsonSpan, trace: Fields, calledTools: Set<string>): Span {
  const observation = inCamelCase(json.object("an observation"));
  const traceId = stringOf(observation.traceId ?? trace.id);
  const spanId = stringOf(observation.id ?? observation.spanId);
  if (traceId === "" || spanId === "") throw json.error('an observation needs an "id" and a "traceId"');

  const name = stringOf(observation.name);
  const metadata = metadataOf(observation);
  const isToolRun = observation.type === "SPAN" && calledTools.has(`${traceId} ${name}`);
  const stated: Fields = {
    // The attributes of the span that it was made from, where it came by OpenTelemetry.
    ...nested(metadata, "attributes"),
    ...(metadata.tools !== undefined && { "ai.prompt.tools": metadata.tools }),
    ...(metadata.ls_provider !== undefined && { "llm.provider": metadata.ls_provider }),
    "langfuse.observation.type": isToolRun ? "TOOL" : observation.type,
    "langfuse.observation.input": unquoted(observation.input),
    "langfuse.observation.output": unquoted(observation.output),
    "langfuse.observation.model.name": observation.model ?? observation.providedModelName,
    "langfuse.observation.model.parameters": observation.modelParameters,
    "langfuse.observation.usage_details": usageIn(observation),
    "langfuse.observation.cost_details": {
      total:
        fieldsOf(structured(observation.costDetails)).total ??
        observation.calculatedTotalCost ??
        observation.totalCost,
    },
    "langfuse.trace.name": trace.name ?? observation.traceName,
    "langfuse.trace.tags": trace.tags ?? observation.tags,
    "langfuse.session.id": trace.sessionId ?? observation.sessionId,
    "langfuse.user.id": trace.userId ?? observation.userId,
    "langfuse.trace.metadata": ownMetadata(trace.metadata),
  };
  return {
    traceId,
    spanId,
    parentSpanId: stringOf(observation.parentObservationId ?? observation.parentSpanId),
    name,
    kind: SPAN_KIND.unspecified,
    start: timeIn(json, observation.startTime) ?? 0,
    // Clients often never end an observation that they logged in one go.
    end: timeIn(json, observation.endTime ?? observation.startTime) ?? 0,
    attributes: attributesOf(stated),
    events: [...listOf(trace.scores), ...listOf(observation.scores)].map(scoreEvent),
    failure: observation.level === "ERROR" ? stringOf(observation.statusMessage) : undefined,
    dropped: false,
    source: {
      resource: attributesOf(nested(metadata, "resourceAttributes")),
      scope: stringOf(nested(metadata, "scope").name),
    },
  };
}

/** A trace's metadata, without the copy of its OpenTelemetry span. */
function ownMetadata(metadata: unknown): Fields | undefined {
  const fields = Object.entries(fieldsOf(structured(metadata)));
  const own = fields.filter(([key]) => !/^(?:attributes|resourceAttributes|scope)(?:\.|$)/.test(key));
  return own.length > 0 ? Object.fromEntries(own) : undefined;
}

function scoreEvent(score: unknown): SpanEvent {
  const { name, value, comment } = fieldsOf(score);
  const event = { name: SCORE_EVENT, time: 0, attributes: new Map() };
  return withAttributes(event, { scoreName: name, scoreValue: value, scoreComment: comment });
}

/** The events table keeps metadata as two lists. */
function metadataOf({ metadata, metadataNames, metadataValues }: JsonObject): Fields {
  const listed = listOf(metadataNames).map((name, index) => [stringOf(name), listOf(metadataValues)[index]]);
  return { ...Object.fromEntries(listed), ...fieldsOf(structured(metadata)) };
}

/** An object in the metadata. The events export flattens it, into keys such as `attributes.gen_ai.system`. */
function nested(metadata: Fields, name: string): Fields {
  const flattened = Object.entries(metadata).filter(([key]) => key.startsWith(`${name}.`));
  const own = flattened.map(([key, value]) => [key.slice(name.length + 1), value]);
  return { ...Object.fromEntries(own), ...fieldsOf(structured(metadata[name])) };
}

/** Each version has its own fields for the counts, and fills those that it lacks with zeros or leaves them empty. */
function usageIn(observation: JsonObject): Fields | undefined {
  const { usageDetails, usage, inputUsage, outputUsage, promptTokens, completionTokens } = observation;
  const flat = { input: inputUsage ?? promptTokens, output: outputUsage ?? completionTokens };
  return [usageDetails, usage, flat]
    .map((counts) => countsIn(structured(counts)))
    .find((counts) => Object.values(counts).some((count) => countOf(count) > 0));
}

/** Exports to blob storage name their columns in snake case. */
function inCamelCase(row: JsonObject): JsonObject {
  const camel = (key: string) => key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(row).map(([key, value]) => [camel(key), value]));
}

/** Some exports write JSON text as a JSON string once more. */
function unquoted(value: Json | undefined): Json | undefined {
  return typeof value === "string" && value.startsWith('"') ? parsed(value) : value;
}

function attributesOf(fields: Fields): Attributes {
  return new Map(
    Object.entries(fields).flatMap(([key, value]) => (value == null ? [] : [[key, jsonOf(value)]])),
  );
}
