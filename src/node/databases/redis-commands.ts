import type { Meaning, Query } from "./statement.ts";

/** What Redis commands mean, whichever driver sends them. */

/** A command's name, and then its arguments. */
export type RedisCommand = readonly unknown[];

const words = (list: string) => new Set(list.trim().split(/\s+/));

/** A command that is not listed is taken for a write. A subscription changes no data, so it counts as a read. */
const READS = words(`
  GET GETRANGE MGET STRLEN SUBSTR LCS GETBIT BITCOUNT BITPOS BITFIELD_RO PFCOUNT
  EXISTS TYPE TTL PTTL EXPIRETIME PEXPIRETIME KEYS SCAN RANDOMKEY DBSIZE DUMP SORT_RO
  HGET HMGET HGETALL HKEYS HVALS HLEN HEXISTS HSTRLEN HSCAN HRANDFIELD HTTL HPTTL HEXPIRETIME HPEXPIRETIME
  LINDEX LLEN LRANGE LPOS SCARD SISMEMBER SMISMEMBER SMEMBERS SRANDMEMBER SSCAN SDIFF SINTER SINTERCARD SUNION
  ZCARD ZCOUNT ZLEXCOUNT ZSCORE ZMSCORE ZRANK ZREVRANK ZRANGE ZREVRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE ZRANGEBYLEX
  ZREVRANGEBYLEX ZRANDMEMBER ZSCAN ZDIFF ZINTER ZINTERCARD ZUNION XLEN XRANGE XREVRANGE XREAD XPENDING
  GEODIST GEOHASH GEOPOS GEOSEARCH GEORADIUS_RO GEORADIUSBYMEMBER_RO EVAL_RO EVALSHA_RO FCALL_RO
  PING ECHO TIME INFO ROLE LASTSAVE COMMAND OBJECT PUBSUB XINFO
  SUBSCRIBE PSUBSCRIBE SSUBSCRIBE UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE
  ACL|WHOAMI CLIENT|ID CLIENT|INFO CLIENT|LIST CLIENT|GETNAME CONFIG|GET MEMORY|USAGE MEMORY|STATS SCRIPT|EXISTS
  FUNCTION|LIST MODULE|LIST CLUSTER|INFO CLUSTER|NODES CLUSTER|SLOTS CLUSTER|SHARDS CLUSTER|KEYSLOT
  SENTINEL|MASTER SENTINEL|MASTERS SENTINEL|REPLICAS SENTINEL|SENTINELS SENTINEL|GET-MASTER-ADDR-BY-NAME
  JSON.GET JSON.MGET JSON.TYPE JSON.ARRLEN JSON.ARRINDEX JSON.OBJKEYS JSON.OBJLEN JSON.STRLEN
  FT.SEARCH FT.AGGREGATE FT.HYBRID FT.INFO FT._LIST FT.EXPLAIN FT.TAGVALS FT.SUGGET FT.SPELLCHECK
  VSIM VEMB VCARD VDIM VINFO VGETATTR VISMEMBER VLINKS VRANDMEMBER
  TS.GET TS.MGET TS.RANGE TS.REVRANGE TS.MRANGE TS.MREVRANGE TS.INFO TS.QUERYINDEX
  BF.EXISTS BF.MEXISTS BF.INFO BF.CARD CF.EXISTS CF.MEXISTS CF.COUNT CMS.QUERY TOPK.QUERY TOPK.LIST
`);
const SETTINGS = words("SELECT AUTH HELLO RESET READONLY READWRITE CLIENT|SETNAME CLIENT|SETINFO");
const OTHER_CONTROLS = words("WATCH UNWATCH ASKING QUIT");
const WITH_SUBCOMMAND = words("ACL CLIENT CLUSTER CONFIG FUNCTION MEMORY MODULE SCRIPT SENTINEL");
const WITH_FIELDS = words("HSET HSETNX HMSET");
const WITH_SCRIPT = /^(EVAL|EVALSHA|FCALL)(_RO)?$/;
const WITH_PASSWORD = words("AUTH HELLO MIGRATE ACL|SETUSER CONFIG|SET SENTINEL|SET SENTINEL|CONFIG");
const TRANSACTION: Record<string, Meaning["change"]> = {
  MULTI: "begin",
  EXEC: "commit",
  DISCARD: "rollback",
};

/** As the tables have it: `GET`, or `CLIENT|LIST`. */
function idOf([first, second]: RedisCommand): string {
  const name = String(first).toUpperCase();
  return WITH_SUBCOMMAND.has(name) && second !== undefined ? `${name}|${String(second).toUpperCase()}` : name;
}

/** Whether its arguments may hold a password. They are then kept off the tape. */
export function holdsPassword(command: RedisCommand): boolean {
  return WITH_PASSWORD.has(idOf(command));
}

/** `isQueued`: it follows a `MULTI` that was sent by itself, so it is a part of that write. */
export function queryOfCommand(command: RedisCommand, { isQueued = false } = {}): Query {
  const id = idOf(command);
  const name = id.replace("|", " ");
  // A script decides what its command does, so it is part of the text.
  const hasScript = WITH_SCRIPT.test(id);
  const text = hasScript ? `${name} ${command[1]}` : name;
  const args = WITH_PASSWORD.has(id) ? [] : command.slice(hasScript || name !== id ? 2 : 1);
  const params = WITH_FIELDS.has(id) ? withNamedFields(args) : args;
  const ofTransaction = TRANSACTION[id];
  if (ofTransaction) return { name, text, params, access: "write", change: ofTransaction };
  if (isQueued) return { name, text: `${text} (queued)`, params, access: "write" };
  if (SETTINGS.has(id)) return { name, text, params, access: "control", change: "session" };
  if (READS.has(id)) return { name, text, params, access: "read" };
  if (OTHER_CONTROLS.has(id)) return { name, text, params, access: "control" };
  // A script's first argument is the number of its keys.
  const key = hasScript ? (Number(args[0]) > 0 ? args[1] : undefined) : args[0];
  return { name, text, params, key: key?.toString(), access: "write" };
}

/** A secret is found by the name of its field. */
function withNamedFields([key, ...pairs]: unknown[]): unknown[] {
  const entries = pairs.flatMap((field, index) => (index % 2 === 0 ? [[field, pairs[index + 1]]] : []));
  const isNamed = entries.every(([field]) => typeof field === "string");
  return isNamed ? [key, Object.fromEntries(entries)] : [key, ...pairs];
}

/** A pipeline or a transaction is one step, so that a fork sends all of it or none. */
export function queryOfBatch(commands: readonly RedisCommand[]): Query {
  const queries = commands.map((command) => queryOfCommand(command));
  const isRead = queries.every(
    ({ access, name }) => access === "read" || name === "MULTI" || name === "EXEC",
  );
  return {
    name: queries[0]?.name === "MULTI" ? "MULTI" : "PIPELINE",
    text: queries.map(({ text }) => text).join("; "),
    params: queries.map(({ params }) => params),
    key: queries.find(({ key }) => key !== undefined)?.key,
    access: isRead ? "read" : "write",
  };
}
