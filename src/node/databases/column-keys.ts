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

/** Rows for the tape. `keyed` says that they were lists, as an ORM asks for. */
export function keyedRows(rows: unknown[], columns: { name: string }[]): { rows: unknown[]; keyed?: true } {
  const isList = (row: unknown): row is unknown[] => Array.isArray(row) && row.length === columns.length;
  if (rows.length === 0 || !rows.every(isList)) return { rows };
  const keys = keysOf(columns);
  return { rows: rows.map((row) => Object.fromEntries(keys.map((key, at) => [key, row[at]]))), keyed: true };
}

/** Undoes `keyedRows`. The rows that a fork gives have no `columns`, and keep the order of their keys. */
export function listedRows(rows: unknown[], columns: { name: string }[] | null | undefined): unknown[] {
  const keys = columns?.length ? keysOf(columns) : undefined;
  return (rows as Record<string, unknown>[]).map((row) => keys?.map((key) => row[key]) ?? Object.values(row));
}
