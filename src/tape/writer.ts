import { closeSync, fstatSync, ftruncateSync, openSync, renameSync, rmSync, writeSync } from "node:fs";
import { FORMAT_VERSION, RULE_VERSIONS, type TapeEvent, type TapeHeader } from "./events.ts";

export const OWNER_ONLY = 0o600;
const BATCH_CHARACTERS = 1_000_000;

export type HeaderFields = Pick<TapeHeader, "id" | "createdAt"> &
  Partial<Omit<TapeHeader, "type" | "format" | "version" | "rules">>;

export function createHeader({ id, createdAt, ...rest }: HeaderFields): TapeHeader {
  return {
    type: "header",
    format: "retake",
    version: FORMAT_VERSION,
    rules: RULE_VERSIONS,
    id,
    name: null,
    tags: [],
    createdAt,
    command: null,
    gitCommit: null,
    ...rest,
  };
}

/** Appends lines to a tape. Unless `batched`, each is with the operating system when `append` returns. */
export class TapeWriter {
  readonly #path: string;
  #fd: number;
  readonly #batched: boolean;
  #size = 0;
  #batch = "";

  private constructor(path: string, batched: boolean) {
    this.#path = path;
    this.#fd = openSync(path, "ax", OWNER_ONLY);
    this.#batched = batched;
  }

  /** Fails with `EEXIST` where the tape exists, which is how processes settle who writes a run. */
  static create(path: string, header: TapeHeader, { batched = false } = {}): TapeWriter {
    const writer = new TapeWriter(path, batched);
    try {
      writer.#write(`${JSON.stringify(header)}\n`);
    } catch (error) {
      // A file without its header would read as a damaged run.
      closeSync(writer.#fd);
      rmSync(path, { force: true });
      throw error;
    }
    return writer;
  }

  append(event: TapeEvent): void {
    const line = `${JSON.stringify(event)}\n`;
    if (!this.#batched) {
      this.#write(line);
      return;
    }
    this.#batch += line;
    if (this.#batch.length >= BATCH_CHARACTERS) this.#flush();
  }

  /** Moves the plain tape at `other` into this one's place, and goes on from its end. */
  replaceWith(other: string): void {
    // Windows cannot replace a file that is open.
    this.close();
    try {
      renameSync(other, this.#path);
    } finally {
      // Should the next line fail, the old descriptor must not be used: it may be the program's by then.
      this.#fd = -1;
      this.#fd = openSync(this.#path, "a", OWNER_ONLY);
      this.#size = fstatSync(this.#fd).size;
    }
  }

  close(): void {
    try {
      this.#flush();
    } finally {
      closeSync(this.#fd);
    }
  }

  #flush(): void {
    const batch = this.#batch;
    this.#batch = "";
    if (batch !== "") this.#write(batch);
  }

  #write(text: string): void {
    const length = Buffer.byteLength(text);
    try {
      // Fast path: one write takes the whole line, so the line needs no buffer.
      const written = writeSync(this.#fd, text);
      if (written < length) writeAll(this.#fd, Buffer.from(text).subarray(written));
      this.#size += length;
    } catch (error) {
      // Half a line followed by more would be damage in the middle of the tape.
      ftruncateSync(this.#fd, this.#size);
      throw error;
    }
  }
}

/** Writes a new file of lines. It yields after each, so that a caller can pause. */
export function* writeLines(path: string, lines: Iterable<string>): Generator<void> {
  const fd = openSync(path, "wx", OWNER_ONLY);
  try {
    for (const line of lines) yield writeAll(fd, Buffer.from(`${line}\n`));
  } finally {
    closeSync(fd);
  }
}

export function writeAll(fd: number, bytes: Uint8Array): void {
  for (let written = 0; written < bytes.length; ) written += writeSync(fd, bytes, written);
}
