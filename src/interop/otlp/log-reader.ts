import { LRUCache } from "lru-cache";
import { isRecord } from "../../base/json.ts";
import { structured, textAt } from "./attributes.ts";
import { CHOICE_EVENT, DETAIL_EVENT, MESSAGE_EVENT, NAMES } from "./names.ts";
import { GEMINI_CLI, inSession } from "./senders/gemini-cli.ts";
import { senderReport } from "./senders/index.ts";
import { idFrom, reportOf } from "./senders/sender.ts";
import type { Attributes, LogRecord, Span } from "./span.ts";

const CONVERSATIONS_KEPT = 10_000;

/**
 * Turns the log records that are about model calls and tools into reports, which are stored and ordered as spans
 * are. `join-reports.ts` later adds each to its step. Other records are ignored.
 */
export class LogReader {
  /** Codex logs a call's usage outside its trace. It belongs to the trace of the conversation's record before it. */
  readonly #latestTraces = new LRUCache<string, string>({ max: CONVERSATIONS_KEPT });

  /** `records` are those of one request, in order. */
  read(records: Iterable<LogRecord>): Span[] {
    const reports: Span[] = [];
    /** The conventions' older events, one for each message, are gathered into one report for each call. */
    const gathering = new Map<string, Span>();
    for (const record of records) {
      if (!MESSAGE_EVENT.test(record.name) && record.name !== CHOICE_EVENT) {
        const report = DETAIL_EVENT.test(record.name)
          ? detailsIn(record)
          : senderReport(this.#inTrace(record));
        if (report) reports.push(report);
        continue;
      }
      const own = reportOf(record, "messages", { operation: operationOf(record) });
      const key = record.traceId + record.spanId;
      let report = gathering.get(key);
      const isAnswered = report?.events.at(-1)?.name === CHOICE_EVENT;
      if (!report || (isAnswered && record.name !== CHOICE_EVENT)) {
        report = own;
        gathering.set(key, report);
        reports.push(report);
      }
      report.events.push({ name: record.name, time: record.time, attributes: withBody(record) });
      report.spanId = idFrom(16, report.spanId, own.spanId);
      report.end = Math.max(report.end, record.time);
    }
    return reports;
  }

  #inTrace(record: LogRecord): LogRecord {
    const conversation = record.name.startsWith("codex.") && textAt(record.attributes, NAMES.conversation);
    if (!conversation) return record;
    if (record.traceId !== "") this.#latestTraces.set(conversation, record.traceId);
    return { ...record, traceId: this.#latestTraces.get(conversation) ?? "" };
  }
}

/** An event with the attributes that a model call's span could have had. */
function detailsIn(record: LogRecord): Span | undefined {
  const report = reportOf({ ...record, attributes: withBody(record) }, "detail", {
    operation: operationOf(record),
  });
  if (record.source.resource.get("service.name") !== GEMINI_CLI) return report;
  // Gemini CLI also logs each response as an event of its own, which counts more kinds of token.
  return record.spanId === "" ? undefined : inSession(report);
}

function operationOf({ attributes }: LogRecord): string {
  return textAt(attributes, NAMES.operation) === "embeddings" ? "embeddings" : "chat";
}

/** An event's fields are in its attributes or, in older versions of the conventions, in its body. */
function withBody({ attributes, body }: LogRecord): Attributes {
  const fields = structured(body);
  return isRecord(fields) ? new Map([...attributes, ...Object.entries(fields)]) : attributes;
}
