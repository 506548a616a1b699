import { posix } from "node:path";
import type { StepRecord } from "../../analysis/step-record.ts";
import { shared } from "../../base/shared.ts";
import { warnOnce } from "../../base/warn.ts";
import type { Call, Ending } from "../../engine/boundary.ts";
import type { FileHooks } from "../../engine/file-hooks.ts";
import type { Recorder } from "../../engine/recorder.ts";
import type { Mismatch } from "../../engine/replay/mismatch.ts";
import type { Run, Scope, Step } from "../../engine/run.ts";
import type { FileView, RunFiles, WriteKind } from "../../node/files/run-files.ts";
import { unobserved } from "../../node/scope.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { KeptFiles } from "../../storage/files/kept-files.ts";
import type { FileChange, FilesEvent } from "../../tape/file-events.ts";
import type { FilesSpec } from "../spec.ts";
import { ChangeRecorder, namedOnlyBy } from "./change-recorder.ts";
import type { FollowedFiles } from "./followed-files.ts";
import { OutputFiles } from "./output-files.ts";
import { bindFromFiles, redactedOutput } from "./secrets-in-files.ts";
import { VersionStore } from "./version-store.ts";
import { WorkingFolder } from "./working-folder.ts";

export interface TrackedFilesOptions {
  run: Run;
  spec: FilesSpec;
  store: string;
  isSandboxed: boolean;
  becomesReal: boolean;
  view: FileView | undefined;
  /** False where another process records what this one changes. */
  isTracked: boolean;
  scans: boolean;
  startsServer(): boolean;
  kept(): KeptFiles;
  /** Given where a tape is followed. */
  followed: FollowedFiles | undefined;
}

/** The runs of this thread that are being recorded. */
const recordings = shared("file-recordings", () => new Set<object>());

/** The files of one run: it hands each write, command and step to the parts that record and follow them. */
export class TrackedFiles implements RunFiles, FileHooks<Step> {
  readonly isSandboxed: boolean;
  readonly becomesReal: boolean;
  readonly view: FileView | undefined;
  readonly #options: TrackedFilesOptions;
  /** Made on first use, since most runs touch no file. */
  #state: ReturnType<typeof createState> | undefined;
  /** Fast path: each write through a descriptor reports the same path again. */
  #lastWrite:
    | { tool: Step | undefined; absolute: string; kind: WriteKind; asker: number | undefined }
    | undefined;
  #isTracking: boolean;

  constructor(options: TrackedFilesOptions) {
    this.#options = options;
    this.isSandboxed = options.isSandboxed;
    this.becomesReal = options.becomesReal;
    this.view = options.view;
    this.#isTracking = options.isTracked;
    if (options.run.recorder) recordings.add(this);
  }

  /** Whether the run has touched a file or started a command. */
  get isUsed(): boolean {
    return this.#state !== undefined;
  }

  beforeWrite({ tool }: Scope, absolute: string, kind: WriteKind): void {
    const last = this.#lastWrite;
    const { asker } = this.#options.run.inferred;
    if (
      last &&
      last.tool === tool &&
      last.absolute === absolute &&
      last.kind === kind &&
      last.asker === asker
    )
      return;
    this.#lastWrite = { tool, absolute, kind, asker };
    this.#safely(({ folder, changes, outputs }) => {
      for (const path of folder.pathsOf(absolute).flatMap((one) => withAffected(folder, one, kind))) {
        changes?.beforeWrite(tool, path, kind);
        if (!tool) outputs.beforeWrite(path, kind, asker);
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

  betweenTools(tool: Step | undefined): void {
    if (this.#state) this.#safely(({ changes }) => changes?.betweenTools(tool));
  }

  claim(step: Step, others: readonly Call[]): void {
    const askedBy = "inferred" in step.call ? step.call.inferred?.askedBy : undefined;
    // Inside a captured tool, every change is already that tool's.
    if (!this.#state || askedBy === undefined || (step.parent && !step.parent.isCommand)) return;
    const leaves = namedOnlyBy(others, step.call);
    this.#safely(({ changes, outputs }) => {
      const written = outputs.giveUp(askedBy, leaves);
      changes?.claim(step, written, leaves);
    });
  }

  beforeEnd(step: Step, ending?: Ending): void {
    if (this.#lastWrite?.tool === step) this.#lastWrite = undefined;
    const isUndone = ending?.injected && !ending.refused && !this.becomesReal;
    if (this.#state && isUndone) this.#safely(({ changes }) => changes?.undo(step));
    if (this.#state) this.#safely(({ changes }) => changes?.beforeEnd(step));
  }

  beforeServe(recorded: StepRecord): void {
    const { run, followed } = this.#options;
    // A replay can do with dummies.
    const output = followed?.mayGoLive ? redactedOutput(recorded) : undefined;
    if (output === undefined) return;
    const call = JSON.stringify(recorded.start);
    this.#safely(({ folder }) => bindFromFiles(call, output, folder, run.scrubber.secrets));
  }

  serve(event: FilesEvent, step: Step): void {
    const { run, followed } = this.#options;
    if (!followed) return;
    const withPaths = (changes: FileChange[] = []) =>
      changes.map((one) => ({ ...one, path: run.scrubber.secrets.restore(one.path) }));
    const served = withPaths(event.changes);
    this.#safely(({ folder, changes, outputs, versions }) => {
      outputs.settle();
      changes?.settle(served.map(({ path }) => path));
      followed.bring(folder, [...served, ...withPaths(event.restored)], event.inner ?? event.step ?? null);
      if (versions) followed.keepContents(served, versions);
      changes?.copy(step, served);
    });
  }

  /** A fork's tape says what was undone for it, so that it replays without its parent. */
  noteUndone(): void {
    const { run, followed } = this.#options;
    const changes = followed?.history.lineage() ?? [];
    if (changes.length === 0) return;
    this.#safely(({ versions }) => versions && followed?.keepContents(changes, versions));
    run.recorder?.write({ type: "files.undone", changes });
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
    const { followed } = this.#options;
    if (!followed?.listsOutput || (!this.#state && !followed.hasOutput)) return undefined;
    return this.#inFolder(({ folder, outputs }) => followed.compareOutput(folder, outputs));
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

function createState({
  run: { recorder, scrubber },
  spec,
  store,
  kept,
  scans,
  startsServer,
}: TrackedFilesOptions) {
  const folder = new WorkingFolder(spec.root, store, spec.credentials);
  const versions = recorder && new VersionStore({ folder, recorder, scrubber, kept });
  const mayScan = () => scans && recordings.size <= 1;
  const changes =
    recorder &&
    versions &&
    new ChangeRecorder({ folder, recorder, scrubber, versions, mayScan, startsServer });
  return { folder, versions, changes, outputs: new OutputFiles(folder) };
}

/** A write may make the missing folders above its path, and a removal takes all below it. */
function withAffected(folder: WorkingFolder, path: string, kind: WriteKind): string[] {
  if (kind === "remove") return [path, ...(folder.stat(path)?.isDirectory() ? folder.below(path) : [])];
  const parent = posix.dirname(path);
  return parent === "." || folder.stat(parent) ? [path] : [...withAffected(folder, parent, kind), path];
}
