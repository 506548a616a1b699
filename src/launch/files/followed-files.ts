import { appendFileSync } from "node:fs";
import { join } from "node:path";
import type { Allowance } from "../../base/divergence.ts";
import { messageOf } from "../../base/errors.ts";
import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { Replayer } from "../../engine/replay/replayer.ts";
import { unobserved } from "../../node/scope.ts";
import { comparablePlaceholders } from "../../redaction/placeholders.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { FileChange } from "../../tape/file-events.ts";
import type { RunSpec } from "../spec.ts";
import { stampOf } from "./change-tracker.ts";
import type { FileHistory } from "./file-history.ts";
import { matcherOf } from "./ignore-rules.ts";
import { type OutputFiles, outputDifferences } from "./output-files.ts";
import { writesFor } from "./starting-files.ts";
import { restoredContent, translated, translatedBytes } from "./stored-content.ts";
import type { VersionStore } from "./version-store.ts";
import type { WorkingFolder } from "./working-folder.ts";
import { writeEntries } from "./write-entries.ts";

interface Options {
  spec: RunSpec;
  replayer: Replayer;
  scrubber: Scrubber;
  readHistory(): FileHistory;
}

/** The files of the tape that a run follows: it brings those of served steps, and compares the program's output. */
export class FollowedFiles {
  readonly #options: Options;
  #history: FileHistory | undefined;
  /** By path, the hash and stamp of the file that a served step last wrote. */
  readonly #brought = new Map<string, string>();

  constructor(options: Options) {
    this.#options = options;
  }

  get history(): FileHistory {
    this.#history ??= unobserved(this.#options.readHistory);
    return this.#history;
  }

  /** Format 1 recorded no files, and a run that was killed never listed them. */
  get listsOutput(): boolean {
    const { tape, wasKilled } = this.#options.replayer.progress.tape;
    return tape.header.version !== 1 && !wasKilled;
  }

  get mayGoLive(): boolean {
    const { mode } = this.#options.replayer.progress;
    return mode.mayGoLive || mode.isModelOnly;
  }

  get hasOutput(): boolean {
    return this.#options.replayer.progress.tape.eventsOfType("files.output").length > 0;
  }

  /** Writes the changes of a served step, unless the files are real. */
  bring(folder: WorkingFolder, changes: FileChange[], step: number | null): void {
    const { spec, replayer, scrubber } = this.#options;
    if (spec.hasRealFiles) return;
    const allow = (allowance: Allowance) => replayer.progress.allow({ ...allowance, step });
    try {
      const wanted = changes
        .filter((change) => change.path !== spec.files.script && !this.#append(folder, change))
        .map(({ path, after }) => ({ path, version: after }));
      const writes = writesFor(wanted, { folder, history: this.history, scrubber, allow });
      for (const [path, entry] of writes) writes.set(path, translated(entry, replayer.progress.folders));
      writeEntries(folder.root, writes);
      for (const { path, version } of wanted)
        if (version?.type === "file" && writes.has(path))
          this.#brought.set(path, `${version.hash} ${stampOf(folder.stat(path))}`);
    } catch (error) {
      const message = `a step's files were not all written: ${messageOf(error)}`;
      allow({ reason: "file_not_restored", step, message });
    }
  }

  /** Fast path: a step appended to a file that is still as an earlier step left it. */
  #append(folder: WorkingFolder, change: FileChange): boolean {
    const { path } = change;
    const grown = this.history.tailOf(change);
    if (!grown || this.#brought.get(path) !== `${grown.base} ${stampOf(folder.stat(path))}`) return false;
    const { scrubber, replayer } = this.#options;
    const { bytes } = restoredContent(grown.tail, undefined, scrubber);
    appendFileSync(join(folder.root, path), translatedBytes(bytes, replayer.progress.folders));
    this.#brought.set(path, `${grown.hash} ${stampOf(folder.stat(path))}`);
    return true;
  }

  /** Gives a fork its own copy of the contents that these changes name. */
  keepContents(changes: FileChange[], versions: VersionStore): void {
    for (const change of changes) {
      const { path, before, after } = change;
      const grown = unobserved(() => this.history.tailOf(change));
      if (grown && versions.keepTail(path, grown.hash, grown.base, grown.tail)) continue;
      for (const version of [before, after]) {
        const stored = unobserved(() => this.history.content(version));
        if (stored && version?.type === "file" && version.hash) versions.keep(path, version.hash, stored);
      }
    }
  }

  /** The first file that the program left otherwise than the recording did. */
  compareOutput(folder: WorkingFolder, outputs: OutputFiles): Mismatch | undefined {
    const { spec, replayer, scrubber } = this.#options;
    const { progress } = replayer;
    const { history } = this;
    const comparable = (text: string) => progress.folders.comparable(comparablePlaceholders(text));
    const isExcused = matcherOf(spec.files.ignoreFiles ?? []);
    const superseded = new Set(history.outputs.filter((one) => one.superseded).map(({ path }) => path));
    const differences = outputDifferences(outputs.finish(superseded), { history, scrubber, comparable });

    for (const { path, what, diff } of differences) {
      if (folder.rules.ignores(path) || folder.rules.ignores(path, true)) continue;
      const message = `the file ${path} ${what}`;
      if (!isExcused(path)) {
        const advice = { type: "ignore file", path } as const;
        return { step: null, reason: "file", message: `Every step matched, but ${message}`, diff, advice };
      }
      progress.allow({ reason: "ignored_file", step: null, path, message });
    }
    return undefined;
  }
}
