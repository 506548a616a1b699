import { type Expression, type Kysely, type SqlBool, sql } from "kysely";
import { type Term, wordsOf } from "../words.ts";
import type { DatabaseEngine, Sql } from "./database.ts";
import type { CatalogTables, PassageRow } from "./schema.ts";

type Db = Kysely<CatalogTables>;

/** Full-text search, which is the only part of the catalog that differs between database engines. */
interface TextIndex {
  tables: string[];
  add(db: Db, rows: PassageRow[]): Promise<void>;
  /** Called before the rows of `passages` that meet the condition are deleted. */
  forget?(db: Db, condition: Expression<SqlBool>): Promise<void>;
  /** Statements that empty the index, in whichever form a release left it, and keep the passages. */
  reset: string[];
  /** Indexes rows of `passages` again, after `reset`. */
  restore(db: Db, rows: PassageRow[]): Promise<void>;
  /** A condition on a row of `passages`. */
  matches(terms: Term[]): Expression<SqlBool>;
}

const COLUMNS = `run text not null, project text not null, digest text not null,
  step bigint not null, kind text not null, text text not null`;
const KEY = "(run, project, digest)";
const PASSAGES_PER_PAGE = 200;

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
  reset: ["insert into passage_words (passage_words) values ('delete-all')"],
  async restore(db, rows) {
    for (const { run, project, digest, text } of rows) {
      await sql`insert into passage_words (rowid, words) select id, ${spaced(text)} from passages
        where run = ${run} and project = ${project} and digest = ${digest}`.execute(db);
    }
  },
  matches(terms) {
    const query = terms.map(({ words, isPrefix }) => `"${words.join(" ")}"${isPrefix ? "*" : ""}`).join(" ");
    return sql`passages.id in (select rowid from passage_words where passage_words match ${query})`;
  },
};

/** Version 19.2 has no text index, so a search reads the project's words. */
const cockroach: TextIndex = {
  tables: [`create table if not exists passages (${COLUMNS}, words text not null, primary key ${KEY})`],
  async add(db, rows) {
    await insertWithWords(db, rows).execute();
  },
  reset: [],
  async restore(db, rows) {
    await insertWithWords(db, rows)
      .onConflict((conflict) =>
        conflict.columns(["run", "project", "digest"]).doUpdateSet({ words: sql`excluded.words` }),
      )
      .execute();
  },
  matches(terms) {
    const found = terms.map(
      ({ words, isPrefix }) =>
        sql`strpos(passages.words, ${` ${words.join(" ")}${isPrefix ? "" : " "}`}) > 0`,
    );
    return sql`${sql.join(found, sql` and `)}`;
  },
};

/** `to_tsvector` is not used, since it would split the words again by its own rules. */
const WORD_SET = "array_to_tsvector(string_to_array(btrim(words), ' '))";
const WORD_INDEX = `create index if not exists passages_by_word on passages using gin (${WORD_SET})`;

/**
 * The index finds the passages that hold every word, and their order is then checked as on CockroachDB. PostgreSQL's
 * own phrase search keeps only the first 255 positions of a word.
 */
const postgres: TextIndex = {
  ...cockroach,
  tables: [...cockroach.tables, WORD_INDEX],
  reset: [
    "alter table passages drop column words",
    "alter table passages add column words text not null default ''",
    "alter table passages alter column words drop default",
    WORD_INDEX,
  ],
  matches(terms) {
    // A word holds no quote or backslash.
    const all = terms.map(({ words, isPrefix }) => `'${words.join("' & '")}'${isPrefix ? ":*" : ""}`);
    return sql`${sql.raw(WORD_SET)} @@ ${all.join(" & ")}::tsquery and ${cockroach.matches(terms)}`;
  },
};

export const TEXT_INDEXES: Record<DatabaseEngine, TextIndex> = { sqlite, postgres, cockroach };

/** Splits every stored passage into words again. Safe to rerun. */
export async function rebuildTextIndex({ db, engine }: Sql): Promise<void> {
  const index = TEXT_INDEXES[engine];
  for (const statement of index.reset) await sql.raw(statement).execute(db);

  const pageAfter = ({ run, project, digest }: Pick<PassageRow, "run" | "project" | "digest">) =>
    sql<PassageRow>`select run, project, digest, step, kind, text from passages
      where ${sql.raw(KEY)} > (${run}, ${project}, ${digest})
      order by run, project, digest limit ${sql.lit(PASSAGES_PER_PAGE)}`.execute(db);
  for (let after = { run: "", project: "", digest: "" }; ; ) {
    const { rows } = await pageAfter(after);
    const last = rows.at(-1);
    if (!last) return;
    await index.restore(db, rows);
    after = last;
  }
}

function insertWithWords(db: Db, rows: PassageRow[]) {
  return db.insertInto("passages").values(rows.map((row) => ({ ...row, words: ` ${spaced(row.text)} ` })));
}
