import { type Expression, type Kysely, type SqlBool, sql } from "kysely";
import { type Term, wordsOf } from "../words.ts";
import type { DatabaseEngine } from "./database.ts";
import type { CatalogTables, PassageRow } from "./schema.ts";

type Db = Kysely<CatalogTables>;

/** Full-text search, which is the only part of the catalog that differs between database engines. */
interface TextIndex {
  tables: string[];
  add(db: Db, rows: PassageRow[]): Promise<void>;
  /** Called before the rows of `passages` that meet the condition are deleted. */
  forget?(db: Db, condition: Expression<SqlBool>): Promise<void>;
  /** A condition on a row of `passages`. */
  matches(terms: Term[]): Expression<SqlBool>;
}

const COLUMNS = `run text not null, project text not null, digest text not null,
  step bigint not null, kind text not null, text text not null`;
const KEY = "(run, project, digest)";

const spaced = (text: string) => wordsOf(text).join(" ");

const sqlite: TextIndex = {
  tables: [
    `create table if not exists passages (id integer primary key, ${COLUMNS}, unique ${KEY})`,
    "create virtual table if not exists passage_words using fts5(words, content='', columnsize=0, tokenize='ascii')",
    // Otherwise the words of a removed run would stay in the file until some later merge.
    "insert into passage_words (passage_words, rank) values ('secure-delete', 1)",
  ],
  async add(db, rows) {
    for (const row of rows) {
      await sql`insert into passages (run, project, digest, step, kind, text)
        values (${row.run}, ${row.project}, ${row.digest}, ${row.step}, ${row.kind}, ${row.text})`.execute(
        db,
      );
      await sql`insert into passage_words (rowid, words) values (last_insert_rowid(), ${spaced(row.text)})`.execute(
        db,
      );
    }
  },
  async forget(db, condition) {
    const page = (after: number) =>
      sql<{ id: number; text: string }>`select id, text from passages
        where id in (select id from passages where ${condition} and id > ${after} order by id limit 1000)
        order by id`.execute(db);
    for (let { rows } = await page(0); rows.length > 0; { rows } = await page(rows.at(-1)?.id ?? 0)) {
      for (const { id, text } of rows) {
        await sql`insert into passage_words (passage_words, rowid, words)
          values ('delete', cast(${id} as integer), ${spaced(text)})`.execute(db);
      }
    }
  },
  matches(terms) {
    const query = terms.map(({ words, isPrefix }) => `"${words.join(" ")}"${isPrefix ? "*" : ""}`).join(" ");
    return sql`passages.id in (select rowid from passage_words where passage_words match ${query})`;
  },
};

const postgres: TextIndex = {
  tables: [
    `create table if not exists passages (${COLUMNS}, words tsvector not null, primary key ${KEY})`,
    "create index if not exists passages_by_word on passages using gin (words)",
  ],
  async add(db, rows) {
    const values = rows.map((row) => ({ ...row, words: sql<string>`${tsvectorOf(row.text)}::tsvector` }));
    await db.insertInto("passages").values(values).execute();
  },
  matches(terms) {
    const phrases = terms.map(({ words, isPrefix }) => `(${words.join(" <-> ")}${isPrefix ? ":*" : ""})`);
    return sql`passages.words @@ ${phrases.join(" & ")}::tsquery`;
  },
};

/** Version 19.2 has no text index, so a search reads the project's words. */
const cockroach: TextIndex = {
  tables: [`create table if not exists passages (${COLUMNS}, words text not null, primary key ${KEY})`],
  async add(db, rows) {
    const values = rows.map((row) => ({ ...row, words: ` ${spaced(row.text)} ` }));
    await db.insertInto("passages").values(values).execute();
  },
  matches(terms) {
    const found = terms.map(
      ({ words, isPrefix }) =>
        sql`strpos(passages.words, ${` ${words.join(" ")}${isPrefix ? "" : " "}`}) > 0`,
    );
    return sql`${sql.join(found, sql` and `)}`;
  },
};

export const TEXT_INDEXES: Record<DatabaseEngine, TextIndex> = { sqlite, postgres, cockroach };

/** Built by hand, since `to_tsvector` would split the words again by its own rules. The words need no quoting. */
function tsvectorOf(text: string): string {
  return wordsOf(text)
    .map((word, index) => `${word}:${index + 1}`)
    .join(" ");
}
