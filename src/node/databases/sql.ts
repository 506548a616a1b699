import type { Meaning } from "./statement.ts";

/** Reads just enough of SQL to name a statement, and to tell one that is known to be a read. */

export type Dialect = "postgres" | "mysql" | "sqlite";

const WORD = String.raw`[\p{L}_][\p{L}\p{N}_$]*`;
const QUOTED = `'[^']*'?|"[^"]*"?`;
const BLOCK_COMMENT = String.raw`/\*[^]*?(?:\*/|$)`;
const tokenPattern = (comment: string, quoted: string) =>
  new RegExp(String.raw`(?<comment>${comment})|${quoted}|${WORD}|\S`, "gu");
const TOKENS: Record<Dialect, RegExp> = {
  postgres: tokenPattern(
    String.raw`--[^\n\r]*|${BLOCK_COMMENT}`,
    String.raw`[eE]'[^'\\]*(?:(?:\\[^]|'')[^'\\]*)*'?|\$(?<tag>[\p{L}_][\p{L}\p{N}_]*|)\$[^]*?(?:\$\k<tag>\$|$)|${QUOTED}`,
  ),
  mysql: tokenPattern(
    String.raw`(?:--(?=\s)|#)[^\n]*|${BLOCK_COMMENT}`,
    String.raw`'[^'\\]*(?:\\[^][^'\\]*)*'?|"[^"\\]*(?:\\[^][^"\\]*)*"?|\x60[^\x60]*\x60?`,
  ),
  sqlite: tokenPattern(
    String.raw`--[^\n]*|${BLOCK_COMMENT}`,
    String.raw`${QUOTED}|\x60[^\x60]*\x60?|\[[^\]]*\]?`,
  ),
};
/** MySQL runs the code in `/*!`, and PostgreSQL nests comments. */
const UNCLEAR_COMMENT = /^\/\*(M?!|.*\/\*)/s;

/** The patterns below see one statement in upper case, with one space between tokens, and each quoted token empty. */
const READ = /^(\( )*(SELECT|WITH|VALUES|TABLE|SHOW|DESCRIBE|DESC|EXPLAIN)\b/;
const WRITING_CLAUSE =
  /(?<!\. |\bAS )\b(INTO|UPDATE|DELETE|MERGE|INSERT(?! \()|FOR (KEY )?SHARE|LOCK IN SHARE MODE)\b/;
/** Functions whose effect a read-only transaction allows, or hides. */
const WRITING_FUNCTION =
  /\b(NEXTVAL|SETVAL|SET_CONFIG|DBLINK\w*|LO_(?!GET)\w+|HTTP(_\w+)?|(GET|RELEASE)_LOCK|LOAD_EXTENSION|PG_(NOTIFY|(TRY_)?ADVISORY\w+|(TERMINATE|CANCEL)_BACKEND|RELOAD_CONF|PROMOTE|(STAT_\w*)?RESET\w*|(CREATE|DROP|COPY|SWITCH|ROTATE|LOGICAL|REPLICATION|BACKUP|WAL_REPLAY|FILE)_\w+)) \(/;
/** A word before a parenthesis, unless it names a list of columns, as in `WITH a (n) AS (` or `AS a (n)`. */
const CALL = /(?<!\bAS )(?<![^ ])([\p{L}_][^ ]*|'') \((?![^()]*\) AS \()/gu;
/** Keywords, types and common built-in functions. */
const CHANGES_NOTHING = new RegExp(
  `^(${`SELECT FROM JOIN LATERAL ON USING WHERE HAVING AND OR NOT IN EXISTS ANY ALL SOME AS BY OVER FILTER GROUP DISTINCT
    UNION INTERSECT EXCEPT VALUES CASE WHEN THEN ELSE BETWEEN I?LIKE LIMIT OFFSET MATERIALIZED ARRAY ROW CAST INDEX
    MATCH AGAINST (VAR)?CHAR NUMERIC DECIMAL TIMESTAMP(TZ)? VECTOR COUNT SUM MIN MAX AVG COALESCE NULLIF IF(NULL)?
    GREATEST LEAST ROUND FLOOR CEIL ABS RAND(OM)? LOWER UPPER LENGTH TRIM LEFT RIGHT SUBSTR(ING)? REPLACE CONCAT(_WS)?
    NOW DATE(_TRUNC|_PART|_FORMAT)? EXTRACT TO_(CHAR|JSONB?|TIMESTAMP|TSVECTOR) \\w*TO_TSQUERY TS_RANK(_CD)? UNNEST
    (ARRAY|STRING)_AGG GROUP_CONCAT JSONB?_(AGG|BUILD_\\w+|ARRAY\\w*|OBJECT\\w*|EXTRACT\\w*|EACH\\w*) ROW_(NUMBER|TO_JSON)
    RANK GENERATE_SERIES CURRENT_(SETTING|SCHEMA|DATABASE) VERSION`.replace(/\s+/g, "|")})$`,
);
const EXPLAINED_WRITE = /^EXPLAIN .*\b(CREATE|EXECUTE|DECLARE|REFRESH)\b/;
const READING_PRAGMA =
  /^PRAGMA (\w+ \. )?((TABLE|INDEX|FOREIGN_KEY|DATABASE)_(X?INFO|LIST)\b.*|\w+_(VERSION|MODE|KEYS|SIZE|COUNT))$/;
const SETTING_PRAGMA =
  /^PRAGMA (\w+ \. )?(FOREIGN_KEYS|BUSY_TIMEOUT|SYNCHRONOUS|CACHE_SIZE|TEMP_STORE|MMAP_SIZE|CASE_SENSITIVE_LIKE|RECURSIVE_TRIGGERS) [=(]/;
/** A setting that reaches beyond its connection, runs a query, or changes what a transaction is. */
const UNSAFE_SETTING =
  /^SET (DEFAULT ROLE|STATEMENT|PASSWORD)\b|\b(GLOBAL|PERSIST\w*|AUTOCOMMIT|\w*READ_ONLY|SELECT)\b|\w \(/;
const SET_CONFIG = /^SELECT( ,)?( (PG_CATALOG \. )?SET_CONFIG \( [^()]* \)( AS \S+)?( ,)?)+$/;

const CHANGES: [RegExp, Meaning["change"]][] = [
  [/^(BEGIN(?! NOT ATOMIC)|START TRANSACTION)\b/, "begin"],
  [/^(SAVEPOINT|RELEASE|ROLLBACK( \w+)? TO|SET (TRANSACTION|CONSTRAINTS))\b/, "savepoint"],
  [/^(COMMIT|END)( WORK| TRANSACTION)?$/, "commit"],
  [/^(ROLLBACK|ABORT)( WORK| TRANSACTION)?$/, "rollback"],
  [/^SET LOCAL\b/, "local"],
  [/^(SET|USE|DISCARD|DEALLOCATE|UNLISTEN|RESET(?! (MASTER|SLAVE|REPLICA|BINARY)))\b/, "session"],
  [SETTING_PRAGMA, "session"],
];
const BEFORE_TABLE = /^(FROM|INTO|UPDATE|TABLE|INDEX|VIEW|TRUNCATE|COPY|CALL|PRAGMA)$/i;
const NO_TABLE = /^(IF|NOT|EXISTS|ONLY|TABLE|OR|IGNORE|REPLACE|CONCURRENTLY|LATERAL)$/i;
const VERB = /^(SELECT|INSERT|UPDATE|DELETE|MERGE)$/i;
const MAX_CACHED = 500;
const MAX_CACHED_LENGTH = 4096;

const cache = new Map<string, Meaning>();

/** The name and class of `text`, which may hold several statements. */
export function meaningOfSql(text: string, dialect: Dialect): Meaning {
  if (text.length > MAX_CACHED_LENGTH) return read(text, dialect);
  const key = `${dialect} ${text}`;
  const meaning = cache.get(key) ?? read(text, dialect);
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(key, meaning);
  return meaning;
}

function read(text: string, dialect: Dialect): Meaning {
  let isUnclear = false;
  let current: string[] = [];
  const all = [current];
  for (const { 0: token, groups } of text.matchAll(TOKENS[dialect])) {
    if (groups?.comment) isUnclear ||= UNCLEAR_COMMENT.test(token);
    else if (token !== ";") current.push(token);
    else {
      current = [];
      all.push(current);
    }
  }
  const statements = all.filter((tokens) => tokens.length > 0);
  const parts = statements.map((tokens) => classOf(tokens, dialect));
  const name = nameOf(statements[0] ?? []);
  const last = parts.findLast(({ change }) => /begin|commit|rollback/.test(change ?? ""))?.change;
  const [first] = parts;
  if (!first) return { name, access: isUnclear ? "write" : "read" };
  const isUniform = parts.every(({ access, change }) => access === first.access && change === first.change);
  if (isUniform && !isUnclear) return { name, ...(parts.find(({ mayWrite }) => mayWrite) ?? first) };
  const isControl = !isUnclear && parts.every(({ access }) => access === "control");
  return { name, access: isControl && last ? "control" : "write", change: last };
}

function classOf(tokens: string[], dialect: Dialect): Omit<Meaning, "name"> {
  const isQuoted = (token: string) => token.length > 1 && /['"`\]]$|^\$/.test(token);
  const words = tokens.map((token) => (isQuoted(token) ? "''" : token.toUpperCase())).join(" ");
  if (SET_CONFIG.test(words) && !/read_only/i.test(tokens.join(" ")))
    return { access: "control", change: / FALSE \)/.test(words) ? "session" : "local" };
  const change = CHANGES.find(([pattern]) => pattern.test(words))?.[1];
  if (change)
    return words.startsWith("SET ") && UNSAFE_SETTING.test(words) ? WRITE : { access: "control", change };
  const writes = [WRITING_CLAUSE, WRITING_FUNCTION, EXPLAINED_WRITE].some((pattern) => pattern.test(words));
  if ((!READ.test(words) || writes) && !READING_PRAGMA.test(words)) return WRITE;
  // SQLite has no stored functions.
  const calls = dialect === "sqlite" ? [] : [...words.matchAll(CALL)];
  const mayWrite = calls.some(([, name = ""]) => !CHANGES_NOTHING.test(name));
  return { access: "read", ...(mayWrite && { mayWrite }) };
}

const WRITE = { access: "write" } as const;

/** The verb, and the first table outside parentheses, or else the first one at all. */
function nameOf(tokens: string[]): string {
  let depth = 0;
  const outer = tokens.filter((token) => {
    if (token === "(") depth++;
    return (token === ")" ? depth-- : depth) === 0 || (token === "(" && depth === 1);
  });
  const first = tokens.find((token) => token !== "(")?.toUpperCase() ?? "(empty)";
  const verb = first === "WITH" ? (outer.find((token) => VERB.test(token))?.toUpperCase() ?? first) : first;
  const table = tableIn(outer) ?? tableIn(tokens);
  return (table ? `${verb} ${table}` : verb).slice(0, 80);
}

function tableIn(tokens: string[]): string | undefined {
  for (const [index, token] of tokens.entries()) {
    if (!BEFORE_TABLE.test(token)) continue;
    let at = index + 1;
    while (NO_TABLE.test(tokens[at] ?? "")) at++;
    while (tokens[at + 1] === ".") at += 2;
    const table = /^["`[]?([\p{L}_][^"`\]']*)["`\]]?$/u.exec(tokens[at] ?? "")?.[1];
    if (table) return table;
  }
  return undefined;
}
