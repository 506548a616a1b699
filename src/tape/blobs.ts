import { isEscaped } from "../base/json-text.ts";

export const MIN_BLOB_LENGTH = 4096;
const BASE64_RUN = /[A-Za-z0-9+/]*={0,2}/y;
const BLOB_MARKER = /<blob:([0-9a-f]*)>/g;

/** The long base64 runs (images, audio, documents) that touch `text[from..to)`. */
export function findBlobs(text: string, from: number, to: number): { start: number; end: number }[] {
  const blobs: { start: number; end: number }[] = [];
  if (text.length < MIN_BLOB_LENGTH) return blobs;
  // Every long enough run covers one of these probe positions, so most ordinary text is never read.
  for (let probe = from; probe < to + MIN_BLOB_LENGTH; probe += MIN_BLOB_LENGTH) {
    const at = Math.min(probe, to - 1);
    if (at < (blobs.at(-1)?.end ?? 0)) continue;
    let start = at;
    while (start > 0 && isBase64(text.charCodeAt(start - 1))) start--;
    BASE64_RUN.lastIndex = at;
    BASE64_RUN.test(text);
    const end = BASE64_RUN.lastIndex;
    if (isEscaped(text, start)) start += text[start] === "u" ? 5 : 1;
    if (end - start >= MIN_BLOB_LENGTH && looksEncoded(text, start)) blobs.push({ start, end });
    probe = Math.max(probe, end - MIN_BLOB_LENGTH);
  }
  return blobs;
}

export function hashBlob(data: string): string {
  return process.getBuiltinModule("node:crypto").createHash("sha256").update(data).digest("hex").slice(0, 32);
}

/** Replaces each `<blob:HASH>` with its data, and the escape `<blob:>` with the text it stands for. */
export function expandBlobs(text: string, dataOf: (hash: string) => string): string {
  if (!text.includes("<blob:")) return text;
  return text.replace(BLOB_MARKER, (_marker, hash: string) => (hash === "" ? "<blob:" : dataOf(hash)));
}

/** The hash of each `<blob:HASH>` in the text, in order. */
export function blobHashesIn(text: string): string[] {
  return text.includes("<blob:") ? Array.from(text.matchAll(BLOB_MARKER), ([, hash = ""]) => hash) : [];
}

function looksEncoded(text: string, start: number): boolean {
  if (text.endsWith("base64,", start)) return true;
  const sample = text.slice(start, start + 256);
  return /[A-Z]/.test(sample) && /[a-z]/.test(sample);
}

function isBase64(code: number): boolean {
  const isLetter = (code >= 65 && code <= 90) || (code >= 97 && code <= 122);
  return isLetter || (code >= 47 && code <= 57) || code === 43;
}
