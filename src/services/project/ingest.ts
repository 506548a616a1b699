import { buildTrace } from "../../interop/otlp/build-trace.ts";
import type { Span } from "../../interop/otlp/span.ts";
import { byRun, logSpans } from "../../interop/otlp/span-log.ts";
import type { BuildOptions } from "../../interop/run-builder.ts";
import type { BuildTape, LogAddition, SpanLogs } from "../../storage/span-logs.ts";

/** Adds spans to the runs of their traces. They may come in any order, and more than once. */
export function ingestSpans(logs: SpanLogs, spans: Span[], { redact }: BuildOptions): Promise<void> {
  const additions = new Map<string, LogAddition>();
  for (const [id, trace] of byRun(spans)) additions.set(id, (log) => logSpans(id, log, trace, { redact }));
  return logs.append(additions);
}

/** The function with which storage turns a span log into a tape. */
export function traceBuilder(options: () => BuildOptions): BuildTape {
  return (log) => buildTrace(log, { redact: options().redact });
}
