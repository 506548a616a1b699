import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf, systemCode } from "../../base/errors.ts";
import { isRunId } from "../../base/ids.ts";
import { isRecord, tryParseJson } from "../../base/json.ts";
import { openOwnSqlite } from "../../base/own-sqlite.ts";
import { fieldsOf, recordsOf, stringOf } from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import type { Companions } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { identityOf } from "../values.ts";

/** The three places where OpenCode keeps a session, each read into the same shape. */

export interface Session {
  info: Fields;
  /** The sessions of its sub-agents, where the source has them. */
  children: Session[];
  revision?: string;
  messages(): Iterable<SavedMessage> | AsyncIterable<SavedMessage>;
}

export interface SavedMessage {
  info: Fields;
  parts: Fields[];
}

function savedMessage(info: Fields, parts: Fields[], place: Input | JsonSpan): SavedMessage {
  if (info.role === "user" || info.role === "assistant") return { info, parts };
  const found = JSON.stringify(info.role ?? null).slice(0, 40);
  throw place.error(`a message's "role" is ${found}, and must be user or assistant`);
}

/** What `opencode export` writes. */
export function exportedSession(document: JsonSpan): Session {
  return {
    info: fieldsOf(document.value("info")),
    children: [],
    *messages() {
      for (const span of document.list("messages")) {
        const { info, parts } = span.object("a message");
        if (!isRecord(info) || !Array.isArray(parts)) throw span.error('a message needs "info" and "parts"');
        yield savedMessage(info, recordsOf(parts), span);
      }
    },
  };
}

/** Before version 1.2, `storage` held a file for each session, message and part. */
export function storedSession(input: Input, info: Fields, companions: Companions): Session {
  if (input.path === undefined) {
    throw input.error(
      "its messages are in other files",
      "Name the file, or import what `opencode export` writes.",
    );
  }
  const storage = join(dirname(input.path), "..", "..");
  async function* objectsIn(kind: string, id: unknown): AsyncGenerator<Fields> {
    const folder = join(storage, kind, stringOf(id));
    if (!isRunId(stringOf(id)) || !existsSync(folder)) return;
    const names = readdirSync(folder).filter((name) => name.endsWith(".json"));
    for (const name of names.sort()) yield companions.readObject(join(folder, name));
  }
  return {
    info,
    children: [],
    async *messages() {
      for await (const message of objectsIn("message", info.id)) {
        const parts: Fields[] = [];
        for await (const part of objectsIn("part", message.id)) parts.push(part);
        yield savedMessage(message, parts, input);
      }
    },
  };
}

const SESSIONS = `
  select id, parent_id as parentID, title, directory, version, time_updated,
    (select count(*) || ' ' || max(time_updated) from message where session_id = session.id) as messages,
    (select count(*) || ' ' || max(time_updated) from part where session_id = session.id) as parts
  from session order by time_created, id`;

const ONLY_IN_NEWER_TABLE = `
  select distinct session_id as id from session_message
  where type = 'assistant' and session_id not in (select session_id from message)`;

/** The sessions of `opencode.db`, oldest first. It is opened read-only, since OpenCode may be running. */
export function* databaseSessions(input: Input): Generator<Session> {
  if (input.path === undefined) {
    throw input.error("a database can be read only where it lies", "Name its file to `retake import`.");
  }
  function reading<Result>(read: () => Result): Result {
    try {
      return read();
    } catch (error) {
      if (systemCode(error) === undefined) throw error;
      throw input.error(`the database cannot be read as OpenCode's: ${messageOf(error)}`);
    }
  }
  const location = `${pathToFileURL(input.path)}?mode=ro`;
  const database = reading(() => openOwnSqlite(location));

  function query(sql: string): (...values: unknown[]) => Fields[] {
    const statement = reading(() => database.prepare(sql));
    return (...values) => recordsOf(reading(() => statement.all(values)));
  }
  function dataOf({ id, data }: Fields): Fields {
    const fields = tryParseJson(stringOf(data));
    if (!isRecord(fields)) throw input.error(`the row ${id} does not hold a JSON object`);
    return { id, ...fields };
  }

  try {
    const messagesOf = query("select id, data from message where session_id = ? order by time_created, id");
    const partsOf = query("select id, data from part where message_id = ? order by id");
    const sessions = new Map<unknown, Session>();
    for (const info of query(SESSIONS)()) {
      sessions.set(info.id, {
        info,
        children: [],
        *messages() {
          for (const row of messagesOf(info.id))
            yield savedMessage(dataOf(row), partsOf(row.id).map(dataOf), input);
        },
      });
    }
    for (const session of sessions.values()) sessions.get(session.info.parentID)?.children.push(session);
    for (const session of sessions.values()) {
      if (!sessions.has(session.info.parentID)) yield { ...session, revision: revisionOf(session) };
    }

    const hasNewerTable = query("select 1 from sqlite_master where name = 'session_message'")().length > 0;
    const unread = hasNewerTable ? query(ONLY_IN_NEWER_TABLE)() : [];
    for (const { id } of unread) {
      input.warn(`${input.label}: session ${id} is in the table session_message, which Retake cannot read`);
    }
  } finally {
    database.close();
  }
}

function revisionOf({ info, children }: Session): string {
  return identityOf(info.time_updated, info.messages, info.parts) + children.map(revisionOf).join("");
}
