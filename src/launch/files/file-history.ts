import { listIn } from "../../base/lists.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { KeptFiles } from "../../storage/files/kept-files.ts";
import type { TapeEvent, TapeHeader } from "../../tape/events.ts";
import type { FileChange, FileVersion, OutputFile } from "../../tape/file-events.ts";
import { changeOf, isSameVersion } from "../../tape/files.ts";
import { fitsStored, restoredContent, storedHash } from "./stored-content.ts";
import { type Entry, MAX_FILE_BYTES } from "./working-folder.ts";

export interface HistorySource {
  header: TapeHeader;
  events: Iterable<TapeEvent>;
  /** Where the local store has the contents that the tape lacks. */
  kept: KeptFiles[];
}

export interface PlacedChange extends FileChange {
  /** The step of the first tape that it belongs to. */
  step: number | null;
  /** Epoch milliseconds. */
  at: number;
}

/** What a run did to its files, from its own tape and those of its workers and children. */
export class FileHistory {
  /** Oldest first. */
  readonly changes: PlacedChange[] = [];
  /** In a fork, the changes of its ancestors, oldest first. */
  undone: FileChange[] = [];
  /** In a run that was killed: the paths that it had begun to write, as it found them. */
  readonly unfinished: PlacedChange[] = [];
  /** In a run that was killed: when the first command that it was still running began, in epoch milliseconds. */
  unfinishedCommandAt: number | undefined;
  outputs: OutputFile[] = [];
  /** The folder that the run worked in, which for a fork may be a copy that is gone. */
  root: string | undefined;
  /** When each step of the first tape started. */
  readonly stepTimes = new Map<number, number>();
  readonly #contents = new Map<string, Buffer>();
  readonly #joins = new Map<string, [base: string, tail: string]>();
  /** Fast path: the versions of a log are asked for in order. */
  #lastJoined: { hash: string; content: Buffer } | undefined;
  readonly #kept: KeptFiles[] = [];

  /** The run's own tape comes first. */
  constructor(sources: Iterable<HistorySource>) {
    /** By tape, the step of the first tape that its changes belong to. */
    const owners = new Map<string, number | null>();
    const ofLaunchers = new Set<FileChange>();
    for (const { header, events, kept } of sources) {
      const isFirst = owners.size === 0;
      const { parent } = header;
      const owner = isFirst || !parent ? null : (owners.get(parent.run) ?? parent.step ?? null);
      owners.set(header.id, owner);
      if (isFirst) this.root = header.process?.folders?.[0];
      this.#kept.push(...kept);
      const createdAt = Date.parse(header.createdAt);
      const pending = new PendingChanges();
      for (const event of events) {
        pending.add(event);
        if (event.type === "file.content") {
          const { hash, joins, text, base64 = "" } = event;
          if (joins) this.#joins.set(hash, joins);
          else
            this.#contents.set(hash, text === undefined ? Buffer.from(base64, "base64") : Buffer.from(text));
        } else if (event.type === "files") {
          const place = { step: isFirst ? (event.step ?? null) : owner, at: createdAt + event.t };
          const placed = event.changes.map((change) => ({ ...change, ...place }));
          for (const change of placed) this.changes.push(change);
          if (!isFirst && parent?.unlisted) for (const change of placed) ofLaunchers.add(change);
        } else if (isFirst) {
          if (event.type === "step.start") this.stepTimes.set(event.n, createdAt + event.t);
          if (event.type === "files.undone") this.undone = event.changes;
          if (event.type === "files.output") this.outputs = event.files;
        }
      }
      for (const [path, { before, t }] of pending.paths)
        this.unfinished.push({ ...changeOf(path, before, before), step: owner, at: createdAt + t });
      for (const t of pending.commands.values())
        this.unfinishedCommandAt = Math.min(this.unfinishedCommandAt ?? Infinity, createdAt + t);
    }
    this.changes = withoutRepeats(
      this.changes.sort((a, b) => a.at - b.at),
      ofLaunchers,
    );
  }

  /** For each path that the run or an ancestor changed: how it was at the start, and how the last of them left it. */
  toUndo(): FileChange[] {
    return spansOf(this.lineage());
  }

  /** For the run and each ancestor, oldest first: how it found and left each path that it changed. */
  lineage(): FileChange[] {
    return [...this.undone, ...spansOf([...this.changes, ...this.unfinished].sort((a, b) => a.at - b.at))];
  }

  /** By path, each version that the run or an ancestor found or left. */
  versions(): Map<string, (FileVersion | undefined)[]> {
    const versions = new Map<string, (FileVersion | undefined)[]>();
    for (const { path, before, after } of [...this.undone, ...this.changes])
      listIn(versions, path).push(before, after);
    return versions;
  }

  /** The stored content of a file. `undefined` where it is neither on the tape nor in the store. */
  content(version: FileVersion | undefined): Buffer | undefined {
    const hash = version?.type === "file" ? version.hash : undefined;
    if (hash === undefined) return undefined;
    return this.#whole(hash) ?? this.#joined(hash);
  }

  /** What a change appended, where the tape has its content in that form. */
  tailOf({ before, after }: FileChange): { base: string; hash: string; tail: Buffer } | undefined {
    if (before?.type !== "file" || after?.type !== "file" || !after.hash || before.mode !== after.mode)
      return undefined;
    const [base, tailHash = ""] = this.#joins.get(after.hash) ?? [];
    const tail = base && base === before.hash && this.#whole(tailHash);
    return tail ? { base, hash: after.hash, tail } : undefined;
  }

  #joined(hash: string): Buffer | undefined {
    const tails: Buffer[] = [];
    let [at, size] = [hash, 0];
    // The limits end a chain that a damaged tape has made endless.
    while (size <= MAX_FILE_BYTES && tails.length < this.#joins.size) {
      const [base, tailHash] = this.#joins.get(at) ?? [];
      const tail = tailHash && this.#whole(tailHash);
      if (!base || !tail) return undefined;
      tails.push(tail);
      size += tail.length;
      const start = this.#whole(base);
      if (start) {
        this.#lastJoined = { hash, content: Buffer.concat([start, ...tails.reverse()]) };
        return this.#lastJoined.content;
      }
      at = base;
    }
    return undefined;
  }

  #whole(hash: string): Buffer | undefined {
    if (this.#lastJoined?.hash === hash) return this.#lastJoined.content;
    return this.#contents.get(hash) ?? this.#kept.map((kept) => kept.get(hash)).find(Boolean);
  }

  /** Whether a path that holds `entry` is at `version`. Modes are not compared, since a checkout sets its own. */
  isAt(entry: Entry | undefined, version: FileVersion | undefined, scrubber: Scrubber): boolean {
    if (entry?.type === "symlink" && version?.type === "symlink") return entry.target === version.target;
    if (entry?.type !== "file" || version?.type !== "file") return entry?.type === version?.type;
    if (!entry.bytes) return false;
    const recorded = this.content(version);
    if (recorded && fitsStored(entry.bytes, recorded)) return true;
    return version.hash !== undefined && storedHash(entry.bytes, scrubber) === version.hash;
  }

  /** What to write for `version`, where `today` is there now. A file whose content is missing gets no `bytes`. */
  entryFor(version: FileVersion, today: Entry | undefined, scrubber: Scrubber): Entry & { isExact: boolean } {
    if (version.type !== "file") return { ...version, isExact: true };
    const { type, mode } = version;
    const current = today?.type === "file" ? today.bytes : undefined;
    const stored = this.content(version);
    if (stored) return { type, mode, ...restoredContent(stored, current, scrubber) };
    const isThere = this.isAt(today, version, scrubber);
    return { type, mode, bytes: isThere ? current : undefined, isExact: isThere };
  }
}

/** What one tape has announced, and not yet recorded. */
class PendingChanges {
  readonly paths = new Map<string, { before: FileVersion | undefined; t: number }>();
  /** By step, when its first command began. */
  readonly commands = new Map<number | undefined, number>();

  add(event: TapeEvent): void {
    if (event.type === "step.end") this.commands.delete(event.n);
    if (event.type === "files") for (const { path } of event.changes) this.paths.delete(path);
    if (event.type !== "files.pending") return;
    const { paths = [], command, done, t } = event;
    for (const { path, before } of paths) this.paths.set(path, { before, t });
    if (command && !this.commands.has(command.step)) this.commands.set(command.step, t);
    if (done) for (const list of [this.paths, this.commands]) list.clear();
  }
}

/** A launcher scans the folder once its child has ended, and so finds again what that child has recorded. */
function withoutRepeats(changes: PlacedChange[], ofLaunchers: Set<FileChange>): PlacedChange[] {
  const latest = new Map<string, FileVersion | undefined>();
  return changes.filter((change) => {
    const { path, after } = change;
    const isRepeat = ofLaunchers.has(change) && latest.has(path) && isSameVersion(latest.get(path), after);
    latest.set(path, after);
    return !isRepeat;
  });
}

/** A file that came and went counts too, since a run that was cut short may have left it behind. */
function spansOf(changes: FileChange[]): FileChange[] {
  const spans = new Map<string, FileChange>();
  for (const change of changes) {
    const { path, after } = change;
    spans.set(path, changeOf(path, (spans.get(path) ?? change).before, after));
  }
  return [...spans.values()];
}
