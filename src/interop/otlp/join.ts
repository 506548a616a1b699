import { existsSync, readFileSync } from "node:fs";
import type { Store } from "../../storage/store.ts";
import { compressMember } from "../../tape/members.ts";
import type { ImportedTrace } from "../format.ts";
import type { ImportedRun } from "../run-builder.ts";
import { type BuildOptions, importedRunId } from "../run-builder.ts";
import { loggedRun } from "./build-trace.ts";
import { logSpans, openLog, readLog } from "./span-log.ts";

/** A larger trace gets no span log, because the log is built in memory. */
const MAX_CHARACTERS = 32 * 1024 ** 2;

export interface JoinedTrace {
  run: ImportedRun;
  /** The span log to store. Absent if the trace is too large. */
  log: Buffer | undefined;
  /** `run` is known to have every span that the store had. */
  isComplete: boolean;
}

/** A file's part of a trace together with the parts that came before it, from other files or over HTTP. */
export function joinTrace(
  store: Store,
  format: string,
  { traceId, run, ends, characters, spans }: ImportedTrace,
  options: BuildOptions,
): JoinedTrace {
  const id = importedRunId(format, traceId);
  const path = store.spanLogPath(id);
  const earlier = existsSync(path) ? readFileSync(path) : undefined;
  const hasOthers =
    earlier && readLog(openLog(earlier)).spans.some(({ spanId, end }) => end > (ends.get(spanId) ?? -1));
  if (characters > MAX_CHARACTERS) return { run, log: undefined, isComplete: hasOthers === false };

  const base = hasOthers ? earlier : Buffer.alloc(0);
  const { bytes, replaces } = logSpans(id, base, spans(), options);
  const log = bytes.length > 0 ? Buffer.concat([...(replaces ? [] : [base]), compressMember(bytes)]) : base;
  return { run: hasOthers ? loggedRun(log) : run, log, isComplete: earlier !== undefined };
}
