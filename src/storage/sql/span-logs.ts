import { inBatches } from "../catalog/sql/database.ts";
import { ofRuns } from "../catalog/sql/write.ts";
import type { LogAddition, SpanLogs } from "../span-logs.ts";
import type { TeamDatabase } from "./schema.ts";
import { insertSegments, readSpanLogs, segmentsOf } from "./segments.ts";
import { newTapeRow, written } from "./tapes.ts";

const RUNS_PER_TRANSACTION = 200;

/** One project's span logs in a database. The indexer rebuilds the tapes, before any reader sees them. */
export class SqlSpanLogs implements SpanLogs {
  readonly #database: TeamDatabase;
  readonly #project: string;

  constructor(database: TeamDatabase, project: string) {
    this.#database = database;
    this.#project = project;
  }

  async append(additions: ReadonlyMap<string, LogAddition>): Promise<void> {
    // Rows are locked in order of id, so that two requests with the same traces cannot deadlock.
    const sorted = [...additions].sort(([a], [b]) => (a < b ? -1 : 1));
    for (const batch of inBatches(sorted, RUNS_PER_TRANSACTION)) await this.#appendBatch(batch);
  }

  /** Takes three statements, however many runs there are, and a fourth where logs are replaced. */
  #appendBatch(batch: [run: string, addition: LogAddition][]): Promise<void> {
    const project = this.#project;
    const fields = { stage: "sealed", has_spans: 1 } as const;
    return this.#database.transact(async (transaction) => {
      const rows = await transaction.db
        .insertInto("tapes")
        .values(batch.map(([run]) => newTapeRow(run, project, fields)))
        .onConflict((conflict) =>
          conflict.columns(["run", "project"]).doUpdateSet({ ...fields, ...written() }),
        )
        .returning(["run", "version"])
        .execute();
      const continued = rows.filter(({ version }) => version > 1).map(({ run }) => run);
      const logs = continued.length > 0 ? await readSpanLogs(transaction, project, continued) : undefined;
      const replaced: string[] = [];
      const segments = batch.flatMap(([run, addition]) => {
        const { sealed = Buffer.alloc(0), size = 0 } = logs?.get(run) ?? {};
        const { bytes, replaces } = addition(sealed);
        if (replaces) replaced.push(run);
        return segmentsOf({ run, project }, "spans", replaces ? 0 : size, bytes);
      });
      if (replaced.length > 0) {
        await transaction.db
          .deleteFrom("segments")
          .where(ofRuns(project, replaced))
          .where("stream", "=", "spans")
          .execute();
      }
      await insertSegments(transaction, segments);
    });
  }
}
