import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../base/attempt.ts";
import { shared } from "../base/shared.ts";
import { Store, type StoreOption } from "./store.ts";
import { createTemporaryFolder } from "./temporary-folders.ts";

const temporary = shared("temporary-store", () => ({ dir: undefined as string | undefined }));

/**
 * The store that this process records into. Where the default one cannot be written, as on a serverless host, runs
 * that are bound for a team server go to a temporary folder.
 */
export function recordingStore({ dir }: StoreOption = {}): Store {
  const store = new Store({ dir });
  if (dir || process.env.RETAKE_DIR || !process.env.RETAKE_URL || isWritable(store.dir)) return store;
  temporary.dir ??= attempt(createTemporaryFolder);
  return new Store({ dir: temporary.dir ?? store.dir });
}

/** Whether the store holds runs only until they are shipped. */
export function isTemporary(store: Store): boolean {
  return store.dir === temporary.dir;
}

function isWritable(dir: string): boolean {
  try {
    accessSync(existsSync(dir) ? dir : dirname(dir), constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
