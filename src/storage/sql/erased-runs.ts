import { inBatches } from "../catalog/sql/database.ts";
import { ofRuns } from "../catalog/sql/write.ts";
import type { ErasedRuns } from "../run-store.ts";
import type { TeamDatabase } from "./schema.ts";

export function erasedRuns(database: TeamDatabase, project: string): ErasedRuns {
  return {
    async add(ids) {
      for (const batch of inBatches(ids)) {
        await database.transact(({ db }) =>
          db
            .insertInto("erased_runs")
            .values(batch.map((run) => ({ run, project })))
            .onConflict((conflict) => conflict.columns(["run", "project"]).doNothing())
            .execute(),
        );
      }
    },
    async has(id) {
      const rows = database.db
        .selectFrom("erased_runs")
        .select("run")
        .where(ofRuns(project, [id]));
      return (await rows.executeTakeFirst()) !== undefined;
    },
  };
}
