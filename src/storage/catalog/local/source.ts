import { statSync } from "node:fs";
import { crc32 } from "node:zlib";
import type { Config } from "../../config.ts";
import { readHeader } from "../../find-run.ts";
import { isWriterAlive } from "../../liveness.ts";
import type { Store } from "../../store.ts";
import { inBatches, type Sql } from "../sql/database.ts";
import type { Depth } from "../sql/sql-catalog.ts";
import type { LocalTables } from "./catalog-file.ts";

/** A store holds the runs of one project. */
export const LOCAL_PROJECT = "";

const WHILE_LIVE = ":live";

export interface SyncOptions {
  depth: Depth;
  prices: Config["prices"];
  onProgress?: ((done: number, total: number) => void) | undefined;
}

export interface Source {
  store: Store;
  /** A checksum of the prices, and of the version that reads the tapes. */
  basis: number;
}

/** Changes whenever the run's rows would. Call it before reading the tape. `undefined` if the tape was removed. */
export function stampOf({ store, basis }: Source, id: string): string | undefined {
  const stat = statSync(store.tapePath(id), { throwIfNoEntry: false });
  return stat && `${stat.size}:${stat.mtimeMs}:${crc32(JSON.stringify(store.sidecar(id)), basis)}`;
}

/** Marks the stamp of a running run. It is valid only while the writer lives, since a kill does not change the tape. */
export function whileLive(stamp: string): string {
  return stamp + WHILE_LIVE;
}

/** The runs among `ids` that have changed since they were indexed. */
export async function staleAmong({ db }: Sql<LocalTables>, source: Source, ids: string[]): Promise<string[]> {
  const stale: string[] = [];
  for (const batch of inBatches(ids)) {
    const rows = await db.selectFrom("sources").select(["run", "stamp"]).where("run", "in", batch).execute();
    const stamps = new Map(rows.map(({ run, stamp }) => [run, stamp]));
    stale.push(...batch.filter((id) => !isCurrent(source, id, stamps.get(id))));
  }
  return stale;
}

function isCurrent(source: Source, id: string, indexed: string | undefined): boolean {
  try {
    const stamp = stampOf(source, id);
    if (stamp === undefined || indexed !== whileLive(stamp)) return indexed === stamp;
    return isWriterAlive(readHeader(source.store.tapePath(id)));
  } catch {
    // Indexing the run again records the error.
    return false;
  }
}
