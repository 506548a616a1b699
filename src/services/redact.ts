import { renameSync } from "node:fs";
import { messageOf, RetakeError } from "../base/errors.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { compilePatterns, type Patterns } from "../redaction/user-patterns.ts";
import { mayBeRecordedElsewhere } from "../storage/catalog/tidy.ts";
import { loadConfigForWriting } from "../storage/config.ts";
import { hasEnded } from "../storage/copies.ts";
import { findRun } from "../storage/find-run.ts";
import { stageIn } from "../storage/folder-run-store.ts";
import { withNeededRuns } from "../storage/linked-runs.ts";
import { loadProvenance } from "../storage/provenance.ts";
import { keyedPatterns } from "../storage/pseudonym-key.ts";
import { atOnce, redactRun } from "../storage/redact-run.ts";
import type { Store } from "../storage/store.ts";

const STILL_OPEN = "it is still being recorded";

export interface RedactRequest {
  /** Ids, prefixes, names or `last`. Each comes with the runs that it started, and with its server's start-up. */
  runs: string[] | "all";
  /** Regular expressions, on top of the project's. They are not stored. */
  patterns?: string[] | undefined;
}

export type RedactOutcome =
  { id: string; status: "redacted" | "unchanged" } | { id: string; status: "skipped"; reason: string };

/** Scrubs stored runs with today's rules, the secrets in this environment, and patterns. A failure does not stop it. */
export function redactRuns(store: Store, { runs, patterns = [] }: RedactRequest): RedactOutcome[] {
  const extra = patterns.map((source, index) => [`removed-${index + 1}`, source]);
  const allPatterns = { ...loadConfigForWriting().redact, ...Object.fromEntries(extra) };
  // A pattern that is not valid is one error here, and not one for each run.
  compilePatterns(allPatterns);

  const named = runs === "all" ? store.ids() : runs.map((run) => idOf(store, run));
  const { own, startup } = withNeededRuns(store, named);
  const ids = [...own, ...startup.filter((id) => store.has(id))];
  try {
    return ids.map((id, at) => redactOne(store, id, allPatterns, at >= own.length));
  } finally {
    // Even where no run changed now, an earlier call may have been interrupted before this.
    store.dropIndex();
  }
}

function redactOne(store: Store, id: string, patterns: Patterns, isStartup: boolean): RedactOutcome {
  try {
    const isLive = stageIn(store, id) === "live";
    if ((isLive && !isStartup) || mayBeRecordedElsewhere(store, id)) throw new Error(STILL_OPEN);
    const scrubber = Scrubber.of(process.env, {
      patterns: keyedPatterns({ ...loadProvenance(store, id)?.redact, ...patterns }, store),
    });
    const options = isLive ? { replace: (scrubbed: string) => replaceStartup(store, id, scrubbed) } : {};
    return { id, status: atOnce(redactRun(store, id, scrubber, options)) ? "redacted" : "unchanged" };
  } catch (error) {
    return { id, status: "skipped", reason: messageOf(error) };
  }
}

/** The start-up of a server that lives stays plain, since its controller seals it when the server stops. */
function replaceStartup(store: Store, id: string, scrubbed: string): void {
  const tape = store.open(id);
  try {
    if (!hasEnded(tape)) throw new Error(STILL_OPEN);
  } finally {
    tape.close();
  }
  renameSync(scrubbed, store.tapePath(id));
}

function idOf(store: Store, run: string): string {
  const { id, path } = findRun(store, run);
  if (id !== undefined) return id;
  throw new RetakeError("bad_usage", `${path} is not in the store at ${store.dir}`, {
    hint: "To scrub a tape file, `retake import` it, `retake redact` the run, and `retake export` it again.",
  });
}
