import { createHash, randomBytes } from "node:crypto";
import { RetakeError } from "../../base/errors.ts";
import type { Role, TeamDatabase } from "./schema.ts";

const PROJECT_NAME = /^[\p{L}\p{N}][\p{L}\p{N} ._-]{0,63}$/u;
export const SIGN_IN_SECONDS = 14 * 24 * 3600;

/** What a key allows. `id` names the key in lists and logs, and is not secret. */
export interface Grant {
  id: string;
  project: string;
  role: Role;
}

export interface KeyInfo extends Grant {
  label: string | null;
  createdAt: string;
  revokedAt: string | null;
}

/** Access keys, and the browser sign-ins made with them. Only hashes of keys and sign-in tokens are stored. */
export class Keys {
  readonly #db: TeamDatabase["db"];

  constructor({ db }: TeamDatabase) {
    this.#db = db;
  }

  /** A project is created with its first key. */
  async create(project: string, role: Role, label?: string): Promise<Grant & { key: string }> {
    if (!PROJECT_NAME.test(project)) {
      throw new RetakeError("bad_usage", `${JSON.stringify(project)} cannot be a project's name`, {
        hint: "Use up to 64 letters, digits, spaces, dots, dashes and underscores.",
      });
    }
    const id = randomBytes(6).toString("hex");
    const key = `rtk_${id}_${newSecret()}`;
    await this.#db
      .insertInto("access_keys")
      .values({ id, hash: hashOf(key), project, role, label, created_at: Date.now() })
      .execute();
    return { id, project, role, key };
  }

  async list(): Promise<KeyInfo[]> {
    const rows = await this.#db.selectFrom("access_keys").selectAll().orderBy("created_at").execute();
    return rows.map(({ id, project, role, label, created_at, revoked_at }) => ({
      id,
      project,
      role,
      label,
      createdAt: new Date(created_at).toISOString(),
      revokedAt: revoked_at === null ? null : new Date(revoked_at).toISOString(),
    }));
  }

  /** Takes the key's id, or the key itself. Browsers that signed in with it are signed out. */
  async revoke(idOrKey: string): Promise<Grant> {
    const revoked = await this.#db
      .updateTable("access_keys")
      .set((eb) => ({ revoked_at: eb.fn.coalesce("revoked_at", eb.lit(Date.now())) }))
      .where((eb) => eb("id", "=", idOrKey).or("hash", "=", hashOf(idOrKey)))
      .returning(["id", "project", "role"])
      .executeTakeFirst();
    if (revoked) return revoked;
    throw new RetakeError("bad_usage", "There is no such key", {
      hint: "`retake keys list` shows their ids.",
    });
  }

  grantOfKey(key: string): Promise<Grant | undefined> {
    return this.#grants().where("hash", "=", hashOf(key)).executeTakeFirst();
  }

  grantOfSignIn(token: string): Promise<Grant | undefined> {
    return this.#grants()
      .innerJoin("sessions", "sessions.key_id", "access_keys.id")
      .where("sessions.hash", "=", hashOf(token))
      .where("sessions.expires_at", ">", Date.now())
      .executeTakeFirst();
  }

  /** Returns the token for the browser's cookie, so that the browser need not keep the key. */
  async signIn({ id }: Grant): Promise<string> {
    const token = newSecret();
    const now = Date.now();
    await this.#db.deleteFrom("sessions").where("expires_at", "<=", now).execute();
    await this.#db
      .insertInto("sessions")
      .values({ hash: hashOf(token), key_id: id, expires_at: now + SIGN_IN_SECONDS * 1000 })
      .execute();
    return token;
  }

  async signOut(token: string): Promise<void> {
    await this.#db.deleteFrom("sessions").where("hash", "=", hashOf(token)).execute();
  }

  #grants() {
    return this.#db
      .selectFrom("access_keys")
      .select(["id", "project", "role"])
      .where("revoked_at", "is", null);
  }
}

function newSecret(): string {
  return randomBytes(24).toString("hex");
}

/** A fast hash is enough, because the secrets are 192 random bits and cannot be guessed. */
function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}
