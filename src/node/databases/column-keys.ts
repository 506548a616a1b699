import { isRecord } from "../../base/json.ts";

/** A tape holds each row as an object, since a credential is found by the name of its column. */

/** A result may have several columns of one name. */
export function keysOf(columns: { name: string }[]): string[] {
  const keys = new Set<string>();
  for (const { name } of columns) {
    let key = name;
    for (let count = 2; keys.has(key); count++) key = `${name} ${count}`;
    keys.add(key);
  }
  return [...keys];
}

export function keyedRow(keys: string[], list: ArrayLike<unknown>): Record<string, unknown> {
  return Object.fromEntries(keys.map((key, at) => [key, list[at]]));
}

/** Undoes `keyedRow`. A row that a fork gave has no `keys`, and may be a list or a single value. */
export function listedRow(keys: string[] | undefined, row: unknown): unknown[] {
  if (!isRecord(row)) return Array.isArray(row) ? row : [row];
  return (keys ?? Object.keys(row)).map((key) => row[key]);
}

/** Rows for the tape. `keyed` says that they were lists, as an ORM asks for. */
export function keyedRows(rows: unknown[], columns: { name: string }[]): { rows: unknown[]; keyed?: true } {
  const isList = (row: unknown): row is unknown[] => Array.isArray(row) && row.length === columns.length;
  if (rows.length === 0 || !rows.every(isList)) return { rows };
  const keys = keysOf(columns);
  return { rows: rows.map((row) => keyedRow(keys, row)), keyed: true };
}

/** Undoes `keyedRows`. */
export function listedRows(rows: unknown[], columns: { name: string }[] | null | undefined): unknown[] {
  const keys = columns?.length ? keysOf(columns) : undefined;
  return rows.map((row) => listedRow(keys, row));
}
