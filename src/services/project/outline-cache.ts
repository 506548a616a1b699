import { closeSync, mkdirSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type OutlineHead, type PagedOutline, revisionOf } from "../../analysis/paged-outline.ts";
import { replaceFile } from "../../base/atomic-write.ts";
import { RetakeError } from "../../base/errors.ts";
import { type ByteSource, fileSource, type Line, lines } from "../../tape/bytes.ts";
import { OWNER_ONLY, writeAll } from "../../tape/writer.ts";

/** A long run's outline on disk: a line for its head, then a line for each page, so that one page can be read alone. */

const FILE_NAME = "outline.jsonl";

interface FirstLine {
  /** Identifies everything that the outline was computed from. */
  identity: string;
  head: OutlineHead;
  /** Where each page starts, counted from the end of this line, and where the last one ends. */
  offsets: number[];
}

export function saveOutline(folder: string, identity: string, { head, page }: PagedOutline): void {
  const pages = head.pages.map((_, index) => Buffer.from(`${JSON.stringify(page(index))}\n`));
  const offsets = [0];
  for (const { length } of pages) offsets.push((offsets.at(-1) ?? 0) + length);
  const first = Buffer.from(`${JSON.stringify({ identity, head, offsets } satisfies FirstLine)}\n`);

  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    replaceFile(join(folder, FILE_NAME), (temporary) => {
      const fd = openSync(temporary, "w", OWNER_ONLY);
      try {
        for (const bytes of [first, ...pages]) writeAll(fd, bytes);
      } finally {
        closeSync(fd);
      }
    });
  } catch {
    // A read-only store works without the cache, at the cost of a scan.
  }
}

/** `undefined` unless the folder holds a whole outline of that identity. `onDamage` is called if a page is corrupt. */
export function loadOutline(
  folder: string,
  identity: string,
  onDamage: () => void,
): PagedOutline | undefined {
  const path = join(folder, FILE_NAME);
  const saved = tryReading(path, (file) => {
    const line: Line = lines(file).next().value;
    const first: FirstLine = JSON.parse(line.bytes.toString());
    const start = line.bytes.length + 1;
    const isWhole = start + (first.offsets.at(-1) ?? 0) === file.size;
    return isWhole && first.identity === identity ? { ...first, start } : undefined;
  });
  if (!saved) return undefined;

  const { head, offsets, start } = saved;
  return {
    head,
    page(index) {
      const [from, to] = [offsets[index], offsets[index + 1]];
      if (from === undefined || to === undefined) return undefined;
      const text = tryReading(path, (file) => file.read(start + from, to - from - 1).toString());
      if (text !== undefined && revisionOf(text) === head.pages[index]?.revision) return JSON.parse(text);
      rmSync(path, { force: true });
      onDamage();
      throw new RetakeError("unavailable", "The run's outline is being rebuilt", { hint: "Try again." });
    },
  };
}

function tryReading<Result>(path: string, read: (file: ByteSource) => Result): Result | undefined {
  let file: ByteSource | undefined;
  try {
    file = fileSource(path);
    return read(file);
  } catch {
    return undefined;
  } finally {
    file?.close();
  }
}
