import type { Patch } from "../patching/patch.ts";
import { betterSqlite3 } from "./better-sqlite3.ts";
import { ioredis } from "./ioredis.ts";
import { libsql } from "./libsql.ts";
import { libsqlClient } from "./libsql-client.ts";
import { mysql2 } from "./mysql2.ts";
import { pg } from "./pg.ts";
import { postgres } from "./postgres.ts";
import { redis } from "./redis.ts";

/** The patches of each database driver. */
export const databases: Patch[] = [
  betterSqlite3,
  ioredis,
  libsql,
  libsqlClient,
  mysql2,
  pg,
  postgres,
  redis,
].flat();
