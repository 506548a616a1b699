import { sql } from "kysely";
import { OutlineBuilder } from "../../analysis/outline.ts";
import { isDamage } from "../../analysis/scanner.ts";
import { newRunId } from "../../base/ids.ts";
import { bufferSource } from "../../tape/bytes.ts";
import { Tape } from "../../tape/tape.ts";
import { PassageFinder, passagesOf } from "../catalog/passages.ts";
import { rowsOf } from "../catalog/rows.ts";
import { catalogPart } from "../catalog/sql/database.ts";
import type { PassageRow } from "../catalog/sql/schema.ts";
import { ofRuns, putPassages, putRuns, type RunRows } from "../catalog/sql/write.ts";
import type { Config } from "../config.ts";
import { EMPTY_PREFIX, extend } from "../prefix.ts";
import type { BuildTape } from "../span-logs.ts";
import type { SegmentRow, TapeRow, TeamDatabase, TeamSql } from "./schema.ts";
import { compact, insertSegments, readSpanLogs, type SpanLog, segmentsOf } from "./segments.ts";
import type { TapeCache } from "./tape-cache.ts";
import { INDEX_DELAY_MS, liveUntil, sidecarOf, stageOf } from "./tapes.ts";

/** Indexing reads the whole tape, so the delay before indexing it again grows by 1 ms for this many bytes. */
const BYTES_PER_DELAY_MS = 2000;
const MAX_DELAY_MS = 60_000;
/** The text of a longer tape is not held in memory. It is read a second time as it is inserted. */
const HELD_TEXT_BYTES = 8_000_000;
const EVENTS_PER_TURN = 1000;

export interface IndexContext {
  database: TeamDatabase;
  cache: TapeCache;
  prices: Config["prices"];
  buildTape: BuildTape;
}

interface ScannedRun {
  row: TapeRow;
  tape: Tape;
  rows: RunRows;
  /** `undefined` where the tape is too long to hold its text. */
  passages: PassageRow[] | undefined;
  /** Set if the tape was just built from a span log. */
  built?: { fields: Partial<TapeRow>; segments: SegmentRow[] };
}

/** Brings the catalog up to date with these rows of one project, in one transaction. */
export async function indexBatch(context: IndexContext, project: string, rows: TapeRow[]): Promise<void> {
  // A trace's tape is built again only if it has new spans.
  const traces = rows
    .filter((row) => row.has_spans && row.indexed_version < row.version)
    .map(({ run }) => run);
  const logs = traces.length > 0 ? await readSpanLogs(context.database, project, traces) : undefined;
  const scannedRuns: ScannedRun[] = [];
  try {
    for (const row of rows.toSorted((a, b) => (a.run < b.run ? -1 : 1))) {
      const scanned = await readRun(context, row, logs?.get(row.run));
      if (scanned) scannedRuns.push(scanned);
    }
    await context.database.transact((transaction) => write(transaction, project, scannedRuns));
  } finally {
    for (const { tape } of scannedRuns) tape.close();
  }
}

/** `undefined` where the run has been removed or replaced meanwhile. */
async function readRun({ cache, prices, buildTape }: IndexContext, row: TapeRow, log: SpanLog | undefined) {
  if (log?.size === 0) return undefined;
  const bytes = log && (await buildTape(log.sealed)).bytes;
  const tape = bytes ? new Tape(bufferSource(bytes), `run ${row.run}`) : await cache.open(row);
  if (!tape) return undefined;
  try {
    const built = bytes && {
      fields: { epoch: newRunId(), ...extend(EMPTY_PREFIX, bytes) },
      segments: segmentsOf(row, "tape", 0, bytes),
    };
    const scanned = await scan(tape, row, prices);
    return { row, tape, built, ...scanned } satisfies ScannedRun;
  } catch (error) {
    tape.close();
    throw error;
  }
}

async function scan(tape: Tape, row: TapeRow, prices: Config["prices"]) {
  const key = { run: row.run, project: row.project };
  // The writer is on another machine, so heartbeats show whether it is alive, and its process id does not.
  const isWriterAlive = () => stageOf(row) === "live";
  const builder = new OutlineBuilder(tape, { prices, sidecar: sidecarOf(row), isWriterAlive });
  const finder = new PassageFinder(key);
  const passages = tape.bytes.size <= HELD_TEXT_BYTES ? finder.ofName(tape.header.name) : undefined;
  try {
    let count = 0;
    for (const event of tape.events()) {
      const step = builder.push(event);
      passages?.push(...finder.ofEvent(event, step));
      if (++count % EVENTS_PER_TURN === 0) await new Promise(setImmediate);
    }
  } catch (error) {
    if (!isDamage(error)) throw error;
    builder.damage = error;
  }
  for (const step of builder.scanner.openSteps()) passages?.push(...finder.ofStep(step));

  return { rows: rowsOf(key, builder.outline()), passages };
}

async function write(transaction: TeamSql, project: string, scannedRuns: ScannedRun[]): Promise<void> {
  const current: ScannedRun[] = [];
  for (const scanned of scannedRuns) if (await markIndexed(transaction, scanned)) current.push(scanned);
  if (current.length === 0) return;

  const replaced = current.filter(({ row, built }) => built && row.size > 0).map(({ row }) => row.run);
  if (replaced.length > 0) {
    await transaction.db
      .deleteFrom("segments")
      .where(ofRuns(project, replaced))
      .where("stream", "=", "tape")
      .execute();
  }
  await insertSegments(
    transaction,
    current.flatMap(({ built }) => built?.segments ?? []),
  );
  for (const { row, built } of current) if (!built && row.stage === "sealed") await compact(transaction, row);

  function* allPassages() {
    for (const { row, tape, passages } of current)
      yield* passages ?? passagesOf(tape, { run: row.run, project });
  }
  await putPassages(
    catalogPart(transaction),
    project,
    current.map(({ row }) => row.run),
    allPassages(),
  );
  await putRuns(
    catalogPart(transaction),
    project,
    current.map(({ rows }) => rows),
  );
}

/** Locks the run's row. False if another replica has indexed a later version, or the tape has been replaced. */
async function markIndexed({ db }: TeamSql, { row, tape, rows, built }: ScannedRun): Promise<boolean> {
  const delay = Math.round(
    Math.min(Math.max(INDEX_DELAY_MS, tape.bytes.size / BYTES_PER_DELAY_MS), MAX_DELAY_MS),
  );
  const isLast = sql`stage != 'live' and has_spans = 0`;
  // A running run is indexed again when its heartbeat would expire, to mark it as interrupted.
  const unlessWritten = sql.lit(rows.run.status === "running" ? liveUntil(row) : null);
  const { numUpdatedRows } = await db
    .updateTable("tapes")
    .set({
      ...built?.fields,
      indexed_version: row.version,
      delay_ms: delay,
      leased_until: 0,
      due_at: sql`case when version = ${row.version} then ${unlessWritten}
        when ${isLast} then updated_at else updated_at + ${sql.lit(delay)} end`,
    })
    .where(ofRuns(row.project, [row.run]))
    .where("epoch", "=", row.epoch)
    .where("indexed_version", "<=", row.version)
    .executeTakeFirstOrThrow();
  return numUpdatedRows > 0n;
}
