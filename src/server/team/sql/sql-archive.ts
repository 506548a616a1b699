import type { JsonObject } from "../../../base/json.ts";
import { ofRuns } from "../../../storage/catalog/sql/write.ts";
import {
  type Archive,
  EMPTY_PREFIX,
  extend,
  isSamePrefix,
  type Prefix,
  type RemoteTape,
  type Stage,
} from "../../../storage/remote/protocol.ts";
import type { TapeRow, TeamDatabase } from "../schema.ts";
import type { Indexing } from "./indexer.ts";
import { insertSegments, readTape, segmentsOf } from "./segments.ts";
import { newTapeRow, removeTapes, selectTape, sidecarOf, written } from "./tapes.ts";

export class SqlArchive implements Archive {
  readonly #database: TeamDatabase;
  readonly #indexer: Indexing;
  readonly #project: string;

  constructor(database: TeamDatabase, indexer: Indexing, project: string) {
    this.#database = database;
    this.#indexer = indexer;
    this.#project = project;
  }

  /** The run's row, once its tape has been built from any spans that are due. */
  async row(id: string): Promise<TapeRow | undefined> {
    let row = await selectTape(this.#database, this.#project, id);
    if (row?.has_spans && row.indexed_version < row.version) {
      await this.#indexer.catchUp(this.#project, id);
      row = await selectTape(this.#database, this.#project, id);
    }
    return row?.size ? row : undefined;
  }

  async state(id: string): Promise<RemoteTape | undefined> {
    const row = await this.row(id);
    return row && remoteTape(row);
  }

  async append(id: string, after: Prefix, bytes: Buffer, stage: Stage): Promise<RemoteTape | undefined> {
    const project = this.#project;
    const grown = { ...extend(after, bytes), stage };
    const segments = segmentsOf({ run: id, project }, "tape", after.size, bytes);
    return this.#database.transact(async (transaction) => {
      const { db } = transaction;
      const claim = isSamePrefix(after, EMPTY_PREFIX)
        ? db
            .insertInto("tapes")
            .values(newTapeRow(id, project, grown))
            .onConflict((conflict) => conflict.columns(["run", "project"]).doNothing())
            .returningAll()
        : db
            .updateTable("tapes")
            .set({ ...grown, ...written({ isLast: stage !== "live" }) })
            .where(ofRuns(project, [id]))
            .where("size", "=", after.size)
            .where("checksum", "=", after.checksum)
            .where("stage", "!=", "sealed")
            .returningAll();
      const row = await claim.executeTakeFirst();
      if (row) await insertSegments(transaction, segments);
      return row && remoteTape(row);
    });
  }

  async read(id: string, offset: number): Promise<Buffer> {
    const row = await selectTape(this.#database, this.#project, id);
    return row ? readTape(this.#database, row, offset) : Buffer.alloc(0);
  }

  updateSidecar(id: string, fields: JsonObject): Promise<void> {
    return this.#database.transact(async ({ db }) => {
      const own = db.updateTable("tapes").where(ofRuns(this.#project, [id]));
      const row = await own
        .set(written({ isLast: true }))
        .returningAll()
        .executeTakeFirst();
      if (row) await own.set("sidecar", JSON.stringify({ ...sidecarOf(row), ...fields })).execute();
    });
  }

  async remove(id: string): Promise<void> {
    await removeTapes(this.#database, this.#project, [id]);
  }
}

function remoteTape(row: TapeRow): RemoteTape {
  const { run, size, checksum, stage } = row;
  return { id: run, size, checksum, stage, sidecar: sidecarOf(row) };
}
