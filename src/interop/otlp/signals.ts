import type { Fields } from "../../providers/types.ts";
import { logRecordFromJson, spanFromJson } from "./json.ts";
import { type EncodedSpan, logRecordFromProtobuf, spanFromProtobuf } from "./protobuf.ts";
import type { LogRecord, Source, Span } from "./span.ts";

/** Requests of traces and of logs both list resources, which list scopes, which list items. */
export interface Signal<Item> {
  name: string;
  /** The names that each of those lists has in JSON. */
  keys: Record<"resources" | "scopes" | "items", string[]>;
  fromJson(json: Fields, source: Source): Item;
  fromProtobuf(encoded: EncodedSpan): Item;
}

export const TRACES: Signal<Span> = {
  name: "trace",
  keys: {
    resources: ["resourceSpans", "resource_spans", "batches"],
    scopes: ["scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans"],
    items: ["spans"],
  },
  fromJson: spanFromJson,
  fromProtobuf: spanFromProtobuf,
};

export const LOGS: Signal<LogRecord> = {
  name: "logs",
  keys: {
    resources: ["resourceLogs", "resource_logs"],
    scopes: ["scopeLogs", "scope_logs"],
    items: ["logRecords", "log_records"],
  },
  fromJson: logRecordFromJson,
  fromProtobuf: logRecordFromProtobuf,
};
