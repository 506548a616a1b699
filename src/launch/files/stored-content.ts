import { isUtf8 } from "node:buffer";
import { listIn } from "../../base/lists.ts";
import type { Folders } from "../../engine/replay/folders.ts";
import { maskSecrets } from "../../redaction/binary.ts";
import { dummyIn } from "../../redaction/placeholders.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { hashOf } from "../../tape/files.ts";
import type { Entry } from "./working-folder.ts";

/** The stored form of a file's content is redacted. These functions go to that form and back. */

const PLACEHOLDER = /<(?:secret|redacted):[^<>\s]+>/;
/** Enough for the longest key block. */
const CONTEXT_BYTES = 8 * 1024;
const WORD = /[\p{L}\p{N}\0]+/gu;
/** A key block has one placeholder, and so counts as part of one line. */
const LINE = /(?:-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]{0,8192}?-----END [A-Z ]*-----|[^\n])*\n?/g;

/** `undefined` for a binary file that holds a secret, since replacing the secret would damage the file. */
export function storedContent(bytes: Buffer, scrubber: Scrubber): Buffer | undefined {
  const isText = isUtf8(bytes);
  const text = bytes.toString(isText ? "utf8" : "latin1");
  const redacted = scrubber.redact(text);
  if (isText) return redacted === text ? bytes : Buffer.from(redacted);
  // Only the search of binary data reads UTF-16.
  return redacted === text && maskSecrets(bytes, scrubber) === bytes ? bytes : undefined;
}

export function storedHash(bytes: Buffer | undefined, scrubber: Scrubber): string | undefined {
  const stored = bytes && storedContent(bytes, scrubber);
  return stored && hashOf(stored);
}

/**
 * The stored form of `tail`, where it follows the lines of `start`. Their end is searched with it, since a secret may
 * begin there. `undefined` if one does, or if `tail` is no text.
 */
export function storedTail(start: Buffer, tail: Buffer, scrubber: Scrubber): Buffer | undefined {
  if (!isUtf8(tail)) return undefined;
  const context = start.toString("utf8", start.lastIndexOf("\n", -CONTEXT_BYTES) + 1);
  const [alone, both] = [scrubber.redact(context), scrubber.redact(context + tail.toString())];
  return both.startsWith(alone) ? Buffer.from(both.slice(alone.length)) : undefined;
}

/** Whether `bytes` are the stored content, with any values in place of its placeholders. */
export function fitsStored(bytes: Buffer, stored: Buffer): boolean {
  if (bytes.equals(stored)) return true;
  if (!hasPlaceholder(stored)) return false;
  const [lines, patterns] = [linesOf(bytes), linesOf(stored)];
  return lines.length === patterns.length && lines.every((line, index) => fits(line, patterns[index] ?? ""));
}

/**
 * Puts back what was redacted: from the line of today's file that is otherwise the same, or else from the
 * environment. `isExact` is false where a placeholder or a dummy is left.
 */
export function restoredContent(
  stored: Buffer,
  today: Buffer | undefined,
  scrubber: Scrubber,
): { bytes: Buffer; isExact: boolean } {
  if (!isUtf8(stored) || !/<(secret|redacted):/.test(stored.toString()))
    return { bytes: stored, isExact: true };
  const lines = linesOf(stored);
  const plainLines = new Set(lines.filter((line) => !PLACEHOLDER.test(line)));
  const linesFitting = lineFinder(today ? linesOf(today).filter((line) => !plainLines.has(line)) : []);
  const repeats = new Map<string, number>();
  for (const line of lines) repeats.set(line, (repeats.get(line) ?? 0) + 1);
  const originals = new Map<string, string[]>();
  let isExact = true;

  function restore(line: string): string {
    if (PLACEHOLDER.test(line) && !originals.has(line)) {
      const found = linesFitting(line);
      // Lines that are alike are taken in order, but only if there are as many as before.
      originals.set(line, found.length === repeats.get(line) ? found.toReversed() : []);
    }
    const original = originals.get(line)?.pop();
    if (original !== undefined) return original;
    const restored = scrubber.secrets.restore(line);
    if (PLACEHOLDER.test(restored) || dummyIn(restored)) isExact = false;
    return restored;
  }
  return { bytes: Buffer.from(lines.map(restore).join("")), isExact };
}

/** Finds the lines that fit a pattern. It tries only those that have the pattern's rarest word. */
function lineFinder(lines: string[]): (pattern: string) => string[] {
  const byWord = new Map<string, string[]>();
  for (const line of lines) for (const word of new Set(line.match(WORD))) listIn(byWord, word).push(line);
  const byShape = new Map<string, string[]>();
  return (pattern) => {
    const shape = shapeOf(pattern);
    let found = byShape.get(shape);
    if (found) return found;
    found = lines;
    for (const word of shape.match(WORD) ?? []) {
      // A word that touches a placeholder is part of another word in the file.
      const having = word.includes("\0") ? lines : (byWord.get(word) ?? []);
      if (having.length < found.length) found = having;
    }
    found = found.filter((line) => fits(line, pattern));
    byShape.set(shape, found);
    return found;
  };
}

function shapeOf(line: string): string {
  return line.split(PLACEHOLDER).join("\0");
}

/** Whether a line that differs between two stored contents differs only in which value was redacted. */
export function replacesRedactedValue(before: Buffer, after: Buffer): boolean {
  if (!hasPlaceholder(before) || !hasPlaceholder(after)) return false;
  const [was, now] = [new Set(linesOf(before)), new Set(linesOf(after))];
  const dropped = new Set([...was].filter((line) => !now.has(line)).map(shapeOf));
  return [...now].some((line) => !was.has(line) && dropped.has(shapeOf(line)));
}

export function hasPlaceholder(stored: Buffer | string): boolean {
  return PLACEHOLDER.test(stored.toString());
}

function linesOf(bytes: Buffer): string[] {
  const text = bytes.toString();
  const lines = text.includes("PRIVATE KEY-----") ? text.match(LINE) : text.split(/(?<=\n)/);
  return (lines ?? []).filter((line) => line !== "");
}

function fits(line: string, pattern: string): boolean {
  const [first = "", ...rest] = pattern.split(PLACEHOLDER);
  const last = rest.pop();
  if (last === undefined) return line === pattern;
  if (!line.startsWith(first) || !line.endsWith(last)) return false;
  let at = first.length;
  for (const piece of rest) {
    const found = line.indexOf(piece, at + 1);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return at < line.length - last.length;
}

/** An entry whose text or target names today's working folder in place of the recorded one. */
export function translated(entry: Entry | undefined, folders: Folders): Entry | undefined {
  if (entry?.type === "symlink") return { ...entry, target: folders.translate(entry.target) };
  return entry?.type === "file" && entry.bytes
    ? { ...entry, bytes: translatedBytes(entry.bytes, folders) }
    : entry;
}

export function translatedBytes(bytes: Buffer, folders: Folders): Buffer {
  if (!folders.differ || !isUtf8(bytes) || bytes.includes(0)) return bytes;
  return Buffer.from(folders.translate(bytes.toString()));
}
