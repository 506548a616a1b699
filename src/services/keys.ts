import { RetakeError } from "../base/errors.ts";
import { openTeamDatabase } from "../storage/sql/database.ts";
import { type Grant, type KeyInfo, Keys } from "../storage/sql/keys.ts";
import type { Role } from "../storage/sql/schema.ts";

/** A team server's access keys. `db` is the database's URL, or `undefined` for a server over the local store. */

export interface KeyRequest {
  project: string;
  role: Role;
  label?: string | undefined;
}

/** Only a hash of the key is stored, so this is the one time that it can be read. */
export function createAccessKey(
  db: string | undefined,
  { project, role, label }: KeyRequest,
): Promise<Grant & { key: string }> {
  return withKeys(db, async (keys) => {
    const other = db === undefined && (await keys.list()).find((key) => key.project !== project);
    if (other) {
      throw new RetakeError("bad_usage", `A store holds one project, and this one's is "${other.project}"`, {
        hint: "Several projects need a database: --db postgres://… or --db sqlite:FILE.",
      });
    }
    return keys.create(project, role, label);
  });
}

export function listAccessKeys(db: string | undefined): Promise<KeyInfo[]> {
  return withKeys(db, (keys) => keys.list());
}

export function revokeAccessKey(db: string | undefined, idOrKey: string): Promise<Grant> {
  return withKeys(db, (keys) => keys.revoke(idOrKey));
}

async function withKeys<Result>(
  db: string | undefined,
  use: (keys: Keys) => Promise<Result>,
): Promise<Result> {
  const database = await openTeamDatabase(db);
  try {
    return await use(new Keys(database));
  } finally {
    await database.close();
  }
}
