import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { realSetTimeout } from "../../node/platform.ts";
import { Store } from "../../storage/store.ts";

const POLL_MS = 5;

/** A store that lasts for one recording, so that tests leave nothing in the project's own. */
export async function withScratchStore<Result>(use: (store: Store) => Promise<Result>): Promise<Result> {
  const store = new Store({ dir: mkdtempSync(join(tmpdir(), "retake-")) });
  try {
    return await use(store);
  } finally {
    rmSync(store.dir, { recursive: true, force: true });
  }
}

/** Steps may outlive their function, as a stream that it returned does. The recorder gives up on them in the end. */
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
