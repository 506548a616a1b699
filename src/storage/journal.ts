import { appendFileSync, closeSync, existsSync, openSync, statSync, writeSync } from "node:fs";
import { systemCode } from "../base/errors.ts";
import { isRunId } from "../base/ids.ts";
import { isRecord, tryParseJson } from "../base/json.ts";
import { type ByteSource, fileSource, lines } from "../tape/bytes.ts";
import { OWNER_ONLY } from "../tape/writer.ts";

/**
 * Writers note each change to the store here, so that readers need not scan its folder. It is only a hint:
 * readers check the tape itself, and also work without a journal.
 */
export type JournalEntry =
  | { op: "add"; id: string; name: string | null; linked?: true; startup?: string[] | undefined }
  | { op: "change"; id: string; shipped?: true }
  | { op: "remove"; id: string };

const BLOCK_BYTES = 64 * 1024;

/** One short append is atomic, so many processes may write at once. */
export function appendToJournal(path: string, entry: JournalEntry): void {
  appendFileSync(path, `${JSON.stringify(entry)}\n`, { mode: OWNER_ONLY });
}

/** The entries from byte `from` on, and where to continue next time. An `end` below `from` means it was reset. */
export function readJournal(path: string, from: number): { entries: JournalEntry[]; end: number } {
  const source = openJournal(path);
  if (!source) return { entries: [], end: 0 };
  try {
    const entries: JournalEntry[] = [];
    let end = Math.min(from, source.size);
    for (const line of lines(source, end)) {
      if (!line.isWhole) break;
      entries.push(...parseEntry(line.bytes.toString()));
      end = line.offset + line.bytes.length + 1;
    }
    return { entries, end };
  } finally {
    source.close();
  }
}

/** Blanks the names of these runs. Each line keeps its length, so writers may go on and readers keep their place. */
export function eraseNames(path: string, ids: ReadonlySet<string>): void {
  const source = openJournal(path);
  if (!source) return;
  const fd = openSync(path, "r+");
  try {
    for (const { bytes, offset } of lines(source)) {
      const [entry] = parseEntry(bytes.toString());
      if (entry?.op !== "add" || !entry.name || !ids.has(entry.id)) continue;
      writeSync(fd, JSON.stringify({ ...entry, name: "" }).padEnd(bytes.length), offset);
    }
  } finally {
    closeSync(fd);
    source.close();
  }
}

/** Where the next entry will start. */
export function journalSize(path: string): number {
  return existsSync(path) ? statSync(path).size : 0;
}

/** With `holding`, only the entries that have this text. */
export function* newestFirst(path: string, { holding = "" } = {}): Generator<JournalEntry> {
  const source = openJournal(path);
  if (!source) return;
  try {
    let carried = Buffer.alloc(0);
    for (let end = source.size; end > 0; end -= BLOCK_BYTES) {
      const start = Math.max(0, end - BLOCK_BYTES);
      const block = Buffer.concat([source.read(start, end - start), carried]);
      const firstWhole = start === 0 ? 0 : block.indexOf("\n") + 1;
      carried = block.subarray(0, firstWhole);
      if (!block.includes(holding)) continue;
      for (const line of block.toString("utf8", firstWhole).split("\n").reverse())
        if (line.includes(holding)) yield* parseEntry(line);
    }
  } finally {
    source.close();
  }
}

function openJournal(path: string): ByteSource | undefined {
  try {
    return fileSource(path);
  } catch (error) {
    if (systemCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

function parseEntry(line: string): JournalEntry[] {
  const entry = line === "" ? undefined : tryParseJson(line);
  return isRecord(entry) && typeof entry.id === "string" && isRunId(entry.id) ? [entry as JournalEntry] : [];
}
