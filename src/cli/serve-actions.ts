import { RetakeError } from "../base/errors.ts";
import { openTeamDatabase } from "../storage/sql/database.ts";
import { Keys } from "../storage/sql/keys.ts";
import type { Role } from "../storage/sql/schema.ts";
import { localTime } from "./print/format.ts";
import { printLines, Screen } from "./print/screen.ts";
import { table } from "./print/table.ts";
import { stopSignal } from "./stop-signal.ts";
import { print, printJson, say } from "./terminal.ts";

interface KeyOptions {
  db?: string;
  json?: boolean;
}

interface ServeFlags {
  db?: string;
  host: string;
  port: number;
  maxBody?: number;
  rateLimit: number;
  retention?: number;
}

export async function serve({ db, host, port, maxBody, rateLimit, retention }: ServeFlags): Promise<void> {
  if (retention === 0)
    throw new RetakeError("bad_usage", "--retention 0 would remove every run as it arrives");
  const { startTeamServer } = await import("../server/team/serve.ts");
  // A log that nobody reads any more is no reason to stop serving.
  process.stderr.on("error", () => {});
  const server = await startTeamServer({
    db,
    host,
    port,
    maxBodyBytes: maxBody,
    requestsPerSecond: rateLimit,
    retentionMs: retention,
    writeLog: (line) => process.stderr.write(line),
  });
  const stopped = stopSignal();
  await print(`http://${host.includes(":") ? `[${host}]` : host}:${server.port}`);
  await stopped;
  await server.close();
}

export function createKey(
  options: KeyOptions & { project: string; role: Role; label?: string },
): Promise<void> {
  const { db, project, role, label, json } = options;
  return withKeys(db, async (keys) => {
    const other = db === undefined && (await keys.list()).find((key) => key.project !== project);
    if (other) {
      throw new RetakeError("bad_usage", `A store holds one project, and this one's is "${other.project}"`, {
        hint: "Several projects need a database: --db postgres://… or --db sqlite:FILE.",
      });
    }
    const created = await keys.create(project, role, label);
    await (json ? printJson(created) : print(created.key));
    say(`key ${created.id} may ${role} the project "${project}". It cannot be shown again.`);
  });
}

export function listKeys({ db, json }: KeyOptions): Promise<void> {
  return withKeys(db, async (keys) => {
    const all = await keys.list();
    if (json) return printJson(all);
    if (all.length === 0) return say("there are no keys yet. Make one with `retake keys create`.");
    const columns = ["ID", "PROJECT", "ROLE", "CREATED", "REVOKED", "LABEL"].map((title) => ({ title }));
    const rows = all.map(({ id, project, role, createdAt, revokedAt, label }) => {
      return [id, project, role, localTime(createdAt), revokedAt ? localTime(revokedAt) : "", label ?? ""];
    });
    await printLines(table(new Screen(), columns, rows));
  });
}

export function revokeKey(key: string, { db, json }: KeyOptions): Promise<void> {
  return withKeys(db, async (keys) => {
    const revoked = await keys.revoke(key);
    if (json) await printJson(revoked);
    say(`key ${revoked.id} of the project "${revoked.project}" is revoked.`);
  });
}

async function withKeys(db: string | undefined, use: (keys: Keys) => Promise<void>): Promise<void> {
  const database = await openTeamDatabase(db);
  try {
    await use(new Keys(database));
  } finally {
    await database.close();
  }
}
