import { useEffect, useRef, useState } from "react";
import type { RunView, StepPage, StepRow } from "../../../src/server/api-types.ts";
import { get } from "../lib/api.ts";

/** Everything derived from the rows is computed again after each batch, so later batches are large. */
const PAGES_PER_BATCH = 12;

/**
 * The outline, in step order. The page that holds `nearStep` comes first and the others follow, nearest first,
 * so a long run is usable as soon as a short one. Of a live run, only pages that changed are fetched again.
 */
export function useRows(run: RunView, nearStep: number): StepRow[] {
  const [rows, setRows] = useState<StepRow[]>([]);
  const loader = useRef<RowLoader>(undefined);
  const { id } = run.summary;
  const { pages } = run;

  useEffect(() => {
    const created = new RowLoader(id, setRows);
    loader.current = created;
    return () => created.stop();
  }, [id]);
  useEffect(
    () =>
      loader.current?.want(
        pages.map(({ revision }) => revision),
        pages.findLastIndex(({ firstStep }) => firstStep <= nearStep),
      ),
    [pages, nearStep],
  );
  return rows;
}

class RowLoader {
  readonly #run: string;
  readonly #onRows: (rows: StepRow[]) => void;
  readonly #loaded: { revision: string; steps: StepRow[] }[] = [];
  readonly #stopped = new AbortController();
  #revisions: readonly string[] = [];
  #nearPage = 0;
  #isLoading = false;

  constructor(run: string, onRows: (rows: StepRow[]) => void) {
    this.#run = run;
    this.#onRows = onRows;
  }

  want(revisions: readonly string[], nearPage: number): void {
    this.#revisions = revisions;
    this.#nearPage = nearPage;
    // Errors are ignored here: the top bar shows that the server is disconnected, and reconnecting loads again.
    if (!this.#isLoading) this.#load().catch(() => {});
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #load(): Promise<void> {
    this.#isLoading = true;
    try {
      for (let batch = this.#nextBatch(); batch.length > 0; batch = this.#nextBatch()) {
        for (const [page, revision] of batch) {
          const { steps } = await get<StepPage>(
            `/runs/${this.#run}/steps?page=${page}`,
            this.#stopped.signal,
          );
          this.#loaded[page] = { revision, steps };
        }
        this.#onRows(this.#loaded.slice(0, this.#revisions.length).flatMap(({ steps }) => steps));
        await whenIdle();
      }
    } finally {
      this.#isLoading = false;
    }
  }

  #nextBatch(): [page: number, revision: string][] {
    return [...this.#revisions.entries()]
      .filter(([page, revision]) => this.#loaded[page]?.revision !== revision)
      .sort(([a], [b]) => Math.abs(a - this.#nearPage) - Math.abs(b - this.#nearPage))
      .slice(0, this.#loaded.length === 0 ? 1 : PAGES_PER_BATCH);
  }
}

/** Lets the page draw what it has before more arrives. */
function whenIdle(): Promise<unknown> {
  return new Promise((resolve) => setTimeout(resolve, 50));
}
