import { closeSync, openSync, renameSync, rmSync } from "node:fs";
import { tryParseJson } from "../base/json.ts";
import { type ByteSource, fileSource, type Line, lines } from "./bytes.ts";
import type { TapeEvent } from "./events.ts";
import { compressMember, FIRST_MEMBER_BYTES, isGzip, MEMBER_BYTES } from "./members.ts";
import { OWNER_ONLY, writeAll } from "./writer.ts";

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

/** Each member ends with the line that takes it past its size. A torn last line is left out. */
function* inMembers(source: ByteSource, append: TapeEvent[]): Generator<Buffer> {
  let start = 0;
  for (let size = FIRST_MEMBER_BYTES; ; size = Math.min(2 * size, MEMBER_BYTES)) {
    const last: Line | undefined = lines(source, start + size - 1).next().value;
    if (!last?.isWhole) break;
    const end = last.offset + last.bytes.length + 1;
    yield source.read(start, end - start);
    start = end;
  }

  const rest = source.read(start, source.size - start);
  const whole = rest.subarray(0, rest.lastIndexOf("\n") + 1);
  const unended = rest.toString("utf8", whole.length);
  const added = append.map((event) => JSON.stringify(event));
  if (tryParseJson(unended) !== undefined) added.unshift(unended);
  const member = Buffer.concat([whole, Buffer.from(added.map((line) => `${line}\n`).join(""))]);
  if (member.length > 0) yield member;
}
