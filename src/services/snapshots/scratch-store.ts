import { rmSync } from "node:fs";
import { realSetTimeout } from "../../node/platform.ts";
import { Store } from "../../storage/store.ts";
import { createTemporaryFolder } from "../../storage/temporary-folders.ts";

const POLL_MS = 5;

/** A temporary store for one recording, so that tests add no runs to the project's store. */
export async function withScratchStore<Result>(use: (store: Store) => Promise<Result>): Promise<Result> {
  const store = new Store({ dir: createTemporaryFolder() });
  try {
    return await use(store);
  } finally {
    rmSync(store.dir, { recursive: true, force: true });
  }
}

/**
 * Waits until the tape is complete. A step, such as a stream, may still be open when the recorded function returns.
 * The recorder closes such steps after a time limit, so the wait always ends.
 */
export async function whenClosed(store: Store, id: string): Promise<void> {
  while (isOpen(store, id)) await new Promise((resolve) => realSetTimeout(resolve, POLL_MS));
}

function isOpen(store: Store, id: string): boolean {
  const tape = store.open(id);
  try {
    const last = tape.lastEvent();
    return last?.type === "run.end" ? last.lingering === true : last?.type !== "gap";
  } finally {
    tape.close();
  }
}
