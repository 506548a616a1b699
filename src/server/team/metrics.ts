const BUCKET_SECONDS = [0.005, 0.025, 0.1, 0.5, 2.5, 10, Number.POSITIVE_INFINITY];

/** One replica's counts, in Prometheus's text format. No label names a project, since any key may read them. */
export class Metrics {
  spans = 0;
  tapeBytes = 0;
  retries = 0;
  readonly #requests = new Map<string, number>();
  readonly #buckets = BUCKET_SECONDS.map((limit) => ({ limit, count: 0 }));
  #seconds = 0;

  /** `route` is a pattern of ours, never a path from a request. */
  noteRequest(method: string, route: string, status: number, seconds: number): void {
    const labels = `{method="${method}",route="${route}",status="${status}"}`;
    this.#requests.set(labels, (this.#requests.get(labels) ?? 0) + 1);
    for (const bucket of this.#buckets) if (seconds <= bucket.limit) bucket.count++;
    this.#seconds += seconds;
  }

  text(backlog: number): string {
    const { user, system } = process.cpuUsage();
    const durations: Sample[] = [
      ...this.#buckets.map(
        ({ limit, count }): Sample => [`_bucket{le="${Number.isFinite(limit) ? limit : "+Inf"}"}`, count],
      ),
      ["_sum", this.#seconds],
      ["_count", this.#buckets.at(-1)?.count ?? 0],
    ];
    return [
      family("retake_http_requests_total", "counter", "Requests answered.", [...this.#requests]),
      family("retake_http_request_duration_seconds", "histogram", "Time until the reply began.", durations),
      family("retake_spans_total", "counter", "OTLP spans committed, repeats included.", this.spans),
      family("retake_tape_bytes_total", "counter", "Plain tape bytes committed by pushes.", this.tapeBytes),
      family(
        "retake_transaction_retries_total",
        "counter",
        "Transactions run again after a conflict.",
        this.retries,
      ),
      family(
        "retake_index_backlog_runs",
        "gauge",
        "Runs written but not yet indexed, on any replica.",
        backlog,
      ),
      family("process_resident_memory_bytes", "gauge", "Resident memory.", process.memoryUsage.rss()),
      family("process_cpu_seconds_total", "counter", "User and system CPU time.", (user + system) / 1e6),
    ].join("");
  }
}

type Sample = [suffix: string, value: number];

function family(name: string, type: string, help: string, samples: Sample[] | number): string {
  const lines = (typeof samples === "number" ? [["", samples]] : samples).map(
    ([suffix, value]) => `${name}${suffix} ${value}\n`,
  );
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join("")}`;
}
