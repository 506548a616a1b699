import type { Span } from "../../../interop/otlp/span.ts";
import { byRun, logSpans } from "../../../interop/otlp/span-log.ts";
import type { BuildOptions } from "../../../interop/run-builder.ts";
import { inBatches } from "../../../storage/catalog/sql/database.ts";
import type { TeamDatabase } from "../schema.ts";
import { insertSegments, readSpanLogs, segmentsOf } from "./segments.ts";
import { newTapeRow, written } from "./tapes.ts";

const TRACES_PER_TRANSACTION = 200;

/** Adds spans to their traces' logs, in a few statements however many traces there are. The indexer makes the runs. */
export async function ingestSpans(
  database: TeamDatabase,
  project: string,
  spans: Span[],
  options: BuildOptions,
) {
  const traces = byRun(spans);
  // In order, so that two requests with the same traces cannot deadlock.
  for (const ids of inBatches([...traces.keys()].sort(), TRACES_PER_TRANSACTION)) {
    await database.transact(async (transaction) => {
      const rows = await transaction.db
        .insertInto("tapes")
        .values(ids.map((id) => newTapeRow(id, project, { stage: "sealed", has_spans: 1 })))
        .onConflict((conflict) =>
          conflict.columns(["run", "project"]).doUpdateSet({ stage: "sealed", has_spans: 1, ...written() }),
        )
        .returning(["run", "version"])
        .execute();
      const continued = rows.filter(({ version }) => version > 1).map(({ run }) => run);
      const logs = continued.length > 0 ? await readSpanLogs(transaction, project, continued) : undefined;
      const segments = ids.flatMap((run) => {
        const { sealed = Buffer.alloc(0), size = 0 } = logs?.get(run) ?? {};
        return segmentsOf(
          { run, project },
          "spans",
          size,
          logSpans(run, sealed, traces.get(run) ?? [], options),
        );
      });
      await insertSegments(transaction, segments);
    });
  }
}
