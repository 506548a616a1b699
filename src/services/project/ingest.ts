import { buildTrace } from "../../interop/otlp/build-trace.ts";
import type { Span } from "../../interop/otlp/span.ts";
import { byRun, logSpans } from "../../interop/otlp/span-log.ts";
import { type BuildOptions, importSecrets } from "../../interop/run-builder.ts";
import type { Secrets } from "../../redaction/secrets.ts";
import type { BuildTape, LogAddition, SpanLogs } from "../../storage/span-logs.ts";

const MAX_REMEMBERED_TRACES = 1000;

interface TraceSecrets {
  secrets: Secrets;
  /** The version of `secrets` that the stored log is known to be free of. */
  cleanVersion: number;
}

/** By run, oldest first, the credentials of recent traces. A later batch may repeat one without its name. */
const remembered = new WeakMap<SpanLogs, Map<string, TraceSecrets>>();

/** Adds spans to the runs of their traces. They may come in any order, and more than once. */
export async function ingestSpans(logs: SpanLogs, spans: Span[], { redact }: BuildOptions): Promise<void> {
  const traces = remembered.get(logs) ?? new Map<string, TraceSecrets>();
  remembered.set(logs, traces);
  const additions = new Map<string, LogAddition>();
  const versions = new Map<TraceSecrets, number>();
  for (const [id, batch] of byRun(spans)) {
    additions.set(id, (log) => {
      const trace = traces.get(id) ?? { secrets: importSecrets(), cleanVersion: 0 };
      const change = logSpans(id, log, batch, { redact, secrets: trace.secrets }, trace.cleanVersion);
      versions.set(trace, trace.secrets.version);
      traces.delete(id);
      if (trace.secrets.version > 0) traces.set(id, trace);
      const [oldest = ""] = traces.keys();
      if (traces.size > MAX_REMEMBERED_TRACES) traces.delete(oldest);
      return change;
    });
  }
  await logs.append(additions);
  for (const [trace, version] of versions) trace.cleanVersion = version;
}

/** The function with which storage turns a span log into a tape. */
export function traceBuilder(options: () => BuildOptions): BuildTape {
  return (log) => buildTrace(log, { redact: options().redact });
}
