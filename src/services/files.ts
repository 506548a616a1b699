import { constants, copyFileSync, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { type PatchOptions, patchOf } from "../analysis/file-patch.ts";
import type { Allowance } from "../base/divergence.ts";
import { RetakeError } from "../base/errors.ts";
import { Folders } from "../engine/replay/folders.ts";
import { applyChanges, leftByAncestors } from "../launch/files/apply-changes.ts";
import type { FileHistory, PlacedChange } from "../launch/files/file-history.ts";
import { historyOf, startingWrites } from "../launch/files/prepare-files.ts";
import { undoingWrites, writesFor } from "../launch/files/starting-files.ts";
import { translated } from "../launch/files/stored-content.ts";
import { WorkingFolder } from "../launch/files/working-folder.ts";
import { type FolderWrites, type Writes, writeEntries } from "../launch/files/write-entries.ts";
import { tapesOf } from "../launch/followed-tapes.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { loadConfig } from "../storage/config.ts";
import { findRun } from "../storage/find-run.ts";
import { loadProvenance } from "../storage/provenance.ts";
import { keyedPatterns } from "../storage/pseudonym-key.ts";
import type { Store } from "../storage/store.ts";
import type { FileChange } from "../tape/file-events.ts";
import { isSameVersion, listedChanges, netChanges } from "../tape/files.ts";
import { Tape } from "../tape/tape.ts";

export interface ListedChange extends Pick<FileChange, "path" | "change"> {
  /** `null` for a change outside all tools. */
  step: number | null;
  /** A unified diff, where one was asked for. */
  patch?: string;
}

export interface Applied {
  folder: string;
  applied: Pick<FileChange, "path" | "change">[];
  /** What the folder still has of the changes that a fork's ancestors made and it did not. */
  leftByParent: Pick<FileChange, "path" | "change">[];
}

interface ListOptions extends Pick<PatchOptions, "isPrintable"> {
  step?: number | undefined;
  withPatches?: boolean | undefined;
}

/** What a run did to the files of its working folder. */
export class ChangedFiles {
  readonly runId: string;
  readonly #store: Store;
  readonly #history: FileHistory;
  readonly #provenance: ReturnType<typeof loadProvenance>;

  /** `run` is an id, a prefix of one, a name, `last` or the path of a tape. */
  constructor(store: Store, run: string) {
    const { id, path } = findRun(store, run);
    const tape = Tape.open(path);
    try {
      const linked = tapesOf(store, tape, id !== undefined).slice(1);
      this.#history = historyOf(store, { tape, events: tape.events() }, linked);
    } finally {
      tape.close();
    }
    this.runId = tape.header.id;
    this.#store = store;
    this.#provenance = id === undefined ? undefined : loadProvenance(store, id);
  }

  /** The changes of each step, or of one, in the order in which they happened. */
  list({ step, withPatches, isPrintable }: ListOptions = {}): ListedChange[] {
    const contentOf = (version: FileChange["after"]) => this.#history.content(version);
    if (step !== undefined) this.#startOf(step);
    const groups = byStep(this.#history.changes).filter((group) => step === undefined || group.step === step);
    return groups.flatMap((group) =>
      netChanges(group.changes).flatMap((change) =>
        listedChanges(isNoChange(change) ? [] : [change]).map((listed) => ({
          step: group.step,
          ...listed,
          ...(withPatches && { patch: patchOf(change, { contentOf, isPrintable }) }),
        })),
      ),
    );
  }

  /** Writes the folder as it was before `step`, or at the end, into a new folder. Returns what is not as it was. */
  writeTo(target: string, step: number | undefined): Allowance[] {
    const destination = resolve(target);
    if (
      existsSync(destination) &&
      !(statSync(destination).isDirectory() && readdirSync(destination).length === 0)
    ) {
      throw new RetakeError("bad_usage", `${target} exists, and is not an empty folder`, {
        hint: "Give --to a new folder, so that nothing is overwritten.",
      });
    }
    const startedAt = step === undefined ? Number.POSITIVE_INFINITY : this.#startOf(step);
    const earlier = this.#history.changes.filter(
      (one) => one.at <= startedAt && (one.step ?? 0) < (step ?? Number.POSITIVE_INFINITY),
    );
    const allowed: Allowance[] = [];
    const context = { ...this.#context(), allow: (one: Allowance) => allowed.push(one) };
    const wanted = netChanges(earlier).map(({ path, after }) => ({ path, version: after }));
    const writes = new Map([
      ...startingWrites(context, this.#store.keptFolder(this.runId)),
      ...writesFor(wanted, context),
    ]);
    copyUnchanged(context.folder, destination, writes);
    writeEntries(destination, writes);
    return allowed.filter(({ reason }) => reason !== "hidden_edit");
  }

  /** Gives the working folder the run's last version of each file that it changed, or throws and changes nothing. */
  apply(options: { undoParent?: boolean } = {}): Applied {
    const context = this.#context();
    const applied = applyChanges(context, options);
    return { folder: context.folder.root, applied, leftByParent: leftByAncestors(context) };
  }

  /** Today's `root`, with each file that the run or an ancestor changed as the run left it. `undefined` where none did. */
  finalView(root: string): FolderWrites | undefined {
    const history = this.#history;
    if (history.lineage().length === 0) return undefined;
    const context = { ...this.#context(root), allow() {} };
    const folders = new Folders([history.root ?? context.folder.root], [context.folder.root]);
    const wanted = netChanges(history.changes).map(({ path, after }) => ({ path, version: after }));
    const writes = undoingWrites(context);
    for (const [path, entry] of writesFor(wanted, context)) writes.set(path, translated(entry, folders));
    return { root: context.folder.root, writes };
  }

  #context(root = this.#provenance?.cwd ?? process.cwd()) {
    if (!existsSync(root)) {
      throw new RetakeError("bad_usage", `The folder ${root}, where the run was recorded, is gone`, {
        hint: `Export the run with \`retake export ${this.runId}\`, and give that tape in the folder that you mean.`,
      });
    }
    const redact = keyedPatterns({ ...loadConfig(root).redact, ...this.#provenance?.redact }, this.#store, {
      isReading: true,
    });
    const folder = new WorkingFolder(root, this.#store.dir);
    return { folder, history: this.#history, scrubber: Scrubber.of(process.env, { patterns: redact }) };
  }

  #startOf(step: number): number {
    const { stepTimes } = this.#history;
    const time = stepTimes.get(step);
    if (time !== undefined) return time;
    throw new RetakeError("bad_usage", `Run ${this.runId} has no step ${step}`, {
      hint:
        stepTimes.size === 0 ? "It has no steps at all." : `Its steps are numbered 1 to ${stepTimes.size}.`,
    });
  }
}

/** Changes outside tools are grouped for as long as no step's come between them. */
function byStep(changes: readonly PlacedChange[]): { step: number | null; changes: PlacedChange[] }[] {
  const groups = new Map<number | object, { step: number | null; changes: PlacedChange[] }>();
  let outsideTools = {};
  for (const change of changes) {
    if (change.step !== null) outsideTools = {};
    const key = change.step ?? outsideTools;
    const group = groups.get(key) ?? { step: change.step, changes: [] };
    groups.set(key, group);
    group.changes.push(change);
  }
  return [...groups.values()];
}

/** An imported run has no versions, and so every change of it counts. */
function isNoChange({ before, after }: FileChange): boolean {
  return before !== undefined && isSameVersion(before, after);
}

function copyUnchanged(folder: WorkingFolder, destination: string, writes: Writes): void {
  const today = folder.scan();
  if (!today) {
    throw new RetakeError("too_large", `${folder.root} has too many files to copy`, {
      hint: "`retake files RUN --patch` shows the changes alone.",
    });
  }
  mkdirSync(destination, { recursive: true });
  for (const [path, stats] of today) {
    const [source, target] = [join(folder.root, path), join(destination, path)];
    if (stats.isDirectory()) mkdirSync(target, { recursive: true });
    else if (writes.has(path)) continue;
    else if (stats.isFile()) copyFileSync(source, target, constants.COPYFILE_FICLONE);
    else writes.set(path, folder.read(path, stats));
  }
}
