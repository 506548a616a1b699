import { createHash } from "node:crypto";
import { closeSync, mkdirSync, openSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { LACKS_TIMES } from "../analysis/started-at.ts";
import { replaceFile } from "../base/atomic-write.ts";
import { canonicalJson, type JsonObject, tryParseJson } from "../base/json.ts";
import { fieldsOf } from "../providers/fields.ts";
import { scrubEvent } from "../redaction/scrub-event.ts";
import { TapeScrub } from "../redaction/scrub-tape.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import { isExportedPart, isPulledPart } from "../storage/copies.ts";
import { readHeader } from "../storage/find-run.ts";
import { atOnce } from "../storage/redact-run.ts";
import { mergeSidecars } from "../storage/sidecars.ts";
import type { Store } from "../storage/store.ts";
import { type ByteSource, bufferSource, lines } from "../tape/bytes.ts";
import type { TapeEvent, TapeHeader } from "../tape/events.ts";
import { startupsAmong } from "../tape/linked.ts";
import { Tape } from "../tape/tape.ts";
import { OWNER_ONLY, writeAll } from "../tape/writer.ts";
import type { CopiedTape, ImportedTrace } from "./format.ts";
import type { Input } from "./input/input.ts";
import { blocks, Spool, slice } from "./input/spool.ts";
import type { Ledger } from "./ledger.ts";
import { joinTrace } from "./otlp/join.ts";
import type { ImportedRun } from "./run-builder.ts";
import { type BuildOptions, buildRun, importedRunId, importSecrets } from "./run-builder.ts";
import { withoutMachine } from "./tape.ts";

export interface StoredRun {
  header: TapeHeader;
  /** `kept`: the store already has more of this run than the file does. */
  change: "added" | "replaced" | "unchanged" | "kept";
  /** How many of its responses other runs already count. */
  repeated?: number;
}

/** Where some bytes lie in the spool. */
interface Held {
  from: number;
  to: number;
}

interface Staged {
  header: TapeHeader;
  headerLine: Buffer;
  /** Every line after that. */
  events: Held;
  isCopy: boolean;
  sidecar?: JsonObject | undefined;
  repeated?: number;
  /** For a trace: its span log, and whether it has every span that the store had. */
  trace?: { log: Held | undefined; isComplete: boolean } | undefined;
}

/**
 * Holds the runs of one input until all are built. They are kept in an unlinked temporary file, so that a failed
 * or interrupted import leaves nothing in the store.
 */
export class Staging {
  readonly #store: Store;
  readonly #ledger: Ledger;
  readonly #input: Input;
  readonly #options: BuildOptions;
  /** By run id. A later run replaces an earlier one with the same id. */
  readonly #staged = new Map<string, Staged>();
  readonly #spool = new Spool();
  /** What the ledger is told once the runs are stored. */
  readonly #responses = new Map<string, string>();
  readonly #revisions = new Map<string, string>();

  constructor(store: Store, ledger: Ledger, input: Input, options: BuildOptions) {
    this.#store = store;
    this.#ledger = ledger;
    this.#input = input;
    this.#options = options;
  }

  get isEmpty(): boolean {
    return this.#staged.size === 0;
  }

  isUnchanged(format: string, { identity, revision }: ImportedRun): boolean {
    if (identity === undefined || revision === undefined) return false;
    return this.#ledger.revisionOf(importedRunId(format, identity)) === revision;
  }

  async join(format: string, trace: ImportedTrace): Promise<void> {
    const { run, log, isComplete } = joinTrace(this.#store, format, trace, this.#options);
    const from = this.#spool.size;
    if (log) this.#spool.write(log);
    await this.build(format, run, { log: log && { from, to: this.#spool.size }, isComplete });
  }

  /** A log with no message and no step gives no run. A trace does, since its other spans may follow. */
  async build(format: string, run: ImportedRun, trace?: Staged["trace"]): Promise<void> {
    const from = this.#spool.size;
    const id = importedRunId(format, run.identity ?? "");
    let isEmpty = true;
    let repeated = 0;
    const write = (event: TapeEvent) => {
      isEmpty &&= event.type === "run.end";
      this.#spool.write(toLine(event));
    };
    const claimResponse = (key: string) => {
      const response = `${format} ${key}`;
      const counting = this.#responses.get(response) ?? this.#ledger.runCounting(response);
      if (counting === undefined) this.#responses.set(response, id);
      else if (counting !== id) repeated++;
      return (counting ?? id) === id;
    };
    const secrets = importSecrets();
    const header = await buildRun(format, run, write, { ...this.#options, claimResponse, secrets });
    if (run.revision !== undefined) this.#revisions.set(header.id, run.revision);
    if (isEmpty && !trace) return;
    if (header.origin?.lacks.includes(LACKS_TIMES) && this.#store.has(header.id)) {
      header.createdAt = readHeader(this.#store.tapePath(header.id)).createdAt;
    }
    const events = { from, to: this.#spool.size };
    const staged = { header, headerLine: toLine(header), events, isCopy: false, trace, repeated };
    // A credential may have turned up before the text that gave it away.
    this.#staged.set(header.id, secrets.learnedCount > 0 ? this.#scrubbed(staged, secrets) : staged);
  }

  copy({ header, headerLine, lines, sidecar }: CopiedTape): void {
    const from = this.#spool.size;
    for (const line of lines) this.#spool.write(Buffer.from(`${line}\n`));
    const events = { from, to: this.#spool.size };
    const staged = {
      header,
      headerLine: Buffer.from(`${headerLine}\n`),
      events,
      isCopy: true,
      sidecar: sidecar(),
    };
    const hasPatterns = Object.keys(this.#options.redact ?? {}).length > 0;
    this.#staged.set(header.id, hasPatterns ? this.#scrubbed(staged, new Secrets()) : staged);
  }

  commit(): StoredRun[] {
    const spooled = this.#spool.source();
    const held = ({ from, to }: Held) => slice(spooled, from, to);
    const startups = startupsAmong([...this.#staged.values()].map(({ header }) => header));
    const planned = [...this.#staged.values()].map((staged) => ({
      ...staged,
      change: startups.has(staged.header.id)
        ? this.#changeByStartup(staged, held(staged.events))
        : this.#changeBy(staged, held(staged.events)),
    }));
    for (const { header, headerLine, events, change, trace, sidecar } of planned) {
      if (trace && change !== "kept") this.#keepSpans(header.id, trace.log && held(trace.log));
      if (change === "added" || change === "replaced") {
        // An imported tape's command is never trusted, even if a run with this id was once recorded here.
        rmSync(this.#store.provenancePath(header.id), { force: true });
        this.#storeTape(header, [bufferSource(headerLine), held(events)]);
      }
      if (sidecar) this.#addLabels(header.id, sidecar);
      const run = `${this.#input.label}: run ${header.id}`;
      if (change === "kept" && !startups.has(header.id))
        this.#input.warn(`${run} is already here with more in it, and was kept`);
      if (change === "replaced" && trace && !trace.isComplete) {
        this.#input.warn(
          `${run} could not be joined with its earlier spans, and now has only those of this file. ` +
            "If the trace spans several files, import them as one: `cat FILES | retake import -`",
        );
      }
    }
    this.#ledger.noteResponses(this.#responses);
    this.#ledger.noteRevisions(this.#revisions);
    return planned.map(({ header, change, repeated }) => ({ header, change, ...(repeated && { repeated }) }));
  }

  discard(): void {
    this.#spool.close();
  }

  /** The run without `secrets` and what the patterns match. One that holds neither is kept byte for byte. */
  #scrubbed(staged: Staged, secrets: Secrets): Staged {
    const plain = new Spool();
    try {
      plain.write(staged.headerLine);
      for (const block of blocks(this.#spool.source(), staged.events.from, staged.events.to))
        plain.write(block);
      const scrubber = new Scrubber({ patterns: this.#options.redact, secrets });
      const scrub = new TapeScrub(new Tape(plain.source(), this.#input.label), scrubber);
      if (!atOnce(scrub.survey())) return staged;

      const from = this.#spool.size;
      let header: TapeHeader | undefined;
      for (const line of scrub.lines()) {
        if (header) this.#spool.write(Buffer.from(`${line}\n`));
        header ??= JSON.parse(line) as TapeHeader;
      }
      header ??= staged.header;
      return { ...staged, header, headerLine: toLine(header), events: { from, to: this.#spool.size } };
    } finally {
      plain.close();
    }
  }

  #addLabels(id: string, sidecar: JsonObject): void {
    const scrubbed = scrubEvent(sidecar, new Scrubber({ patterns: this.#options.redact, isStored: true }));
    this.#store.updateSidecar(id, (held) => mergeSidecars(held, scrubbed));
  }

  #keepSpans(id: string, log: ByteSource | undefined): void {
    const path = this.#store.spanLogPath(id);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    if (log === undefined) rmSync(path, { force: true });
    else replaceFile(path, (temporary) => writeNewFile(temporary, [log]));
  }

  #storeTape(header: TapeHeader, content: ByteSource[]): void {
    const path = this.#store.scratchPath();
    try {
      writeNewFile(path, content);
      this.#store.adopt(path, header);
    } finally {
      rmSync(path, { force: true });
    }
  }

  /** Each request of a server carries its start-up as it was then. A credential may have left it in between. */
  #changeByStartup({ header, headerLine }: Staged, events: ByteSource): StoredRun["change"] {
    const store = this.#store;
    if (!store.has(header.id)) return "added";
    const { stored, isSame, isPrefix, isPart, extra } = compareTapes(store.tapePath(header.id), [
      bufferSource(headerLine),
      events,
    ]);
    if (isSame) return "unchanged";
    if (extra <= 0 && stored.createdAt === header.createdAt) return "kept";
    const isCopy = isPart || isPulledPart(store, header.id);
    if (extra > 0 && isCopy && (isPrefix || stored.createdAt === header.createdAt)) return "replaced";
    this.#input.warn(
      `${this.#input.label}: the store holds a different tape of the start-up run ${header.id}, and keeps it. ` +
        "If the request does not replay here, replay the file itself.",
    );
    return "kept";
  }

  #changeBy({ header, headerLine, isCopy, trace }: Staged, events: ByteSource): StoredRun["change"] {
    if (!this.#store.has(header.id)) return "added";
    const comparison = compareTapes(this.#store.tapePath(header.id), [bufferSource(headerLine), events]);
    if (comparison.isSame) return "unchanged";
    if (
      trace?.log &&
      isSameRun(this.#store.tapePath(header.id), Buffer.concat([headerLine, ...blocks(events)]))
    ) {
      return "unchanged";
    }
    // A tape can claim any id, so it replaces a stored run only if one is a prefix of the other.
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

function writeNewFile(path: string, content: ByteSource[]): void {
  const fd = openSync(path, "wx", OWNER_ONLY);
  try {
    for (const source of content) for (const block of blocks(source)) writeAll(fd, block);
  } finally {
    closeSync(fd);
  }
}

function toLine(value: object): Buffer {
  return Buffer.from(`${JSON.stringify(value)}\n`);
}

/** `extra` is how many more lines the new tape has. `isPrefix`: the shorter of the two is the start of the other. */
function compareTapes(storedPath: string, content: ByteSource[]) {
  const tape = Tape.open(storedPath);
  try {
    const stored = hashLines(tape.bytes);
    const next = hashLines(...content);
    const isPrefix = stored.every((hash, index) => hash === (next[index] ?? hash));
    const extra = next.length - stored.length;
    return {
      stored: tape.header,
      isPrefix,
      extra,
      isSame: isPrefix && extra === 0,
      isPart: isExportedPart(tape),
    };
  } finally {
    tape.close();
  }
}

/** The tapes of one trace may store its prompts as different deltas, by the order in which its spans came. */
function isSameRun(storedPath: string, next: Buffer): boolean {
  const [one, other] = [() => Tape.open(storedPath), () => new Tape(bufferSource(next), "the import")].map(
    (open) => {
      const tape = open();
      try {
        const hash = createHash("sha1").update(comparableHeader(JSON.stringify(tape.header)));
        for (const event of tape.events()) {
          const isPrompt = event.type === "step.start" && event.kind === "model";
          if (event.type !== "blob")
            hash.update(canonicalJson(isPrompt ? { ...event, body: tape.requestText(event.n) } : event));
        }
        return hash.digest("base64");
      } finally {
        tape.close();
      }
    },
  );
  return one === other;
}

/** An imported run is the same run whichever release imported it, so its format version is not compared. */
function comparableHeader(line: string): string {
  const { version, rules, ...header } = fieldsOf(tryParseJson(line));
  return header.origin ? canonicalJson(header) : withoutMachine(line);
}

/** A hash of each line. The header is normalised, so that a run equals its own export. */
function hashLines(...content: ByteSource[]): string[] {
  const hashes: string[] = [];
  for (const source of content) {
    for (const { bytes } of lines(source)) {
      const line = hashes.length === 0 ? comparableHeader(bytes.toString()) : bytes;
      hashes.push(createHash("sha1").update(line).digest("base64"));
    }
  }
  return hashes;
}
