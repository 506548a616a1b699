import { posix } from "node:path";
import type { Call } from "../../engine/boundary.ts";
import type { Recorder } from "../../engine/recorder.ts";
import type { Step } from "../../engine/run.ts";
import type { WriteKind } from "../../node/files/run-files.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { FileChange, FilesPending } from "../../tape/file-events.ts";
import { changeOf } from "../../tape/files.ts";
import { encodeValue } from "../../tape/values.ts";
import { ChangeTracker, type FoundChange } from "./change-tracker.ts";
import type { VersionStore } from "./version-store.ts";
import type { WorkingFolder } from "./working-folder.ts";
import { type Writes, writeEntries } from "./write-entries.ts";

/** A file that the program keeps writing outside tools, such as a log, is recorded this often and then at the end. */
const MAX_INTERIM_VERSIONS = 8;

/** The step whose code made a change, or `undefined` for code in no tool. */
type Owner = Step | undefined;

interface Options {
  folder: WorkingFolder;
  recorder: Recorder;
  scrubber: Scrubber;
  versions: VersionStore;
  /** False while other runs share this process, since a scan could not tell whose change it found. */
  mayScan(): boolean;
  /** What a server has changed outside tools is its users' data, and a start-up's tape travels with every request. */
  startsServer(): boolean;
}

/**
 * Writes `files` events. A write that a boundary reports names its path and its owner. A command's writes are found
 * by scanning the folder, so a run that starts no command never scans.
 */
export class ChangeRecorder {
  /** The paths whose last change was a step's. */
  readonly changedBySteps = new Set<string>();
  readonly #options: Options;
  readonly #tracker: ChangeTracker;
  /** Paths that were reported, and whose changes are still to be recorded. */
  readonly #pending = new Map<string, Owner>();
  /** How often each path was recorded outside tools. */
  readonly #interimVersions = new Map<string, number>();
  /** Paths that were opened to be appended to. */
  readonly #logs = new Set<string>();
  readonly #runningCommands = new Set<{ owner: Owner }>();
  /** What each inferred step's tool has changed, until it is known whether that stands. */
  readonly #claimed = new Map<Step, FoundChange[]>();
  /** Paths whose first version is on the tape. */
  readonly #announced = new Set<string>();
  #hasAnnounced = false;
  /** A command has run since the last scan. */
  #needsScan = false;
  #hasUnscannedCommand = false;

  constructor(options: Options) {
    this.#options = options;
    this.#tracker = new ChangeTracker(options.folder);
  }

  beforeWrite(owner: Owner, path: string, kind: WriteKind): void {
    if (kind === "append") this.#logs.add(path);
    // Only a command's writes are unseen, so without one an append is known to leave the rest of the file alone.
    const isAppend = kind === "append" && !this.#needsScan && !this.#hasUnscannedCommand;
    if (this.#pending.has(path)) {
      this.#tracker.expectWrite(path, isAppend);
      const earlier = this.#pending.get(path);
      if (earlier === owner) return;
      this.#recordPaths(earlier, [path]);
    }
    // A command may have changed the path since the last scan, and that change is still to be recorded.
    if (isAppend) this.#tracker.noteLog(path);
    else if (!(this.#needsScan && this.#tracker.scans(path))) this.#tracker.note(path);
    this.#tracker.expectWrite(path, isAppend);
    this.#pending.set(path, owner);
    if (this.#announced.has(path)) return;
    this.#announced.add(path);
    const { scrubber, versions } = this.#options;
    const before = versions.versionOf(path, this.#tracker.lastSeen(path));
    this.#announce({ paths: [{ path: scrubber.redact(path), before }] });
  }

  /** Returns a function to call once the command has exited. */
  beforeCommand(owner: Owner): () => void {
    for (const path of this.#pending.keys()) this.#tracker.expectWrite(path, false);
    this.#hasUnscannedCommand ||= !this.#options.mayScan();
    if (!this.#options.mayScan()) return () => {};
    // Scans pass over pending paths, so a command's change to one of the program's would count as the program's.
    if (owner)
      this.#recordPaths(
        undefined,
        this.#pendingOf(undefined).filter((path) => !this.#logs.has(path)),
      );
    // What changed while no command ran, and no boundary saw, is not the run's doing.
    if (!this.#needsScan) this.#tracker.noteAll((path) => this.#pending.has(path));
    this.#needsScan = true;
    this.#announce({ command: { step: owner?.n } });
    const command = { owner };
    this.#runningCommands.add(command);
    return () => void this.#runningCommands.delete(command);
  }

  /** Records what `owner` has written so far, so that the tape has it ahead of the step that it starts. */
  beforeStep(owner: Owner): void {
    const isDue = (path: string) => owner || (this.#interimVersions.get(path) ?? 0) < MAX_INTERIM_VERSIONS;
    this.#recordPaths(owner, this.#pendingOf(owner).filter(isDue));
  }

  /** What a command that calls a model changes outside its tools is its own. */
  betweenTools(owner: Owner): void {
    if ([...this.#runningCommands].some((command) => command.owner === owner))
      this.#record(owner, this.#scanFor(owner));
  }

  /** Gives an inferred step these reported paths, and what a scan finds. `leaves` says which are another's. */
  claim(step: Step, paths: string[], leaves: (path: string) => boolean): void {
    const written = paths.filter((path) => this.#pending.has(path) && !this.#pending.get(path));
    this.#claimed.set(step, [...this.#take(written), ...this.#scanFor(step, leaves)]);
  }

  /** Takes back what an inferred step's tool changed, since a fork has given the step another result. */
  undo(step: Step): void {
    const { folder, recorder, scrubber, versions } = this.#options;
    const found = (this.#claimed.get(step) ?? []).filter(
      ({ before }) => before?.type !== "file" || before.bytes,
    );
    this.#claimed.delete(step);
    if (found.length === 0) return;
    const writes: Writes = new Map(found.map(({ path, before }) => [path, before]));
    writeEntries(folder.root, writes);
    for (const path of writes.keys()) this.#tracker.note(path);
    const restored = found.map(({ path, before, after }) =>
      changeOf(scrubber.redact(path), versions.versionOf(path, after), versions.versionOf(path, before)),
    );
    recorder.write({ type: "files", step: step.n, changes: [], restored });
  }

  beforeEnd(step: Step): void {
    const claimed = this.#claimed.get(step);
    this.#claimed.delete(step);
    // A served step has brought the recorded changes in place of these.
    if (claimed && step.origin !== "served") this.#record(step, claimed);
    // A step that ran no code, such as a request, changed no file.
    if (step.origin !== "live" || !step.hasInnerScope) return;
    const found = this.#take(this.#pendingOf(step));
    this.#record(step, [...found, ...this.#scanFor(step)]);
  }

  /** Records changes that were not made here, as those of a served step are. */
  copy(step: Step, changes: FileChange[]): void {
    for (const { path } of changes) this.#tracker.note(path);
    this.#write(step, changes);
  }

  /** Records what is pending for these paths, before something other than the program changes them. */
  settle(paths: Iterable<string>): void {
    for (const path of paths) if (this.#pending.has(path)) this.#recordPaths(this.#pending.get(path), [path]);
  }

  finish(): void {
    for (const owner of new Set(this.#pending.values())) this.#recordPaths(owner, this.#pendingOf(owner));
    // A write may still have been on its way when its path was last looked at.
    const own = [...this.#interimVersions.keys()].filter((path) => !this.changedBySteps.has(path));
    this.#recordPaths(undefined, own);
    const [running] = this.#runningCommands;
    this.#record(running?.owner?.isOpen ? running.owner : undefined, this.#scanFor(undefined));
    if (this.#hasAnnounced) this.#announce({ done: true });
  }

  #announce(pending: Pick<FilesPending, "paths" | "command" | "done">): void {
    this.#hasAnnounced = true;
    this.#options.recorder.write({ type: "files.pending", ...pending });
  }

  #scanFor(step: Owner, leaves: (path: string) => boolean = () => false): FoundChange[] {
    if (!this.#needsScan || (!step && this.#options.startsServer())) return [];
    const others = [...this.#runningCommands].flatMap(({ owner }) =>
      owner?.isOpen && !isWithin(step, owner) ? owner.call : [],
    );
    const isAnothers = step ? namedOnlyBy(others, step.call) : () => false;
    this.#needsScan = this.#runningCommands.size > 0;
    return this.#tracker.takeAll((path) => this.#pending.has(path) || isAnothers(path) || leaves(path));
  }

  #pendingOf(owner: Owner): string[] {
    return [...this.#pending].filter(([, other]) => other === owner).map(([path]) => path);
  }

  #recordPaths(owner: Owner, paths: string[]): void {
    if (!owner)
      for (const path of paths) this.#interimVersions.set(path, (this.#interimVersions.get(path) ?? 0) + 1);
    this.#record(owner, this.#take(paths));
  }

  #take(paths: string[]): FoundChange[] {
    for (const path of paths) this.#pending.delete(path);
    return this.#tracker.take(paths);
  }

  #record(owner: Owner, found: FoundChange[]): void {
    const { versions } = this.#options;
    const changes = found
      .sort((a, b) => (a.path < b.path ? -1 : 1))
      .map(({ path, before, after }) =>
        changeOf(path, versions.versionOf(path, before), versions.versionOf(path, after, before)),
      );
    this.#write(owner, changes);
  }

  #write(owner: Owner, changes: FileChange[]): void {
    if (changes.length === 0) return;
    const { recorder, scrubber } = this.#options;
    for (const { path } of changes) {
      if (owner) this.changedBySteps.add(path);
      else this.changedBySteps.delete(path);
    }
    const outermost = owner && outermostOf(owner);
    recorder.write({
      type: "files",
      step: outermost?.n,
      inner: outermost === owner ? undefined : owner?.n,
      changes: changes.map((change) => ({ ...change, path: scrubber.redact(change.path) })),
    });
  }
}

/** Where tools run at once, a file goes to the one whose arguments name it. */
export function namedOnlyBy(others: readonly Call[], own: Call): (path: string) => boolean {
  const [theirs, mine] = [others.map(argumentsOf).join(), argumentsOf(own)];
  return (path) => theirs.includes(posix.basename(path)) && !mine.includes(posix.basename(path));
}

/** A command with steps inside it is an agent, and the changes of its tools are theirs. */
function outermostOf(step: Step): Step {
  let outermost = step;
  for (let outer = step.parent; outer; outer = outer.parent) if (!outer.isCommand) outermost = outer;
  return outermost;
}

function isWithin(step: Owner, outer: Step): boolean {
  return step !== undefined && (step === outer || isWithin(step.parent, outer));
}

function argumentsOf(call: Call): string {
  return "args" in call ? JSON.stringify(encodeValue(call.args)) : "";
}
