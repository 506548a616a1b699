import { RetakeError } from "../../base/errors.ts";
import type { Exporter, ExportSource } from "../format.ts";
import { type Destination, destinationOf, keyValuesOf } from "./destination.ts";
import { requestToJson } from "./json.ts";
import { requestToProtobuf } from "./protobuf.ts";
import { runSpans, traceIdOf } from "./run-spans.ts";
import { sendRequest } from "./send.ts";
import { type Attributes, charactersOf, type Source, type Span } from "./span.ts";

const BATCH_SPANS = 512;
/** Keeps a request of ordinary text under the 4 MiB that many collectors take. */
const BATCH_CHARACTERS = 1024 ** 2;
const PROTOBUF_FILE = /\.(?:pb|binpb|protobuf)$/i;

export const otlpExporter: Exporter = {
  name: "otlp",
  extension: ".otlp.json",

  *write(run, { path = "" }) {
    const source = sourceOf(run);
    const spans = runSpans(run.tape, run.options ?? {}, source);
    if (!PROTOBUF_FILE.test(path)) yield* requestToJson(spans, source);
    else for (const batch of batches(spans)) yield requestToProtobuf(batch, source);
  },

  async send(run, { endpoint }) {
    const destination = destinationOf(endpoint, process.env);
    return destination && sendRun(run, destination);
  },
};

async function sendRun(run: ExportSource, destination: Destination): Promise<string> {
  const source = sourceOf(run);
  let sent = 0;
  for (const batch of batches(runSpans(run.tape, run.options ?? {}, source))) {
    const request =
      destination.encoding === "json"
        ? Buffer.from([...requestToJson(batch, source)].join(""))
        : requestToProtobuf(batch, source);
    const { rejected, message } = await sendRequest(request, destination);
    if (rejected > 0) {
      throw new RetakeError(
        "unavailable",
        `${destination.label} rejected ${rejected} of ${batch.length} spans: ${message}`,
        {
          hint: "Span ids stay the same, so the export can be repeated once that is fixed.",
        },
      );
    }
    if (message !== "") run.onWarning?.(`${destination.label} says: ${message}`);
    sent += batch.length;
  }
  return `sent trace ${traceIdOf(run.tape)} (${sent} ${sent === 1 ? "span" : "spans"}) to ${destination.label}`;
}

function sourceOf({ tape }: ExportSource): Source {
  const { OTEL_RESOURCE_ATTRIBUTES, OTEL_SERVICE_NAME } = process.env;
  const resource: Attributes = new Map([
    ["service.name", tape.header.name ?? "retake"],
    ...keyValuesOf(OTEL_RESOURCE_ATTRIBUTES),
  ]);
  if (OTEL_SERVICE_NAME) resource.set("service.name", OTEL_SERVICE_NAME);
  return { resource, scope: "retake" };
}

function* batches(spans: Iterable<Span>): Generator<Span[]> {
  let batch: Span[] = [];
  let characters = 0;
  for (const span of spans) {
    batch.push(span);
    characters += charactersOf(span);
    if (batch.length < BATCH_SPANS && characters < BATCH_CHARACTERS) continue;
    yield batch;
    batch = [];
    characters = 0;
  }
  if (batch.length > 0) yield batch;
}
