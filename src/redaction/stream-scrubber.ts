import { isUtf8 } from "node:buffer";
import { listIn } from "../base/lists.ts";
import type { Bytes } from "../tape/events.ts";
import { maskSecrets } from "./binary.ts";
import { MAX_CONTEXT, openContextStart } from "./context.ts";
import type { Scrubber } from "./scrubber.ts";
import { type Substitution, substitute, withoutOverlaps } from "./substitution.ts";
import { openHeading } from "./tables.ts";
import { openUtf16Start } from "./utf16.ts";

/** `events` is server-sent events or JSON lines, where a model's text arrives in pieces. */
export type StreamKind = "text" | "json" | "events";

const MAX_HELD_BYTES = 1_000_000;
/** Fewer bytes of a secret than this also occur by chance. */
const MIN_CUT_SECRET_BYTES = 8;
export const MAX_WORD = 4096;
/** A user's pattern may match across words, so this much is held where there are any. */
const PATTERN_MARGIN = 256;
const WORD_CHARACTER = /[\w\-./+=:<%]/;
const DELTA_FIELD =
  /"(content|text|delta|partial_json|arguments|reasoning_content|reasoning|thinking|response|textDelta|inputTextDelta|token|chunk)":\s*"([^"\\]*(?:\\.[^"\\]*)*)"/g;
/** A program's own stream may send each piece of text as a line: a JSON string, or bare. */
const DELTA_LINE = /^(?:(?:data: ?|0:)"(.*)"|data:(?! ?[{["]) ?(.*))$/gm;

interface Fragment {
  /** Where its text starts in the stream. */
  at: number;
  text: string;
}

/** Substitutions that must be written together, and the range of the stream that they cover. */
interface Group {
  start: number;
  end: number;
  substitutions: Substitution[];
}

export function streamKindOf(contentType: string | undefined): StreamKind {
  if (/event-stream|ndjson|jsonl/i.test(contentType ?? "")) return "events";
  return /json/i.test(contentType ?? "") ? "json" : "text";
}

/**
 * Scrubs a stream on its way to the tape. The program gets every byte at once; only the recording of a tail
 * that may begin a secret waits for what follows.
 */
export class StreamScrubber {
  /** Whether all that was released so far is exactly what was pushed. */
  isUnchanged = true;
  readonly #scrubber: Scrubber;
  readonly #kind: StreamKind;
  #held: Buffer = Buffer.alloc(0);
  /** The end of the plain text that was released. A credential's name may be there, as on the line before. */
  #context = "";
  /** Whether `#context` starts with the heading of a table that has not ended. */
  #isInTable = false;
  #isBinary = false;

  constructor(scrubber: Scrubber, kind: StreamKind) {
    this.#scrubber = scrubber;
    this.#kind = kind;
  }

  push(bytes: Uint8Array): Bytes {
    this.#held = Buffer.concat([this.#held, bytes]);
    return this.#release(false);
  }

  /** Ends the stream, after any `last` bytes, and returns whatever was still held. */
  flush(last?: Uint8Array): Bytes | undefined {
    if (last) this.#held = Buffer.concat([this.#held, last]);
    return this.#held.length > 0 ? this.#release(true) : undefined;
  }

  #release(isLast: boolean): Bytes {
    const whole = isLast ? this.#held : this.#held.subarray(0, wholeCharacters(this.#held));
    this.#isBinary ||= !isUtf8(whole);
    const released = this.#isBinary
      ? this.#releaseBinary(isLast)
      : this.#releaseText(whole.toString(), isLast);
    if (this.#held.length > 0) released.held = this.#held.length;
    return released;
  }

  #releaseText(text: string, isLast: boolean): Bytes {
    const waitsForRest = !isLast && this.#held.length < MAX_HELD_BYTES;
    // JSON is scrubbed where a value ends, so that every string is seen whole and with its key.
    if (this.#kind === "json" && waitsForRest && !/[}\]]\s*$/.test(text.slice(-8))) return {};

    const isJson = this.#kind !== "text";
    const deltas = isJson ? deltasByField(text) : new Map<string, Fragment[]>();
    let cut = text.length;
    if (this.#kind === "events" && waitsForRest) cut = this.#unsettledLine(text, deltas);
    else if (!isLast) cut = this.#unsettledFrom(text, this.#kind === "text");
    const heading = isJson ? undefined : openHeading(this.#context + text);
    if (heading && waitsForRest) cut = Math.min(cut, lineStart(text, text.length));
    if (cut === 0) return {};

    const groups = [...deltas.values()].flatMap((fragments) => this.#findAcrossDeltas(fragments, cut));
    for (const found of this.#findIn(text, isJson, cut))
      groups.push({ start: found.contextStart ?? found.start, end: found.end, substitutions: [found] });
    for (const { start, end } of groups.sort((a, b) => b.start - a.start)) {
      if (start < cut && cut < end) cut = this.#kind === "events" ? lineStart(text, start) : start;
    }

    const settled = text.slice(0, cut);
    const substitutions = groups.filter(({ end }) => end <= cut).flatMap((group) => group.substitutions);
    const scrubbed = substitute(settled, withoutOverlaps(substitutions));
    if (scrubbed !== settled) this.isUnchanged = false;
    this.#held = this.#held.subarray(Buffer.byteLength(settled));
    if (!isJson) this.#keepContext(this.#context + settled);
    return settled === "" ? {} : { text: scrubbed };
  }

  #keepContext(released: string): void {
    const heading = openHeading(released);
    const row = released.slice(lineStart(released, released.length));
    this.#isInTable = heading !== undefined && row.length < MAX_WORD;
    this.#context = this.#isInTable ? `${heading}\n${row}` : released.slice(-MAX_CONTEXT);
  }

  #findIn(text: string, isJson: boolean, cut: number): Substitution[] {
    const { length } = this.#context;
    const inText = (at: number) => Math.max(0, at - length);
    const options = { isJson, blobs: false, settledUntil: length + cut };
    return this.#scrubber
      .find(this.#context + text, this.#isInTable ? 0 : length, length + text.length, options)
      .filter(({ end }) => end > length)
      .map(({ start, end, replacement, contextStart = start }) => ({
        start: inText(start),
        end: inText(end),
        contextStart: inText(contextStart),
        replacement,
      }));
  }

  /** Binary formats store lengths, so a secret is overwritten in place and cannot be restored. */
  #releaseBinary(isLast: boolean): Bytes {
    const cut = isLast ? this.#held.length : this.#unsettledFrom(this.#held.toString("latin1"), false);
    const original = this.#held.subarray(0, cut);
    const settled = maskSecrets(original, this.#scrubber);
    if (settled !== original) this.isUnchanged = false;
    this.#held = this.#held.subarray(cut);
    return { base64: settled.toString("base64") };
  }

  /** Finds secrets that are split over several deltas. The first of those deltas gets the placeholder. */
  #findAcrossDeltas(fragments: Fragment[], before: number): Group[] {
    if (fragments.length < 2) return [];
    const joined = fragments.map((fragment) => fragment.text).join("");
    const settledUntil = fragments.reduce((sum, { at, text }) => sum + (at < before ? text.length : 0), 0);
    const options = { isJson: true, blobs: false, settledUntil };
    return this.#scrubber.find(joined, 0, joined.length, options).flatMap((found) => {
      let from: number | undefined;
      const substitutions: Substitution[] = [];
      let position = 0;
      for (const { at, text } of fragments) {
        const start = at + Math.max(0, found.start - position);
        const end = at + Math.min(text.length, found.end - position);
        const replacement = substitutions.length === 0 ? found.replacement : "";
        if (start < end) substitutions.push({ start, end, replacement });
        position += text.length;
        if (position > (found.contextStart ?? found.start)) from ??= at;
      }
      const last = substitutions.at(-1);
      return last && from !== undefined ? [{ start: from, end: last.end, substitutions }] : [];
    });
  }

  /** The start of the first line that is unfinished, or whose delta a later one may complete to a secret. */
  #unsettledLine(text: string, deltas: Map<string, Fragment[]>): number {
    const unfinished = lineStart(text, text.length);
    const endOf = (fragments: Fragment[]) => fragments.at(-1)?.at ?? 0;
    const latest = [...deltas.values()].sort((a, b) => endOf(b) - endOf(a))[0] ?? [];
    let unsettled = this.#unsettledFrom(latest.map((fragment) => fragment.text).join(""), true);
    for (const { at, text: piece } of latest) {
      if (unsettled < piece.length) return Math.min(unfinished, lineStart(text, at));
      unsettled -= piece.length;
    }
    return unfinished;
  }

  /** The start of the tail of `text` that more bytes could turn into a secret, a key or a pattern's match. */
  #unsettledFrom(text: string, mayEndMidMatch: boolean): number {
    let from = text.length;
    while (from > 0 && text.length - from < MAX_WORD && WORD_CHARACTER.test(text.charAt(from - 1))) from--;
    from = Math.min(this.#scrubber.secrets.openPhraseStart(text, from), openUtf16Start(text, MAX_WORD));
    const keyBlock = text.lastIndexOf("-----BEGIN");
    const isInKeyBlock = keyBlock >= 0 && text.length - keyBlock < 2 * MAX_WORD;
    if (isInKeyBlock && !/-----END[A-Z ]*-----/.test(text.slice(keyBlock))) from = Math.min(from, keyBlock);
    if (mayEndMidMatch && this.#scrubber.hasUserPatterns) from = Math.min(from, text.length - PATTERN_MARGIN);
    from = Math.max(0, Math.min(from, openContextStart(text)));
    const splitsPair = from > 0 && (text.codePointAt(from - 1) ?? 0) > 0xffff;
    return splitsPair ? from - 1 : from;
  }
}

/** For a piece of a stream that is stored by itself. Overwrites a variable's secret that its start or end cuts. */
export function maskCutSecrets(piece: Buffer, scrubber: Scrubber): Buffer {
  const masked = Buffer.from(piece);
  for (const value of scrubber.secrets.variableValues) {
    const secret = Buffer.from(value);
    for (let length = Math.min(secret.length - 1, piece.length); length >= MIN_CUT_SECRET_BYTES; length--) {
      if (piece.subarray(-length).equals(secret.subarray(0, length))) masked.fill("*", piece.length - length);
      if (piece.subarray(0, length).equals(secret.subarray(-length))) masked.fill("*", 0, length);
    }
  }
  return masked;
}

/** Joins the pieces of a recorded stream and cuts them again where the program received them. */
export function recut(pieces: readonly Bytes[], contentOf: (piece: Bytes) => Buffer): Buffer[] {
  const contents = pieces.map(contentOf);
  if (pieces.every(({ held }) => held === undefined)) return contents;
  const whole = Buffer.concat(contents);
  let written = 0;
  let edge = 0;
  return pieces.map(({ held = 0 }, index) => {
    written += contents[index]?.length ?? 0;
    const start = edge;
    edge = Math.max(start, Math.min(whole.length, written + held));
    return whole.subarray(start, edge);
  });
}

/** A secret that is split over deltas leaves all but the first empty, and a program need not pass those on. */
export function withoutEmptyDeltas(text: string): string {
  return text.replace(/^(?:event:.*\n)?(.*)\n+/gm, (event, line: string) => {
    const values = Array.from(line.matchAll(DELTA_FIELD), ({ 2: value }) => value);
    const isEmpty =
      values.length > 0 ? values.every((value) => value === "") : /^(data: ?|0:)("")?$/.test(line);
    return isEmpty ? "" : event;
  });
}

export function deltasByField(text: string): Map<string, Fragment[]> {
  const fields = new Map<string, Fragment[]>();
  for (const { 0: match, 1: field = "", 2: value = "", index } of text.matchAll(DELTA_FIELD)) {
    if (value === "") continue;
    listIn(fields, field).push({ at: index + match.length - value.length - 1, text: value });
  }
  for (const { 0: line, 1: quoted, 2: bare, index } of text.matchAll(DELTA_LINE)) {
    const value = quoted ?? bare;
    if (value)
      listIn(fields, "").push({ at: index + line.length - value.length - (quoted ? 1 : 0), text: value });
  }
  return fields;
}

function lineStart(text: string, at: number): number {
  return at === 0 ? 0 : text.lastIndexOf("\n", at - 1) + 1;
}

/** The length of `bytes` without a UTF-8 character that is cut short at the end. */
function wholeCharacters(bytes: Buffer): number {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const byte = bytes[bytes.length - back] ?? 0;
    if (byte < 0x80) break;
    // A lead byte has as many leading ones as its character has bytes.
    if (byte >= 0xc0) return Math.clz32(~byte << 24) > back ? bytes.length - back : bytes.length;
  }
  return bytes.length;
}
