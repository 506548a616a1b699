import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { ImportOptions } from "../../../interop/import.ts";
import { type InputSource, openInput } from "../../../interop/input/open-input.ts";
import { otlpImporter } from "../../../interop/otlp/importer.ts";
import type { Archive } from "../../../storage/remote/protocol.ts";
import { pushTape } from "../../../storage/remote/push.ts";
import { Store } from "../../../storage/store.ts";
import type { Backend, Imported } from "../../backend.ts";
import { importUpload } from "../../import-upload.ts";

interface Destination extends Pick<Backend, "ingest"> {
  archive: Archive;
}

/** Importers write to a store, so this lends them one. Only a file that is sound throughout goes any further. */
export async function importIntoProject(
  { archive, ingest }: Destination,
  { name, data }: Parameters<Backend["importFile"]>[0],
  options: ImportOptions,
): Promise<Imported> {
  const file = { name, data: await buffer(data) };
  const store = new Store({ dir: mkdtempSync(join(tmpdir(), "retake-import-")) });
  try {
    const imported = await importUpload(store, file, options);
    if (imported.format === otlpImporter.name) {
      await ingestTraces(ingest, file, options);
      return imported;
    }
    for (const { id } of imported.runs) {
      if (await pushUnlessShorter(store, id, archive)) continue;
      imported.warnings.push(`${name}: run ${id} is already here with more in it, and was kept`);
    }
    return imported;
  } finally {
    rmSync(store.dir, { recursive: true, force: true });
  }
}

/** As if they had come over HTTP, so that they join the spans of other files and requests. */
async function ingestTraces(ingest: Backend["ingest"], file: InputSource, { maxBytes }: ImportOptions) {
  const input = await openInput(file, { maxBytes });
  try {
    for (const trace of otlpImporter.read(input, { open: async () => undefined })) {
      if ("spans" in trace) await ingest(trace.spans());
    }
  } finally {
    input.close();
  }
}

/** An import takes the place of an earlier one, as in a store. A recording only ever continues its tape. */
async function pushUnlessShorter(store: Store, id: string, archive: Archive): Promise<boolean> {
  const tape = store.open(id);
  const isImport = tape.header.origin !== undefined;
  const { size } = tape.bytes;
  tape.close();
  const held = await archive.state(id);
  if (isImport && held && held.size > size) return false;
  await pushTape(store, id, archive, { force: isImport });
  return true;
}
