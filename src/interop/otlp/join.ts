import { existsSync, readFileSync } from "node:fs";
import type { Store } from "../../storage/store.ts";
import { compressMember } from "../../tape/members.ts";
import type { ImportedRun, ImportedTrace } from "../format.ts";
import { type BuildOptions, importedRunId } from "../run-builder.ts";
import { loggedRun } from "./build-trace.ts";
import { logSpans, openLog, readLog } from "./span-log.ts";

/** Spans are logged in memory. */
const MAX_CHARACTERS = 32 * 1024 ** 2;

export interface JoinedTrace {
  run: ImportedRun;
  /** What to keep for the next file. Absent where the trace is too large. */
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
  const added = logSpans(id, base, spans(), options);
  const log = added.length > 0 ? Buffer.concat([base, compressMember(added)]) : base;
  return { run: hasOthers ? loggedRun(log) : run, log, isComplete: earlier !== undefined };
}
