import { isUtf8 } from "node:buffer";
import type { Recorder } from "../../engine/recorder.ts";
import { unobserved } from "../../node/scope.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { KeptFiles } from "../../storage/files/kept-files.ts";
import type { FileVersion } from "../../tape/file-events.ts";
import { hashOf } from "../../tape/files.ts";
import { isCredentialsFile } from "./ignore-rules.ts";
import { storedContent } from "./stored-content.ts";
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
  #bytesOnTape = 0;

  constructor(options: Options) {
    this.#options = options;
  }

  versionOf(path: string, entry: Entry | undefined): FileVersion | undefined {
    const { scrubber } = this.#options;
    if (entry?.type === "symlink") return { type: "symlink", target: scrubber.redact(entry.target) };
    if (entry?.type !== "file") return entry;
    const known = this.#versions.get(entry);
    if (known) return known;
    const stored = entry.bytes && storedContent(entry.bytes, scrubber);
    const hash = stored && hashOf(stored);
    if (stored && hash) this.keep(path, hash, stored);
    const version = { type: "file", mode: entry.mode, hash } as const;
    this.#versions.set(entry, version);
    return version;
  }

  keep(path: string, hash: string, stored: Buffer): void {
    const base = this.#bases.get(path);
    if (base?.hash === hash) return;
    // Contents are joined only between lines, so that a later redaction finds each secret in one piece.
    if (stored.length >= MIN_JOINED_BYTES && stored.at(-1) === LINE_FEED && isUtf8(stored))
      this.#bases.set(path, { hash, length: stored.length });
    if (!base || hashOf(stored.subarray(0, base.length)) !== base.hash)
      return this.#keepWhole(path, hash, stored);

    const tail = stored.subarray(base.length);
    const tailHash = hashOf(tail);
    this.#keepWhole(path, tailHash, tail);
    this.#options.recorder.write({ type: "file.content", hash, joins: [base.hash, tailHash] });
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
