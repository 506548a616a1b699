import { LogReader } from "../../interop/otlp/log-reader.ts";
import type { LogRecord, Span } from "../../interop/otlp/span.ts";
import type { Config } from "../../storage/config.ts";
import type { RunStore } from "../../storage/run-store.ts";
import type { SpanLogs } from "../../storage/span-logs.ts";
import type { Store } from "../../storage/store.ts";
import { Comparisons } from "./comparisons.ts";
import { ingestSpans } from "./ingest.ts";
import { Jobs } from "./jobs.ts";
import { OpenRuns } from "./open-runs.ts";
import type { ClaimResponses, Imported, Upload } from "./types.ts";

export interface ProjectOptions {
  store: RunStore;
  spanLogs: SpanLogs;
  /** For a store that is not a folder, which has a ledger of its own. */
  claimResponses?: ClaimResponses | undefined;
  /** Called before each write, so that new redaction patterns can apply without a restart. */
  config(): Pick<Config, "prices" | "redact">;
  /** The folder whose recorded commands forks and replays may execute. Without it, nothing is executed. */
  executeFrom?: Store | undefined;
  /** Called with the number of spans, once they are stored. */
  onIngest?: ((spans: number) => void) | undefined;
}

/** One project's runs in a long-lived process, with the state that is kept between requests. Projects share none. */
export class Project {
  readonly store: RunStore;
  readonly config: ProjectOptions["config"];
  readonly runs: OpenRuns;
  readonly comparisons: Comparisons;
  /** `undefined` where nothing may be executed. */
  readonly jobs: Jobs | undefined;
  readonly #options: ProjectOptions;
  readonly #logReader = new LogReader();

  constructor(options: ProjectOptions) {
    const { store, config, executeFrom } = options;
    this.#options = options;
    this.store = store;
    this.config = config;
    this.runs = new OpenRuns(store, config().prices);
    this.comparisons = new Comparisons(this.runs);
    this.jobs = executeFrom && new Jobs(executeFrom);
  }

  /** Adds spans to the runs of their traces, and resolves once they are durable. */
  async ingest(spans: Span[]): Promise<void> {
    const { spanLogs, config, onIngest } = this.#options;
    await ingestSpans(spanLogs, spans, config());
    onIngest?.(spans.length);
  }

  /** Like `ingest`, for the log records of one request. Those that are not about a call are ignored. */
  async ingestLogs(records: Iterable<LogRecord>): Promise<void> {
    const reports = this.#logReader.read(records);
    if (reports.length > 0) await this.ingest(reports);
  }

  /** Imports every run in the file, or throws a `RetakeError` and imports none. */
  async importFile(upload: Upload, maxBytes: number): Promise<Imported> {
    const { importUpload } = await import("./import-upload.ts");
    const { store, spanLogs, claimResponses, config } = this.#options;
    return importUpload({ store, spanLogs, claimResponses }, upload, { maxBytes, redact: config().redact });
  }

  async close(): Promise<void> {
    await Promise.all([this.jobs?.stopAll(), this.comparisons.close()]);
    this.runs.closeAll();
    await this.store.close();
  }
}
