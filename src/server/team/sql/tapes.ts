import { sql } from "kysely";
import { newRunId } from "../../../base/ids.ts";
import { isRecord, type JsonObject, tryParseJson } from "../../../base/json.ts";
import { catalogPart, inBatches } from "../../../storage/catalog/sql/database.ts";
import { ofRuns, removeRuns } from "../../../storage/catalog/sql/write.ts";
import { HEARTBEAT_MS } from "../../../storage/remote/protocol.ts";
import type { TapeRow, TeamDatabase, TeamSql } from "../schema.ts";

/** The rows of `tapes`. Whatever changes a run first writes its row, which keeps other writers off it. */

/** The least that indexing waits after a write, in case more are coming. */
export const INDEX_DELAY_MS = 500;
const SILENT_HEARTBEATS = 4;

export function newTapeRow(run: string, project: string, fields: Partial<TapeRow>): TapeRow {
  const now = Date.now();
  return {
    run,
    project,
    epoch: newRunId(),
    size: 0,
    checksum: 0,
    stage: "live",
    has_spans: 0,
    sidecar: "{}",
    version: 1,
    indexed_version: 0,
    updated_at: now,
    due_at: now + INDEX_DELAY_MS,
    delay_ms: INDEX_DELAY_MS,
    leased_until: 0,
    ...fields,
  };
}

/** What any write sets. A long run is indexed less often, until its last write. */
export function written({ isLast = false } = {}) {
  const now = Date.now();
  const due = isLast ? sql.lit(now + INDEX_DELAY_MS) : sql`${sql.lit(now)} + tapes.delay_ms`;
  return {
    version: sql<number>`tapes.version + 1`,
    updated_at: now,
    due_at: sql<number>`case when tapes.due_at < ${due} then tapes.due_at else ${due} end`,
  };
}

export function selectTape({ db }: TeamSql, project: string, id: string): Promise<TapeRow | undefined> {
  return db
    .selectFrom("tapes")
    .selectAll()
    .where(ofRuns(project, [id]))
    .executeTakeFirst();
}

/** Until when the tape counts as being written, unless its sender reports again. */
export function liveUntil({ stage, updated_at }: TapeRow): number {
  return stage === "live" ? updated_at + SILENT_HEARTBEATS * HEARTBEAT_MS : 0;
}

export function sidecarOf({ sidecar }: TapeRow): JsonObject {
  const parsed = tryParseJson(sidecar);
  return isRecord(parsed) ? parsed : {};
}

/** Removes those of the runs that were last written before `before`, and says how many. */
export async function removeTapes(
  database: TeamDatabase,
  project: string,
  ids: string[],
  before = Number.MAX_SAFE_INTEGER,
): Promise<number> {
  let count = 0;
  for (const batch of inBatches(ids, 20)) {
    count += await database.transact(async (transaction) => {
      const { db } = transaction;
      const rows = await db
        .deleteFrom("tapes")
        .where(ofRuns(project, batch))
        .where("updated_at", "<", before)
        .returning("run")
        .execute();
      const removed = rows.map(({ run }) => run);
      if (removed.length > 0) await db.deleteFrom("segments").where(ofRuns(project, removed)).execute();
      await removeRuns(catalogPart(transaction), project, removed);
      return removed.length;
    });
  }
  return count;
}
