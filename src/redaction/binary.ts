import type { Substitution } from "./substitution.ts";

/** As much of a `Scrubber` as the search of binary data needs. */
interface Finder {
  readonly secrets: { find(text: string): Substitution[]; onSearched: ((text: string) => void) | undefined };
  readonly forStoredText: {
    find(text: string, from: number, to: number, options: { isJson: false; blobs: false }): Substitution[];
  };
}

/** Compressed data has such a run about once in ten gigabytes. */
const TEXT_RUN = /[\t\n\r -~]{24,}/g;
/** Text as Windows programs save it. A longer run is cut, since the search for one takes stack. */
const UTF16_RUN = /(?:[\t\n\r -~]\0){12,65536}/g;
const PLAIN_SECRET = /<secret:[\w.-]+(?::latin1)?>$/;

/**
 * Overwrites secrets in binary data with asterisks, since binary formats store lengths. Rules apply only to its runs
 * of text. Returns `bytes` itself if it holds none.
 */
export function maskSecrets(bytes: Buffer, scrubber: Finder): Buffer {
  const text = bytes.toString("latin1");
  const ranges: { start: number; end: number }[] = [];
  const search = (run: string, index: number, bytesEach: number) => {
    const options = { isJson: false, blobs: false } as const;
    for (const { start, end } of scrubber.forStoredText.find(run, 0, run.length, options))
      if (run[start] !== "<") ranges.push({ start: index + bytesEach * start, end: index + bytesEach * end });
  };
  for (const { 0: run, index } of text.matchAll(TEXT_RUN)) search(run, index, 1);
  for (const { 0: run, index } of text.matchAll(UTF16_RUN)) search(run.replaceAll("\0", ""), index, 2);
  for (const known of scrubber.secrets.find(text)) ranges.push(known);
  scrubber.secrets.onSearched?.(text);
  if (ranges.length === 0) return bytes;
  const masked = Buffer.from(bytes);
  for (const { start, end } of ranges) masked.fill("*", start, end);
  return masked;
}

/**
 * Like `maskSecrets`, for bytes in base64 that may have markers in it. A known secret stays, since the search of the
 * base64 gives it a placeholder, which replay can restore.
 */
export function maskInBase64(text: string, scrubber: Finder): string {
  return text.replace(/<[^>]*>|[^<]+/g, (piece) => {
    if (piece.startsWith("<")) return piece;
    const bytes = Buffer.from(piece, "base64");
    const masked = maskSecrets(bytes, scrubber);
    if (masked === bytes) return piece;
    for (const { start, end, replacement } of scrubber.secrets.find(bytes.toString("latin1")))
      if (PLAIN_SECRET.test(replacement)) bytes.copy(masked, start, start, end);
    return masked.toString("base64");
  });
}
