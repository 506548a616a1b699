import { learnFromParameters } from "../../redaction/sql-parameters.ts";
import type { CallStart, Uncaptured } from "../../tape/events.ts";
import type { NamedCall } from "../boundary.ts";
import { namedCall } from "./named-call.ts";
import type { StepKind } from "./step-kind.ts";

/**
 * What a statement may do. One that is not known to be a read is a `write`. `control` changes only the state of
 * its connection, as `BEGIN` and `SET` do.
 */
export type Access = "read" | "write" | "control";

/** The arguments of a db step. All of them are matched. */
export interface DbArgs {
  /** The driver's package, such as `pg`. */
  driver: string;
  /** SQL, or a command's name, without its parameters. */
  statement: string;
  params?: unknown;
  /** What a write acts on, where that is a parameter, as a key of Redis is. */
  key?: string;
  /** Whatever else decides the form of the result. */
  options?: Record<string, unknown>;
  /** For a page of a cursor: how many rows came before it. */
  offset?: number;
  access: Access;
}

/** A call of the program, or the start of a recorded step. */
type CallOrStart = { kind: string; args?: unknown };

const SETTING = /^\s*(SET\s(?!\s*(LOCAL|TRANSACTION|CONSTRAINTS)\b)|USE\s|SELECT\s.*\bfalse\s*\))/is;
const OTHER_DRIVER =
  /^(mongodb|mongoose|mysql|mariadb|tedious|mssql|oracledb|libpq|pg-native|cassandra-driver|neo4j-driver.*|iovalkey|memjs|\.prisma|@prisma\/(client|engines))$/;

const base = namedCall({ isSafeToRetry: false });

/** One statement at a database driver. Its name is short, as in `SELECT messages`. */
export const db: StepKind<NamedCall, CallStart> = {
  ...base,

  store(call, encoders) {
    const { statement, params } = call.args as DbArgs;
    learnFromParameters(statement, params, encoders.scrubber);
    return base.store(call, encoders);
  },
};

/** `undefined` for a step of another kind. */
export function dbArgsOf(call: CallOrStart): DbArgs | undefined {
  return call.kind === "db" ? (call.args as DbArgs) : undefined;
}

/** Whether the step only defines tables or the like, and so holds no row's data. */
export function changesSchema(call: CallOrStart): boolean {
  return /^(\s|--.*\n)*(CREATE|ALTER|DROP|PRAGMA)\b/i.test(dbArgsOf(call)?.statement ?? "");
}

/** Whether the step only gives a fixed value to a setting that lasts as long as its connection. */
export function isSetting(call: CallOrStart): boolean {
  const args = dbArgsOf(call);
  return args?.access === "control" && args.params === undefined && SETTING.test(args.statement);
}

/** Whether something that is no step may change rows. Only the program's own use of another driver counts. */
export function mayChangeRows({ what, target, via = "" }: Uncaptured, isInTool: boolean): boolean {
  if (what === "statement") return true;
  return (
    !isInTool && (what === "socket" || what === "addon") && OTHER_DRIVER.test(what === "addon" ? target : via)
  );
}

export function isDbRead(call: CallOrStart): boolean {
  return dbArgsOf(call)?.access === "read";
}
