import { gunzipSync } from "node:zlib";
import { sql } from "kysely";
import { compressMember } from "../../tape/members.ts";
import { insertAll } from "../catalog/sql/database.ts";
import type { OfRun } from "../catalog/sql/schema.ts";
import { ofRuns } from "../catalog/sql/write.ts";
import { PIECE_BYTES } from "../prefix.ts";
import type { SegmentRow, TapeRow, TeamSql } from "./schema.ts";

const READ_BYTES = 4 * PIECE_BYTES;

export function segmentsOf(
  key: OfRun,
  stream: SegmentRow["stream"],
  start: number,
  bytes: Buffer,
): SegmentRow[] {
  const segments: SegmentRow[] = [];
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    const piece = bytes.subarray(at, at + PIECE_BYTES);
    const { run, project } = key;
    segments.push({
      run,
      project,
      stream,
      start: start + at,
      size: piece.length,
      data: compressMember(piece),
    });
  }
  return segments;
}

export function insertSegments({ db }: TeamSql, segments: SegmentRow[]): Promise<void> {
  return insertAll(db, "segments", segments);
}

/** A few megabytes of a tape from `offset` on. Empty at its end, or if the tape has been replaced. */
export async function readTape(
  { db }: TeamSql,
  tape: Pick<TapeRow, "run" | "project" | "epoch">,
  offset: number,
) {
  const { run, project, epoch } = tape;
  const segments = await db
    .selectFrom("segments")
    .select(["start", "data"])
    .where(ofRuns(project, [run]))
    .where("stream", "=", "tape")
    // No segment is longer than a piece, so this bound lets the primary key find the one that holds `offset`.
    .where("start", ">", offset - PIECE_BYTES)
    .where("start", "<", offset + READ_BYTES)
    .where(sql<number>`start + size`, ">", offset)
    .where(
      sql<boolean>`exists (select 1 from tapes where run = ${run} and project = ${project} and epoch = ${epoch})`,
    )
    .orderBy("start")
    .execute();
  const bytes = Buffer.concat(segments.map(({ data }) => gunzipSync(data)));
  return bytes.subarray(offset - (segments[0]?.start ?? offset));
}

export interface SpanLog {
  /** The log's gzip members, concatenated as in a sealed tape. */
  sealed: Buffer;
  size: number;
}

export async function readSpanLogs(
  { db }: TeamSql,
  project: string,
  ids: string[],
): Promise<Map<string, SpanLog>> {
  const segments = await db
    .selectFrom("segments")
    .select(["run", "size", "data"])
    .where(ofRuns(project, ids))
    .where("stream", "=", "spans")
    .orderBy("run")
    .orderBy("start")
    .execute();
  const logs = new Map(ids.map((id) => [id, { members: [] as Buffer[], size: 0 }]));
  for (const { run, size, data } of segments) {
    const log = logs.get(run);
    if (!log) continue;
    // SQLite's driver gives an ArrayBuffer.
    log.members.push(Buffer.isBuffer(data) ? data : Buffer.from(data));
    log.size += size;
  }
  return new Map(
    Array.from(logs, ([id, { members, size }]) => [id, { sealed: Buffer.concat(members), size }]),
  );
}

/** Joins a tape's small segments. A live tape arrives a few lines at a time, which compresses poorly. */
export async function compact(transaction: TeamSql, tape: TapeRow): Promise<void> {
  const { db } = transaction;
  const own = db
    .selectFrom("segments")
    .where(ofRuns(tape.project, [tape.run]))
    .where("stream", "=", "tape");
  const { count } = await own.select(db.fn.countAll<number>().as("count")).executeTakeFirstOrThrow();
  if (count <= 2 * Math.ceil(tape.size / PIECE_BYTES)) return;

  for (let start = 0; start < tape.size; ) {
    const bytes = await readTape(transaction, tape, start);
    if (bytes.length === 0) return;
    await db
      .deleteFrom("segments")
      .where(ofRuns(tape.project, [tape.run]))
      .where("stream", "=", "tape")
      .where("start", ">=", start)
      .where("start", "<", start + bytes.length)
      .execute();
    await insertSegments(transaction, segmentsOf(tape, "tape", start, bytes));
    start += bytes.length;
  }
}
