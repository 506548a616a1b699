import { closeSync, openSync, renameSync, rmSync } from "node:fs";
import { tryParseJson } from "../events/json.ts";
import type { TapeEvent } from "../events/tape-events.ts";
import { type ByteSource, fileSource, lines } from "./bytes.ts";
import { compressMember, isGzip, MEMBER_BYTES } from "./members.ts";
import { OWNER_ONLY, writeAll } from "./writer.ts";

const LINE_FEED = Buffer.from("\n");

interface SealOptions {
  /** Where the finished tape goes, if not in place of the plain one. */
  to?: string;
  /** Events that the writer did not live to add, such as how the process ended. */
  append?: TapeEvent[];
}

/** Compresses a plain tape and renames it into place, so that a reader sees one whole form or the other. */
export function sealTape(path: string, { to = path, append = [] }: SealOptions = {}): void {
  const source = fileSource(path);
  const temporary = `${to}.${process.pid}.tmp`;
  try {
    if (isGzip(source.read(0, 2))) return;
    const fd = openSync(temporary, "w", OWNER_ONLY);
    try {
      for (const member of inMembers(source, append)) writeAll(fd, compressMember(member));
    } finally {
      closeSync(fd);
    }
    // Windows cannot replace a file that is open.
    source.close();
    renameSync(temporary, to);
    if (to !== path) rmSync(path);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  } finally {
    source.close();
  }
}

function* inMembers(source: ByteSource, append: TapeEvent[]): Generator<Buffer> {
  let pieces: Buffer[] = [];
  let size = 0;
  for (const { bytes, isWhole } of lines(source)) {
    if (!isWhole && tryParseJson(bytes.toString()) === undefined) break;
    pieces.push(bytes, LINE_FEED);
    size += bytes.length + 1;
    if (size >= MEMBER_BYTES) {
      yield Buffer.concat(pieces);
      pieces = [];
      size = 0;
    }
  }
  for (const event of append) pieces.push(Buffer.from(JSON.stringify(event)), LINE_FEED);
  if (pieces.length > 0) yield Buffer.concat(pieces);
}
