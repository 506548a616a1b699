import { ENCODINGS } from "./spellings.ts";
import type { Substitution } from "./substitution.ts";

/** UTF-16 that was read byte by byte has a NUL between its characters, which JSON writes as an escape. */

const RUN = /(?:\\{1,8}[nrt"]|[^\0])(\0|\\{1,8}u0000)(?:(?:\\{1,8}[nrt"]|[^\0])\1){5,16384}[^\0"\\]?/g;

/** What to replace in the UTF-16 inside `text`. `find` searches ordinary text. */
export function findInUtf16(text: string, find: (narrow: string) => Substitution[]): Substitution[] {
  if (!text.includes("\0") && !text.includes("u0000")) return [];
  return [...text.matchAll(RUN)].flatMap(({ 0: run, 1: nul = "", index }) => {
    const characters = run.split(nul);
    const offsets: number[] = [];
    let at = index;
    for (const { length } of characters) {
      for (let unit = 0; unit < length; unit++) offsets.push(at++);
      at += nul.length;
    }
    return find(characters.join("")).map(({ start, end, replacement }) => ({
      start: offsets[start] ?? index,
      end: (offsets[end - 1] ?? index) + 1,
      replacement: widened(replacement, nul),
    }));
  });
}

/** Where a stream must be held back from, if it ends inside a line of UTF-16. */
export function openUtf16Start(text: string, limit: number): number {
  if (!/[^\0]\0[^\0]\0[^\0]?$/.test(text.slice(-5))) return text.length;
  return Math.max(text.lastIndexOf("\n") + 1, text.length - limit);
}

/** Only a plain secret between real NULs can be restored. Any other placeholder is itself written as UTF-16. */
function widened(placeholder: string, nul: string): string {
  if (nul === "\0" && /^<secret:[\w.-]+>$/.test(placeholder)) return `${placeholder.slice(0, -1)}:utf16>`;
  const permanent = placeholder.replace(/<secret:([\w-]+)[^>]*>/, "<redacted:$1>");
  return ENCODINGS.utf16(permanent).replaceAll("\0", nul);
}
