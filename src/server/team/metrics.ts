import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";

/** One replica's metrics for Prometheus. No label names a project, since any key may read them. */
export class Metrics {
  readonly #registry = new Registry();

  readonly spans = this.#counter("retake_spans_total", "OTLP spans committed, repeats included.");
  readonly tapeBytes = this.#counter("retake_tape_bytes_total", "Plain tape bytes committed by pushes.");
  readonly retries = this.#counter(
    "retake_transaction_retries_total",
    "Transactions retried after a conflict.",
  );

  readonly #requests = this.#counter("retake_http_requests_total", "Requests answered.", [
    "method",
    "route",
    "status",
  ]);
  readonly #durations = new Histogram({
    name: "retake_http_request_duration_seconds",
    help: "Time until the reply began.",
    buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 10],
    registers: [this.#registry],
  });
  readonly #backlog = new Gauge({
    name: "retake_index_backlog_runs",
    help: "Runs written but not yet indexed, on any replica.",
    registers: [this.#registry],
  });

  constructor() {
    collectDefaultMetrics({ register: this.#registry });
  }

  /** `route` is a route's pattern, never the path of a request, so that the number of label values is bounded. */
  noteRequest(method: string, route: string, status: number, seconds: number): void {
    this.#requests.inc({ method, route, status });
    this.#durations.observe(seconds);
  }

  /** All metrics, in Prometheus's text format. */
  text(backlog: number): Promise<string> {
    this.#backlog.set(backlog);
    return this.#registry.metrics();
  }

  #counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name, help, labelNames, registers: [this.#registry] });
  }
}
