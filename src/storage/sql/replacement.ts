import { gunzipSync } from "node:zlib";
import { sql } from "kysely";
import { newRunId } from "../../base/ids.ts";
import { ofRuns } from "../catalog/sql/write.ts";
import { EMPTY_PREFIX, extend, isSamePrefix, PIECE_BYTES, type Prefix } from "../prefix.ts";
import { mismatchedReplacement, type Replacement } from "../run-store.ts";
import type { SegmentRow, TeamDatabase, TeamSql } from "./schema.ts";
import { insertSegments, segmentsOf } from "./segments.ts";
import { written } from "./tapes.ts";

type Stream = Pick<SegmentRow, "run" | "project" | "stream">;

/**
 * `RunStore.replace` in a database. The pieces wait in a stream of the run's segments, so any replica can take the
 * next one. The stream is named after the whole tape, so that two senders of different tapes do not mix theirs.
 */
export async function receiveReplacement(
  database: TeamDatabase,
  { run, project }: Pick<Stream, "run" | "project">,
  whole: Replacement,
  offset: number,
  bytes: Buffer,
): Promise<number | undefined> {
  const arriving: Stream = { run, project, stream: `replacement ${whole.size} ${whole.checksum}` };
  const segments = segmentsOf(arriving, arriving.stream, offset, bytes);
  const outcome = await database.transact(async (transaction) => {
    const { db } = transaction;
    // The update changes nothing, and locks the run's row.
    const { numUpdatedRows } = await db
      .updateTable("tapes")
      .set("checksum", whole.of)
      .where(ofRuns(project, [run]))
      .where("checksum", "=", whole.of)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) return undefined;

    let received = await sizeOf(transaction, arriving);
    if (offset === received) {
      await insertSegments(transaction, segments);
      received += bytes.length;
    }
    if (received < whole.size) return received;

    if (isSamePrefix(await prefixOf(transaction, arriving), whole)) {
      await makeTape(transaction, arriving, whole);
      return received;
    }
    await db.deleteFrom("segments").where(inStream(arriving)).execute();
    return "mismatch";
  });
  if (outcome === "mismatch") throw mismatchedReplacement(run);
  return outcome;
}

/** The old tape goes, with its span log and any other replacement that was arriving. */
async function makeTape({ db }: TeamSql, arriving: Stream, { size, checksum, stage }: Replacement) {
  const ofRun = ofRuns(arriving.project, [arriving.run]);
  await db.deleteFrom("segments").where(ofRun).where("stream", "!=", arriving.stream).execute();
  await db.updateTable("segments").set("stream", "tape").where(ofRun).execute();
  await db
    .updateTable("tapes")
    .set({ size, checksum, stage, epoch: newRunId(), has_spans: 0, ...written({ isLast: true }) })
    .where(ofRun)
    .execute();
}

async function sizeOf({ db }: TeamSql, stream: Stream): Promise<number> {
  const { size } = await db
    .selectFrom("segments")
    .select(sql<number | null>`max(start + size)`.as("size"))
    .where(inStream(stream))
    .executeTakeFirstOrThrow();
  return size ?? 0;
}

async function prefixOf({ db }: TeamSql, stream: Stream): Promise<Prefix> {
  for (let prefix = EMPTY_PREFIX; ; ) {
    const segments = await db
      .selectFrom("segments")
      .select("data")
      .where(inStream(stream))
      .where("start", ">=", prefix.size)
      .where("start", "<", prefix.size + 4 * PIECE_BYTES)
      .orderBy("start")
      .execute();
    if (segments.length === 0) return prefix;
    for (const { data } of segments) prefix = extend(prefix, gunzipSync(data));
  }
}

function inStream({ run, project, stream }: Stream) {
  return sql<boolean>`${ofRuns(project, [run])} and stream = ${stream}`;
}
