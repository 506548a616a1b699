import { createHash } from "node:crypto";
import { canonicalJson } from "../../../base/json.ts";
import { jsonOf } from "../../../providers/fields.ts";
import type { Fields } from "../../../providers/types.ts";
import { titleOf } from "../../values.ts";
import { numberAt, textAt } from "../attributes.ts";
import { NAMES } from "../names.ts";
import { type Attributes, type LogRecord, type Report, SPAN_KIND, type Span } from "../span.ts";

/** A program whose telemetry needs more than other names for attributes. It is rewritten in the GenAI conventions. */
export interface Sender {
  sent(span: Span): boolean;
  /** `undefined` for a span that says nothing about the agent's work. */
  readSpan(span: Span): Span | undefined;
  /** `undefined` for another program's record, and for one that says nothing about a call. */
  readRecord?(record: LogRecord): Span | undefined;
}

/** The conventions' names for the attributes, by their key in `NAMES`. */
export type Conventional = { [Name in keyof typeof NAMES]?: unknown };

/** Sets these attributes, except those that are given no value. */
export function withAttributes<Holder extends { attributes: Attributes }>(
  holder: Holder,
  added: Conventional,
): Holder {
  const attributes = new Map(holder.attributes);
  for (const [key, value] of Object.entries(added)) {
    if (value !== undefined && value !== null)
      attributes.set(NAMES[key as keyof typeof NAMES][0], jsonOf(value));
  }
  return { ...holder, attributes };
}

export function fieldsIn({ attributes }: { attributes: Attributes }): Fields {
  return Object.fromEntries(attributes);
}

/** A span that stands for a log record. Its id follows from its content, so a record that is sent again is known. */
export function reportOf(
  record: LogRecord,
  kind: Report["kind"],
  added: Conventional,
  failure?: string,
): Span {
  const { traceId, spanId, name, time, attributes, body, source } = record;
  const duration = kind === "outcome" ? (numberAt(attributes, ["duration_ms"]) ?? 0) : 0;
  const id = idFrom(16, spanId, name, time, [...attributes], body);
  const conversation = textAt(attributes, NAMES.conversation) ?? textAt(source.resource, NAMES.conversation);
  const span: Span = {
    traceId: traceId || sessionTraceId(conversation ?? id),
    spanId: id,
    parentSpanId: spanId,
    name: textAt(source.resource, ["service.name"]) ?? name,
    kind: SPAN_KIND.unspecified,
    start: Math.max(0, time - duration),
    end: time,
    attributes,
    events: [],
    failure,
    dropped: record.dropped,
    source,
    report: { kind, event: name },
  };
  return withAttributes(span, added);
}

/** What the user typed, unless the sender was told not to log it. */
export function promptIn(text: unknown): Conventional | undefined {
  if (typeof text !== "string" || /^(?:|[<[]REDACTED[>\]])$/.test(text)) return undefined;
  return { userPrompt: text, runName: titleOf({ role: "user", parts: [{ type: "text", text }] }) };
}

export function promptReport(record: LogRecord): Span | undefined {
  const prompt = promptIn(record.attributes.get("prompt"));
  return prompt && reportOf(record, "prompt", prompt);
}

/** The message of a record that reports a failure. Some senders write `success` as text. */
export function failureIn({ attributes }: { attributes: Attributes }): string | undefined {
  const success = attributes.get("success");
  return success === false || success === "false" ? errorIn({ attributes }) : undefined;
}

export function errorIn({ attributes }: { attributes: Attributes }): string {
  return textAt(attributes, ["error.message", "error", "error_type"]) ?? "";
}

/** The trace that holds what a session sent outside any one trace. */
export function sessionTraceId(session: string): string {
  return idFrom(32, "session", session);
}

export function idFrom(digits: number, ...values: unknown[]): string {
  return createHash("sha256").update(canonicalJson(values)).digest("hex").slice(0, digits);
}
