import { posix } from "node:path";
import type { Allowance } from "../../base/divergence.ts";
import { messageOf } from "../../base/errors.ts";
import { shared } from "../../base/shared.ts";
import { warnOnce } from "../../base/warn.ts";
import type { Recorder } from "../../engine/recorder.ts";
import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { Replayer } from "../../engine/replay/replayer.ts";
import type { FileHooks, Run, Scope, Step } from "../../engine/run.ts";
import type { FileView, RunFiles, WriteKind } from "../../node/files/run-files.ts";
import { unobserved } from "../../node/scope.ts";
import { comparablePlaceholders } from "../../redaction/placeholders.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { KeptFiles } from "../../storage/files/kept-files.ts";
import type { FileChange, FilesEvent } from "../../tape/events.ts";
import type { FilesSpec } from "../spec.ts";
import { ChangeRecorder } from "./change-recorder.ts";
import type { FileHistory } from "./file-history.ts";
import { matcherOf } from "./ignore-rules.ts";
import { OutputFiles, outputDifferences } from "./output-files.ts";
import { writesFor } from "./starting-files.ts";
import { VersionStore } from "./version-store.ts";
import { WorkingFolder } from "./working-folder.ts";
import { writeEntries } from "./write-entries.ts";

export interface TrackedFilesOptions {
  run: Run;
  spec: FilesSpec;
  store: string;
  isSandboxed: boolean;
  view: FileView | undefined;
  /** False where another process records what this one changes. */
  isTracked: boolean;
  kept(): KeptFiles;
  /** Given where a tape is followed. */
  following?: { replayer: Replayer; history(): FileHistory; writesServed: boolean } | undefined;
}

/** The runs of this thread that are being recorded. */
const recordings = shared("file-recordings", () => new Set<object>());

/** The files of one run: it records their changes, brings those of served steps, and compares its output. */
export class TrackedFiles implements RunFiles, FileHooks {
  readonly isSandboxed: boolean;
  readonly view: FileView | undefined;
  readonly #options: TrackedFilesOptions;
  /** Made on first use, since most runs touch no file. */
  #state: ReturnType<typeof createState> | undefined;
  /** Fast path: each write through a descriptor reports the same path again. */
  #lastWrite: { tool: Step | undefined; absolute: string; kind: WriteKind } | undefined;
  #isTracking: boolean;

  constructor(options: TrackedFilesOptions) {
    this.#options = options;
    this.isSandboxed = options.isSandboxed;
    this.view = options.view;
    this.#isTracking = options.isTracked;
    if (options.run.recorder) recordings.add(this);
  }

  beforeWrite({ tool }: Scope, absolute: string, kind: WriteKind): void {
    const last = this.#lastWrite;
    if (last && last.tool === tool && last.absolute === absolute && last.kind === kind) return;
    this.#lastWrite = { tool, absolute, kind };
    this.#safely(({ folder, changes, outputs }) => {
      for (const path of folder.pathsOf(absolute).flatMap((one) => withAffected(folder, one, kind))) {
        changes?.beforeWrite(tool, path);
        if (!tool) outputs.beforeWrite(path, kind);
      }
    });
  }

  beforeCommand({ tool }: Scope): () => void {
    if (!this.#options.run.recorder) return () => {};
    return this.#safely(({ changes }) => changes?.beforeCommand(tool)) ?? (() => {});
  }

  beforeStep(tool: Step | undefined): void {
    if (!this.#lastWrite) return;
    this.#lastWrite = undefined;
    this.#safely(({ changes, outputs }) => {
      outputs.settle();
      changes?.beforeStep(tool);
    });
  }

  beforeEnd(step: Step): void {
    if (this.#lastWrite?.tool === step) this.#lastWrite = undefined;
    if (this.#state) this.#safely(({ changes }) => changes?.beforeEnd(step));
  }

  serve(event: FilesEvent, step: Step): void {
    const { run, following } = this.#options;
    if (!following) return;
    const served = event.changes.map((one) => ({ ...one, path: run.scrubber.secrets.restore(one.path) }));
    this.#safely(({ folder, changes, outputs }) => {
      outputs.settle();
      changes?.settle(served.map(({ path }) => path));
      if (following.writesServed) this.#bring(folder, served, event.inner ?? event.step ?? null);
      this.#keepContents(served);
      changes?.copy(step, served);
    });
  }

  /** A fork's tape says what was undone for it, so that it replays without its parent. */
  noteUndone(): void {
    const changes = this.#options.following?.history().toUndo() ?? [];
    if (changes.length === 0) return;
    this.#safely(() => this.#keepContents(changes));
    this.#options.run.recorder?.write({ type: "files.undone", changes });
  }

  /** The run is ending. Records its last changes, and the files that a replay will compare. */
  finish(): void {
    const { recorder, scrubber } = this.#options.run;
    recordings.delete(this);
    if (this.#state && recorder) this.#recordEnd(recorder, scrubber);
    this.#isTracking = false;
  }

  #recordEnd(recorder: Recorder, scrubber: Scrubber): void {
    this.#safely(({ folder, changes, outputs, versions }) => {
      changes?.finish();
      const files = outputs
        .finish(changes?.changedBySteps ?? new Set())
        .filter(
          ({ path, entry, cleared }) => !folder.rules.ignores(path, cleared ?? entry?.type === "folder"),
        )
        .map(({ entry, path, ...rest }) => ({
          path: scrubber.redact(path),
          ...rest,
          after: versions?.versionOf(path, entry),
        }));
      if (files.length > 0) recorder.write({ type: "files.output", files });
    });
  }

  /** The program of a replay has ended. Returns the first file that it left otherwise than the recording did. */
  compareOutput(): Mismatch | undefined {
    const { run, spec, following } = this.#options;
    const tape = following?.replayer.progress.tape;
    // Format 1 recorded no files, and a run that was killed never listed them.
    if (!following || !tape || tape.tape.header.version === 1 || tape.wasKilled) return undefined;
    if (!this.#state && tape.eventsOfType("files.output").length === 0) return undefined;
    const { progress } = following.replayer;
    const comparable = (text: string) => progress.folders.comparable(comparablePlaceholders(text));
    const history = following.history();
    const isExcused = matcherOf(spec.ignoreFiles ?? []);

    return this.#inFolder(({ folder, outputs }) => {
      const superseded = new Set(history.outputs.filter((one) => one.superseded).map(({ path }) => path));
      const comparison = { history, scrubber: run.scrubber, comparable };
      for (const { path, what, diff } of outputDifferences(outputs.finish(superseded), comparison)) {
        if (folder.rules.ignores(path) || folder.rules.ignores(path, true)) continue;
        const message = `the file ${path} ${what}`;
        if (!isExcused(path)) {
          const advice = { type: "ignore file", path } as const;
          return { step: null, reason: "file", message: `Every step matched, but ${message}`, diff, advice };
        }
        progress.allow({ reason: "ignored_file", step: null, path, message });
      }
      return undefined;
    });
  }

  #bring(folder: WorkingFolder, changes: FileChange[], step: number | null): void {
    const { run, spec, following } = this.#options;
    if (!following) return;
    const allow = (allowance: Allowance) => following.replayer.progress.allow({ ...allowance, step });
    const wanted = changes
      .filter(({ path }) => path !== spec.script)
      .map(({ path, after }) => ({ path, version: after }));
    try {
      writeEntries(
        folder.root,
        writesFor(wanted, { folder, history: following.history(), scrubber: run.scrubber, allow }),
      );
    } catch (error) {
      allow({
        reason: "file_not_restored",
        step,
        message: `a step's files were not all written: ${messageOf(error)}`,
      });
    }
  }

  #keepContents(changes: FileChange[]): void {
    const [versions, history] = [this.#state?.versions, this.#options.following?.history()];
    for (const { path, before, after } of versions ? changes : []) {
      for (const version of [before, after]) {
        const stored = unobserved(() => history?.content(version));
        if (stored && version?.type === "file" && version.hash) versions?.keep(path, version.hash, stored);
      }
    }
  }

  /** A fault here must not reach the program. */
  #safely<Result>(work: (state: ReturnType<typeof createState>) => Result): Result | undefined {
    if (!this.#isTracking) return undefined;
    try {
      return this.#inFolder(work);
    } catch (error) {
      warnOnce("some file changes could not be recorded", error);
      return undefined;
    }
  }

  #inFolder<Result>(work: (state: ReturnType<typeof createState>) => Result): Result {
    const run = () => {
      this.#state ??= createState(this.#options);
      return work(this.#state);
    };
    return this.view ? this.view.enter(run) : unobserved(run);
  }
}

function createState({ run: { recorder, scrubber }, spec, store, kept }: TrackedFilesOptions) {
  const folder = new WorkingFolder(spec.root, store);
  const versions = recorder && new VersionStore({ folder, recorder, scrubber, kept });
  const mayScan = () => recordings.size <= 1;
  const changes =
    recorder && versions && new ChangeRecorder({ folder, recorder, scrubber, versions, mayScan });
  return { folder, versions, changes, outputs: new OutputFiles(folder) };
}

/** A write may make the missing folders above its path, and a removal takes all below it. */
function withAffected(folder: WorkingFolder, path: string, kind: WriteKind): string[] {
  if (kind === "remove") return [path, ...(folder.stat(path)?.isDirectory() ? folder.below(path) : [])];
  const parent = posix.dirname(path);
  return parent === "." || folder.stat(parent) ? [path] : [...withAffected(folder, parent, kind), path];
}
