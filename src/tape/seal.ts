import { appendFileSync, rmSync, statSync } from "node:fs";
import { replaceFile } from "../base/atomic-write.ts";
import { tryParseJson } from "../base/json.ts";
import { type ByteSource, fileSource, type Line, lines } from "./bytes.ts";
import type { TapeEvent } from "./events.ts";
import { compressMember, compressMemberAsync, FIRST_MEMBER_BYTES, isGzip, MEMBER_BYTES } from "./members.ts";
import { OWNER_ONLY } from "./writer.ts";

interface SealOptions {
  /** Where the finished tape goes, if not in place of the plain one. */
  to?: string;
  /** Events that the writer ended too early to add, such as how the process ended. */
  append?: TapeEvent[] | undefined;
}

/** A tape of up to this many bytes is compressed within a few milliseconds. */
const SMALL_TAPE_BYTES = 250_000;

/** Compresses a plain tape and renames it into place, so that a reader sees one whole form or the other. */
export function sealTape(path: string, { to = path, append = [] }: SealOptions = {}): void {
  const source = fileSource(path);
  try {
    if (isGzip(source.read(0, 2))) return;
    replaceFile(to, (temporary) => {
      for (const member of inMembers(source, append)) appendMember(temporary, compressMember(member));
      // Windows cannot replace a file that is open.
      source.close();
    });
    if (to !== path) rmSync(path);
  } finally {
    source.close();
  }
}

/** Like `sealTape`, but a long tape is compressed in the thread pool, one member at a time. */
export async function sealTapeInBackground(path: string): Promise<void> {
  if (statSync(path).size <= SMALL_TAPE_BYTES) return sealTape(path);
  const source = fileSource(path);
  try {
    await replaceFile(path, async (temporary) => {
      for (const member of inMembers(source, [])) appendMember(temporary, await compressMemberAsync(member));
      source.close();
      // Throws if the run was removed meanwhile, so that it does not come back.
      statSync(path);
    });
  } finally {
    source.close();
  }
}

function appendMember(path: string, member: Buffer): void {
  appendFileSync(path, member, { mode: OWNER_ONLY });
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
