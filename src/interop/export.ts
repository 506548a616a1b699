import { createWriteStream, mkdirSync, openSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { replaceFile } from "../base/atomic-write.ts";
import { RetakeError } from "../base/errors.ts";
import type { Chunks, Exporter, ExportSource } from "./format.ts";

const BATCH_CHARACTERS = 64 * 1024;

/** Streams a run to `output`, respecting back-pressure. The caller ends `output`. */
export async function exportRun(
  exporter: Exporter,
  source: ExportSource,
  output: Writable,
  options: { path?: string | undefined } = {},
): Promise<void> {
  await pipeline(batched(exporter.write(source, options)), output, { end: false });
}

/** A failed export leaves an earlier file at `path` as it was. */
export async function exportToFile(exporter: Exporter, source: ExportSource, path: string): Promise<void> {
  const existing = statSync(path, { throwIfNoEntry: false });
  if (existing?.isDirectory() || path.endsWith("/")) {
    throw new RetakeError("bad_usage", `${path} is a folder`, {
      hint: `Name a file, such as ${source.tape.header.id}${exporter.extension}.`,
    });
  }
  const own = statSync(source.tape.label, { throwIfNoEntry: false });
  if (existing && existing.ino === own?.ino && existing.dev === own.dev) {
    throw new RetakeError("bad_usage", `${path} is the tape being exported`, { hint: "Name another file." });
  }

  const chunks = batched(exporter.write(source, { path }));
  // A pipe or a device cannot be replaced, only written to.
  if (existing && !existing.isFile()) return pipeline(chunks, createWriteStream(path));

  const target = existing ? realpathSync(path) : path;
  mkdirSync(dirname(target), { recursive: true });
  await replaceFile(target, (temporary) =>
    pipeline(chunks, createWriteStream(temporary, { fd: openSync(temporary, "w", existing?.mode) })),
  );
}

/** Joins small chunks, because one write for each would be slow. */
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
