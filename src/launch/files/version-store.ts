import { isUtf8 } from "node:buffer";
import type { Hash } from "node:crypto";
import type { Recorder } from "../../engine/recorder.ts";
import { unobserved } from "../../node/scope.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { KeptFiles } from "../../storage/files/kept-files.ts";
import type { FileVersion } from "../../tape/file-events.ts";
import { hashOf, startHash } from "../../tape/files.ts";
import { tailOf } from "./growing-bytes.ts";
import { isCredentialsFile } from "./ignore-rules.ts";
import { storedContent, storedTail } from "./stored-content.ts";
import type { Entry, WorkingFolder } from "./working-folder.ts";

/** A larger file, and any file once a tape has this much, is kept in the local store and not on the tape. */
const MAX_FILE_BYTES_ON_TAPE = 1024 * 1024;
const MAX_BYTES_ON_TAPE = 32 * 1024 * 1024;
/** From this size, a text that has only grown is stored as what was appended, since a log grows at every step. */
const MIN_JOINED_BYTES = 8 * 1024;
const LINE_FEED = 0x0a;

interface Options {
  folder: WorkingFolder;
  recorder: Recorder;
  scrubber: Scrubber;
  /** Read each time, since a process learns which run it writes only when it opens its tape. */
  kept(): KeptFiles;
}

/** Gives each content that a run records its place: on the tape, or in the local store. */
export class VersionStore {
  readonly #options: Options;
  readonly #onTape = new Set<string>();
  /** By path, the last content that a later one may be joined to. */
  readonly #bases = new Map<string, { hash: string; length: number }>();
  /** Fast path: one change's `after` is the next one's `before`. */
  readonly #versions = new WeakMap<Entry, FileVersion>();
  /** By a content as it was read, the unfinished hash of its stored form. */
  readonly #digests = new WeakMap<Buffer, Hash>();
  #bytesOnTape = 0;

  constructor(options: Options) {
    this.#options = options;
  }

  /** `earlier` is what the path held before. If `entry` only adds to it, only the addition is redacted and hashed. */
  versionOf(path: string, entry: Entry | undefined, earlier?: Entry): FileVersion | undefined {
    const { scrubber } = this.#options;
    if (entry?.type === "symlink") return { type: "symlink", target: scrubber.redact(entry.target) };
    if (entry?.type !== "file") return entry;
    const known = this.#versions.get(entry);
    if (known) return known;
    const hash =
      entry.bytes && (this.#keepGrown(path, entry.bytes, earlier) ?? this.#keepRead(path, entry.bytes));
    const version = { type: "file", mode: entry.mode, hash } as const;
    this.#versions.set(entry, version);
    return version;
  }

  #keepRead(path: string, bytes: Buffer): string | undefined {
    const stored = storedContent(bytes, this.#options.scrubber);
    if (!stored) return undefined;
    const digest = startHash().update(stored);
    const hash = digest.copy().digest("hex");
    this.keep(path, hash, stored);
    if (this.#bases.get(path)?.hash === hash) this.#digests.set(bytes, digest);
    return hash;
  }

  #keepGrown(path: string, bytes: Buffer, earlier: Entry | undefined): string | undefined {
    const start = earlier?.type === "file" ? earlier.bytes : undefined;
    const [base, digest] = [this.#bases.get(path), start && this.#digests.get(start)];
    if (!start || !base || digest?.copy().digest("hex") !== base.hash) return undefined;
    const added = tailOf(start, bytes);
    const tail = added && storedTail(start, added, this.#options.scrubber);
    if (!tail) return undefined;
    const grown = digest.copy().update(tail);
    const hash = grown.copy().digest("hex");
    this.keepTail(path, hash, base.hash, tail);
    this.#digests.set(bytes, grown);
    return hash;
  }

  /** Keeps a content as `tail` after the one with `baseHash`. False if that is not the path's last. */
  keepTail(path: string, hash: string, baseHash: string, tail: Buffer): boolean {
    const base = this.#bases.get(path);
    if (base?.hash !== baseHash) return false;
    if (isWholeLines(tail)) this.#bases.set(path, { hash, length: base.length + tail.length });
    const tailHash = hashOf(tail);
    this.#keepWhole(path, tailHash, tail);
    this.#options.recorder.write({ type: "file.content", hash, joins: [baseHash, tailHash] });
    return true;
  }

  keep(path: string, hash: string, stored: Buffer): void {
    const base = this.#bases.get(path);
    if (base?.hash === hash) return;
    if (base && hashOf(stored.subarray(0, base.length)) === base.hash)
      return void this.keepTail(path, hash, base.hash, stored.subarray(base.length));
    if (stored.length >= MIN_JOINED_BYTES && isWholeLines(stored))
      this.#bases.set(path, { hash, length: stored.length });
    this.#keepWhole(path, hash, stored);
  }

  #keepWhole(path: string, hash: string, stored: Buffer): void {
    const { folder, recorder, kept } = this.#options;
    if (this.#onTape.has(hash)) return;
    const fits = stored.length <= Math.min(MAX_FILE_BYTES_ON_TAPE, MAX_BYTES_ON_TAPE - this.#bytesOnTape);
    if (!fits || isCredentialsFile(path) || folder.rules.ignores(path)) {
      return unobserved(() => kept().add(hash, stored));
    }
    this.#onTape.add(hash);
    this.#bytesOnTape += stored.length;
    const content = isUtf8(stored) ? { text: stored.toString() } : { base64: stored.toString("base64") };
    recorder.write({ type: "file.content", hash, ...content });
  }
}

/** Contents are joined only between lines, so that a later redaction finds each secret in one piece. */
function isWholeLines(bytes: Buffer): boolean {
  return bytes.at(-1) === LINE_FEED && isUtf8(bytes);
}
