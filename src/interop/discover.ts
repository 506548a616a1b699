import { createHash } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { type FoundFile, statOf, walk } from "./find-files.ts";

/** Where coding agents keep their logs. */

export interface LogFolder {
  agent: string;
  path: string;
  files: FoundFile[];
}

interface Place {
  agent: string;
  folders: (string | undefined)[];
  /** Matches the paths of the logs, among the agent's other files. */
  logs: RegExp;
  /** The folders and files whose changes are changes of this log's run. */
  partsOf?(log: string): string[];
}

const JSON_LINES = /\.jsonl(?:\.gz|\.zst)?$/;

function placesIn(env: NodeJS.ProcessEnv, home: string): Place[] {
  const claude = env.CLAUDE_CONFIG_DIR
    ? [env.CLAUDE_CONFIG_DIR]
    : [join(home, ".claude"), join(env.XDG_CONFIG_HOME || join(home, ".config"), "claude")];
  const codex = env.CODEX_HOME || join(home, ".codex");
  const openCode = join(env.XDG_DATA_HOME || join(home, ".local", "share"), "opencode");
  return [
    {
      agent: "Claude Code",
      folders: claude.map((folder) => join(folder, "projects")),
      logs: JSON_LINES,
      partsOf: (log) => [join(log.replace(JSON_LINES, ""), "subagents")],
    },
    {
      agent: "Codex",
      folders: [join(codex, "sessions"), join(codex, "archived_sessions")],
      logs: JSON_LINES,
    },
    {
      agent: "Gemini CLI",
      folders: entriesOf(join(env.GEMINI_CLI_HOME || home, ".gemini", "tmp")).map((each) =>
        join(each, "chats"),
      ),
      logs: /\.jsonl?$/,
      // A session's file ends in the start of its id, and its sub-agents are in a folder named by that id.
      partsOf(log) {
        const idStart = /-(\w{8})\.jsonl?$/.exec(log)?.[1];
        return idStart ? entriesOf(dirname(log)).filter((path) => basename(path).startsWith(idStart)) : [];
      },
    },
    {
      agent: "pi",
      folders: [
        join(env.PI_CODING_AGENT_DIR || join(home, ".pi", "agent"), "sessions"),
        env.PI_CODING_AGENT_SESSION_DIR,
      ],
      logs: JSON_LINES,
    },
    {
      agent: "OpenCode",
      folders: [join(openCode, "storage", "session")],
      logs: /\.json$/,
      partsOf: (log) => [join(openCode, "storage", "message", basename(log, ".json"))],
    },
    {
      agent: "OpenCode",
      folders: entriesOf(openCode).filter((path) => /^opencode.*\.db$/.test(basename(path))),
      logs: /\.db$/,
      partsOf: (database) => [`${database}-wal`],
    },
    {
      agent: "Cursor",
      folders: entriesOf(join(home, ".cursor", "projects")).map((each) => join(each, "agent-transcripts")),
      logs: JSON_LINES,
    },
  ];
}

/** The folders that hold logs, with the revision of each log. */
export function discoverLogs(env = process.env, home = homedir()): LogFolder[] {
  return placesIn(env, home).flatMap(({ agent, folders, logs, partsOf }) =>
    folders.flatMap((path) => {
      if (!path) return [];
      const files = filesAt(path)
        .filter((file) => logs.test(file.path))
        .map((file) => ({ ...file, revision: revisionOf([file.path, ...(partsOf?.(file.path) ?? [])]) }));
      return files.length > 0 ? [{ agent, path, files }] : [];
    }),
  );
}

function filesAt(path: string): FoundFile[] {
  if (isFolder(path)) return [...walk(path)];
  return existsSync(path) ? [{ path }] : [];
}

function entriesOf(folder: string): string[] {
  return isFolder(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
}

/** A path that leads through a file is no folder either. */
function isFolder(path: string): boolean {
  return existsSync(path) && statOf(path)?.isDirectory() === true;
}

/** Empty files do not count, because SQLite leaves an empty log beside a database that was only read. */
function revisionOf(paths: string[]): string {
  const hash = createHash("sha1");
  for (const { path } of paths.flatMap(filesAt)) {
    const stats = statOf(path);
    if (stats?.size) hash.update(`${path} ${stats.size} ${stats.mtimeMs}\n`);
  }
  return hash.digest("base64");
}
