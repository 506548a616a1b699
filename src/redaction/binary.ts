import type { Scrubber } from "./scrubber.ts";

/** Compressed data has such a run about once in ten gigabytes. */
const TEXT_RUN = /[\t\n\r -~]{24,}/g;
/** Text as Windows programs save it. A longer run is cut, since the search for one takes stack. */
const UTF16_RUN = /(?:[\t\n\r -~]\0){12,65536}/g;

/**
 * Overwrites secrets in binary data with asterisks, since binary formats store lengths. Rules apply only to its runs
 * of text. Returns `bytes` itself if it holds none.
 */
export function maskSecrets(bytes: Buffer, scrubber: Scrubber): Buffer {
  const text = bytes.toString("latin1");
  const ranges: { start: number; end: number }[] = [];
  const search = (run: string, index: number, bytesEach: number) => {
    const options = { isJson: false, blobs: false };
    for (const { start, end } of scrubber.forStoredText.find(run, 0, run.length, options))
      if (run[start] !== "<") ranges.push({ start: index + bytesEach * start, end: index + bytesEach * end });
  };
  for (const { 0: run, index } of text.matchAll(TEXT_RUN)) search(run, index, 1);
  for (const { 0: run, index } of text.matchAll(UTF16_RUN)) search(run.replaceAll("\0", ""), index, 2);
  for (const known of scrubber.secrets.find(text)) ranges.push(known);
  for (const phrase of scrubber.secrets.phrases) {
    // A phrase may have characters outside ASCII, which the search above reads as other ones.
    for (let at = bytes.indexOf(phrase); at >= 0; at = bytes.indexOf(phrase, at + 1))
      ranges.push({ start: at, end: at + Buffer.byteLength(phrase) });
  }
  if (ranges.length === 0) return bytes;
  const masked = Buffer.from(bytes);
  for (const { start, end } of ranges) masked.fill("*", start, end);
  return masked;
}
