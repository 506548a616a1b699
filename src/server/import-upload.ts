import type { ImportOptions } from "../interop/import.ts";
import type { InputSource } from "../interop/input/open-input.ts";
import type { Store } from "../storage/store.ts";
import type { Imported } from "./backend.ts";

export async function importUpload(
  store: Store,
  file: InputSource,
  options: ImportOptions,
): Promise<Imported> {
  const { importRuns } = await import("../interop/import.ts");
  const warnings: string[] = [];
  const { format, runs } = await importRuns(store, file, {
    ...options,
    onWarning: (text) => warnings.push(text),
  });
  return { format, runs: runs.map(({ header: { id, name } }) => ({ id, name })), warnings };
}
