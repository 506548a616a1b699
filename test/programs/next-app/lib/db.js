import pg from "pg";

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });

let tables;
export function ready() {
  tables ??= pool.query(
    "create table if not exists messages (n serial, chat text, message jsonb); create table if not exists audit (id uuid, at timestamptz)",
  );
  return tables;
}
