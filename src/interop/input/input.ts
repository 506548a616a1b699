import { basename } from "node:path";
import { RetakeError } from "../../base/errors.ts";
import type { ByteSource } from "../../tape/bytes.ts";
import { JsonSpan } from "./json-span.ts";
import { JsonScanner, ScanError } from "./scanner.ts";
import { blocks } from "./spool.ts";

const SAMPLE_RECORDS = 32;
const LINE_FEED = 0x0a;
const EXTENSIONS = /(?:\.(?:gz|zst|jsonl?|ndjson|traj|trajectory|atif|retake|pb|txt|log))+$/i;

export interface InputOptions {
  /** Set for a file, so that related files in its folder can be found. */
  path?: string | undefined;
  onWarning?: ((message: string) => void) | undefined;
}

/** One file or stream to import: decompressed, in UTF-8 with no byte-order mark, and readable many times over. */
export class Input {
  /** The name used in error messages. */
  readonly label: string;
  readonly path: string | undefined;
  readonly bytes: ByteSource;

  readonly #onWarning: InputOptions["onWarning"];
  readonly #warned = new Set<string>();
  #sample: JsonSpan[] | undefined;
  #firstItem: JsonSpan | undefined;

  constructor(bytes: ByteSource, label: string, { path, onWarning }: InputOptions = {}) {
    this.bytes = bytes;
    this.label = label;
    this.path = path;
    this.#onWarning = onWarning;
  }

  /** The file's name without its extensions. It is the default name of a run. */
  get stem(): string {
    return basename(this.label).replace(EXTENSIONS, "") || basename(this.label);
  }

  /** The first few records, up to any that is damaged. For detection; it never throws. */
  get sample(): readonly JsonSpan[] {
    if (this.#sample) return this.#sample;
    const sample: JsonSpan[] = [];
    try {
      for (const record of this.#scan(0)) {
        if (sample.push(record) === SAMPLE_RECORDS) break;
      }
    } catch (error) {
      if (!(error instanceof ScanError)) throw error;
    }
    this.#sample = sample;
    return sample;
  }

  get first(): JsonSpan | undefined {
    return this.sample[0];
  }

  /**
   * Every top-level JSON value: one for a document, one a line for a log, however they are laid out.
   * A last line that is still being written is left out with a warning; any other damage throws.
   */
  *records(): Generator<JsonSpan> {
    let end = 0;
    try {
      for (const records of [this.sample, this.#scan(this.sample.at(-1)?.end ?? 0)]) {
        for (const record of records) {
          end = record.end;
          yield record;
        }
      }
    } catch (error) {
      if (!(error instanceof ScanError)) throw error;
      this.#explain(error, end);
    }
  }

  /**
   * Like `records`, but yields the items of a top-level array, so that a log saved as one JSON array reads the
   * same.
   */
  *items(): Generator<JsonSpan> {
    for (const record of this.records()) yield* record.isArray ? record.items() : [record];
  }

  /** The first of `items`. For detection; it never throws. */
  get firstItem(): JsonSpan | undefined {
    this.#firstItem ??= this.first?.isArray ? this.first.firstItem() : this.first;
    return this.#firstItem;
  }

  warn(message: string): void {
    if (!this.#warned.has(message)) this.#onWarning?.(message);
    this.#warned.add(message);
  }

  /** An error about the input as a whole. `JsonSpan.error` names a line too. */
  error(problem: string, hint = "Nothing was imported from this file."): RetakeError {
    return new RetakeError("bad_input", `${this.label}: ${problem}`, { hint });
  }

  errorAt(
    offset: number,
    problem: string,
    hint = "Fix or remove that, and import the file again.",
  ): RetakeError {
    return new RetakeError("bad_input", `${this.label}:${this.lineAt(offset)}: ${problem}`, { hint });
  }

  lineAt(offset: number): number {
    let line = 1;
    for (const block of blocks(this.bytes, 0, offset)) {
      for (let at = block.indexOf(LINE_FEED); at >= 0; at = block.indexOf(LINE_FEED, at + 1)) line++;
    }
    return line;
  }

  close(): void {
    this.bytes.close();
  }

  *#scan(from: number): Generator<JsonSpan> {
    const scanner = new JsonScanner(this.bytes, from);
    while (scanner.hasMore()) {
      const start = scanner.offset;
      scanner.skipValue();
      yield new JsonSpan(this, start, scanner.offset);
    }
  }

  /** `after` is where the last whole record ended. */
  #explain(error: ScanError, after: number): void {
    const scanner = new JsonScanner(this.bytes, after);
    scanner.hasMore();
    const startLine = this.lineAt(scanner.offset);
    const line = this.lineAt(error.offset);
    if (error.isCutOff && after > 0 && line === startLine) {
      this.warn(`${this.label}:${line}: the last line is cut short, so the import stops before it`);
      return;
    }
    // In a log, the scanner detects a truncated line only on the next line. Report the truncated one.
    const { first } = this;
    const isLog = first !== undefined && this.lineAt(first.start) === this.lineAt(first.end);
    if (isLog && line === startLine + 1)
      throw this.errorAt(scanner.offset, "not valid JSON: the line ends before its record does");
    const hint = error.isCutOff ? "If it is still being written, import it once it is whole." : undefined;
    throw this.errorAt(error.offset, error.message, hint);
  }
}
