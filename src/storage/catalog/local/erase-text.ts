import { sql } from "kysely";
import { catalogPart } from "../sql/database.ts";
import { deletePassages, ofRuns } from "../sql/write.ts";
import type { LocalDatabase } from "./catalog-file.ts";
import { LOCAL_PROJECT } from "./source.ts";

/** Erasing a word from the text index is slow, so one transaction takes only this much, and holds the lock briefly. */
const PASSAGES_PER_TRANSACTION = 200;
const CHARACTERS_PER_TRANSACTION = 50_000;

/** Erases some of the text of removed runs. Resolves to false where there was none left. */
export async function eraseSomeText(database: LocalDatabase): Promise<boolean> {
  // Fast path, without the write lock: no run was removed.
  if (!(await database.db.selectFrom("removed").select("run").limit(1).executeTakeFirst())) return false;

  await database.transact(async (transaction) => {
    const { db } = transaction;
    const removed = await db.selectFrom("removed").select("run").limit(PASSAGES_PER_TRANSACTION).execute();
    if (removed.length === 0) return;
    const runs = removed.map(({ run }) => run);
    const passages = await db
      .selectFrom("passages")
      .select([sql<number>`id`.as("id"), sql<number>`length(text)`.as("length")])
      .where(ofRuns(LOCAL_PROJECT, runs))
      .limit(PASSAGES_PER_TRANSACTION)
      .execute();

    const ids: number[] = [];
    let characters = 0;
    for (const { id, length } of passages) {
      if (characters >= CHARACTERS_PER_TRANSACTION) break;
      ids.push(id);
      characters += length;
    }
    if (ids.length > 0) await deletePassages(catalogPart(transaction), sql`id in (${sql.join(ids)})`);
    await db
      .deleteFrom("removed")
      .where("run", "in", runs)
      .where(sql<boolean>`not exists (select 1 from passages where passages.run = removed.run)`)
      .execute();
  });
  return true;
}
