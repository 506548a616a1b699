import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Chunks, Exporter, ExportSource } from "./format.ts";

const BATCH_CHARACTERS = 64 * 1024;

/** Streams a run to `output`, as fast as that takes it. The caller ends `output`. */
export async function exportRun(
  exporter: Exporter,
  source: ExportSource,
  output: Writable,
  options: { path?: string | undefined } = {},
): Promise<void> {
  await pipeline(batched(exporter.write(source, options)), output, { end: false });
}

/** Exporters yield whatever pieces suit them; a write for each would be slow. */
async function* batched(chunks: Chunks): AsyncGenerator<string | Uint8Array> {
  let batch = "";
  for await (const chunk of chunks) {
    if (typeof chunk === "string") batch += chunk;
    if (batch !== "" && (typeof chunk !== "string" || batch.length >= BATCH_CHARACTERS)) {
      yield batch;
      batch = "";
    }
    if (typeof chunk !== "string") yield chunk;
  }
  if (batch !== "") yield batch;
}
