import { RetakeError } from "../base/errors.ts";
import { createAccessKey, type KeyRequest, listAccessKeys, revokeAccessKey } from "../services/keys.ts";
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
  // The server keeps running if the reader of its log closes the pipe.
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

export async function createKey({ db, json, ...request }: KeyOptions & KeyRequest): Promise<void> {
  const created = await createAccessKey(db, request);
  await (json ? printJson(created) : print(created.key));
  say(`key ${created.id} may ${created.role} the project "${created.project}". It cannot be shown again.`);
}

export async function listKeys({ db, json }: KeyOptions): Promise<void> {
  const keys = await listAccessKeys(db);
  if (json) return printJson(keys);
  if (keys.length === 0) return say("there are no keys yet. Make one with `retake keys create`.");
  const columns = ["ID", "PROJECT", "ROLE", "CREATED", "REVOKED", "LABEL"].map((title) => ({ title }));
  const rows = keys.map(({ id, project, role, createdAt, revokedAt, label }) => {
    return [id, project, role, localTime(createdAt), revokedAt ? localTime(revokedAt) : "", label ?? ""];
  });
  await printLines(table(new Screen(), columns, rows));
}

export async function revokeKey(key: string, { db, json }: KeyOptions): Promise<void> {
  const revoked = await revokeAccessKey(db, key);
  if (json) await printJson(revoked);
  say(`key ${revoked.id} of the project "${revoked.project}" is revoked.`);
}
