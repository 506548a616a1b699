import { createHash } from "node:crypto";
import { closeSync, mkdirSync, openSync, renameSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import type { TapeHeader } from "../events/tape-events.ts";
import { readHeader } from "../store/find-run.ts";
import type { Store } from "../store/store.ts";
import { lines } from "../tape/bytes.ts";
import { Tape } from "../tape/tape.ts";
import { OWNER_ONLY, writeAll } from "../tape/writer.ts";
import type { CopiedTape, ImportedRun, ImportedTrace } from "./format.ts";
import type { Input } from "./input/input.ts";
import { blocks, Spool } from "./input/spool.ts";
import { joinTrace } from "./otlp/join.ts";
import { type BuildOptions, buildRun, LACKS_TIMES } from "./run-builder.ts";

export interface StoredRun {
  header: TapeHeader;
  /** `kept`: the store already has more of this run than the file does. */
  change: "added" | "replaced" | "unchanged" | "kept";
}

interface Staged {
  header: TapeHeader;
  path: string;
  isCopy: boolean;
  /** For a trace: where its span log waits, and whether it has every span that the store had. */
  trace?: { logPath: string | undefined; isComplete: boolean };
}

/** Holds the runs of one input beside the store until all are whole, so that a failed file leaves nothing. */
export class Staging {
  readonly #store: Store;
  readonly #input: Input;
  readonly #options: BuildOptions;
  /** Of two with one id, the later stands. */
  readonly #staged = new Map<string, Staged>();
  readonly #paths: string[] = [];

  constructor(store: Store, input: Input, options: BuildOptions) {
    this.#store = store;
    this.#input = input;
    this.#options = options;
  }

  get isEmpty(): boolean {
    return this.#staged.size === 0;
  }

  async join(format: string, trace: ImportedTrace): Promise<void> {
    const { run, log, isComplete } = joinTrace(this.#store, format, trace, this.#options);
    await this.build(format, run, { logPath: log && this.#writeScratch([log]), isComplete });
  }

  async build(format: string, run: ImportedRun, trace?: Staged["trace"]): Promise<void> {
    const events = new Spool();
    try {
      const header = await buildRun(format, run, (event) => events.write(toLine(event)), this.#options);
      if (header.origin?.lacks.includes(LACKS_TIMES) && this.#store.has(header.id)) {
        header.createdAt = readHeader(this.#store.tapePath(header.id)).createdAt;
      }
      const path = this.#writeScratch([toLine(header)], blocks(events.source()));
      this.#staged.set(header.id, { header, path, isCopy: false, trace });
    } finally {
      events.close();
    }
  }

  copy({ header, lines }: CopiedTape): void {
    const content = new Spool();
    try {
      for (const line of lines) content.write(Buffer.from(`${line}\n`));
      this.#staged.set(header.id, {
        header,
        path: this.#writeScratch(blocks(content.source())),
        isCopy: true,
      });
    } finally {
      content.close();
    }
  }

  commit(): StoredRun[] {
    const planned = [...this.#staged.values()].map((staged) => ({
      ...staged,
      change: this.#changeBy(staged),
    }));
    for (const { header, path, change, trace } of planned) {
      if (trace && change !== "kept") this.#keepSpans(header.id, trace.logPath);
      if (change === "added" || change === "replaced") {
        // Whatever was once recorded under this id, the new tape must not inherit the trust in its command.
        rmSync(this.#store.provenancePath(header.id), { force: true });
        this.#store.adopt(path, header);
      }
      const run = `${this.#input.label}: run ${header.id}`;
      if (change === "kept") this.#input.warn(`${run} is already here with more in it, and was kept`);
      if (change === "replaced" && trace && !trace.isComplete) {
        this.#input.warn(
          `${run} could not be joined with its earlier spans, and now has only those of this file. ` +
            "If the trace spans several files, import them as one: `cat FILES | retake import -`",
        );
      }
    }
    return planned.map(({ header, change }) => ({ header, change }));
  }

  discard(): void {
    for (const path of this.#paths) rmSync(path, { force: true });
  }

  #keepSpans(id: string, logPath: string | undefined): void {
    const path = this.#store.spanLogPath(id);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    if (logPath === undefined) rmSync(path, { force: true });
    else renameSync(logPath, path);
  }

  #writeScratch(...content: Iterable<Uint8Array>[]): string {
    const path = this.#store.scratchPath();
    this.#paths.push(path);
    const fd = openSync(path, "wx", OWNER_ONLY);
    try {
      for (const chunks of content) for (const chunk of chunks) writeAll(fd, chunk);
    } finally {
      closeSync(fd);
    }
    return path;
  }

  #changeBy({ header, path, isCopy, trace }: Staged): StoredRun["change"] {
    if (!this.#store.has(header.id)) return "added";
    const comparison = compareTapes(this.#store.tapePath(header.id), path);
    if (comparison.isSame) return "unchanged";
    // A tape states its own id, so it must show that it is the same run: a recording by continuing it.
    const { stored, isPrefix, extra } = comparison;
    const isSameImport = stored.origin && stored.origin.format === header.origin?.format;
    if (isCopy ? !isPrefix : !isSameImport) {
      throw this.#input.error(
        `the store already holds a different run with the id ${header.id}`,
        `To replace it, run \`retake rm ${header.id}\` first. \`retake show FILE\` reads a tape without importing it.`,
      );
    }
    return extra < 0 && !trace?.isComplete ? "kept" : "replaced";
  }
}

function toLine(value: object): Buffer {
  return Buffer.from(`${JSON.stringify(value)}\n`);
}

/** `extra` is how many more lines the new tape has. `isPrefix`: the shorter of the two is the start of the other. */
function compareTapes(storedPath: string, newPath: string) {
  const stored = hashLines(storedPath);
  const next = hashLines(newPath);
  const isPrefix = stored.hashes.every((hash, index) => hash === (next.hashes[index] ?? hash));
  const extra = next.hashes.length - stored.hashes.length;
  return { stored: stored.header, isPrefix, extra, isSame: isPrefix && extra === 0 };
}

function hashLines(path: string): { header: TapeHeader; hashes: string[] } {
  const tape = Tape.open(path);
  try {
    const hashes = Array.from(lines(tape.bytes), ({ bytes }) =>
      createHash("sha1").update(bytes).digest("base64"),
    );
    return { header: tape.header, hashes };
  } finally {
    tape.close();
  }
}
