import { existsSync, readFileSync, renameSync } from "node:fs";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { isKnownKind, kindOf } from "../engine/step-kinds.ts";
import { readHeader } from "../storage/find-run.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import { isWriterAlive } from "../storage/liveness.ts";
import type { Store } from "../storage/store.ts";
import type { Starter, TapeHeader } from "../tape/events.ts";
import { LAUNCHER_KEY } from "../tape/linked.ts";
import { SIBLING_KEY } from "./spec.ts";

/**
 * A launcher is a process that only runs commands, and gives its stdout to a Node child that does the work. That is
 * known once the command has ended, so each process records as usual, and the child's tape then becomes the run.
 */

/** What one process did. Times are epoch milliseconds. */
interface Activity {
  header: TapeHeader;
  /** Whether it made a step that is no command. */
  hasOwnSteps: boolean;
  callsModel: boolean;
  hasCompleted: boolean;
  firstStepAt: number;
  firstModelCallAt: number;
  lastStepAt: number;
  /** `Infinity` if it was killed, or still runs. */
  endedAt: number;
  /** When the last of the steps that never ended began. */
  unfinishedAt: number;
}

/** The header of the process that did the work of run `id`, if the run's own process is a launcher. */
export function launchedChild(store: Store, id: string, { journalFrom = 0 } = {}): TapeHeader | undefined {
  const linked = linkedRuns(store, id, { journalFrom }).filter(mayTakeOver);
  // Fast path: most programs give their stdout to no Node child.
  if (linked.length === 0) return undefined;

  function programOf(run: string): Activity | undefined {
    const own = activityOf(store, run);
    if (own.hasOwnSteps) return own;
    const children = linked.filter(({ parent }) => parent?.run === run);
    const last = lastRestart(children.flatMap((child) => programOf(child.id) ?? []));
    // A launcher that was killed in a later command stays the run, so that `resume` asks about that command.
    return last && own.unfinishedAt < last.lastStepAt ? last : undefined;
  }
  const header = programOf(id)?.header;
  return header?.id === id ? undefined : header;
}

/** Makes a launcher's child the run, and links the launcher to it. Call it before sealing. Returns the run's id. */
export function promoteLaunchedChild(store: Store, id: string, journalFrom: number): string {
  const child = launchedChild(store, id, { journalFrom });
  const launcher = child && readHeader(store.tapePath(id));
  // A fork keeps the shape of its parent, whose steps it is compared with.
  if (!child || !launcher || launcher.forkedFrom || isWriterAlive(child)) return id;
  const { parent: launchedBy, ...own } = child;

  moveInputs(store, id, child.id);
  const others = linkedRuns(store, id, { journalFrom });
  // The child goes first, so that the two never name each other as parent.
  replaceHeader(store, { ...own, name: launcher.name, launchedBy });
  const parent: Starter = { run: child.id, key: LAUNCHER_KEY, unlisted: true };
  replaceHeader(store, { ...launcher, name: launcher.process?.script ?? null, parent });

  const launchers = new Set([launchedBy?.run]);
  for (const header of others.toReversed()) if (launchers.has(header.id)) launchers.add(header.parent?.run);
  for (const { parent, ...header } of others) {
    const isPart =
      header.id !== child.id && parent && mayTakeOver({ ...header, parent }) && launchers.has(parent.run);
    if (isPart && !isWriterAlive(header))
      replaceHeader(store, { ...header, parent: { ...parent, unlisted: true } });
  }
  return child.id;
}

/** A synchronous agent in another language counts wherever it prints, since an asynchronous one is always in the run. */
function mayTakeOver({ parent, process }: TapeHeader): boolean {
  return parent?.hasStdout === true || (process?.entry === "proxy" && parent?.key !== SIBLING_KEY);
}

/** The last of these, if they are one script that was started again whenever it failed. Those that call a model come first. */
function lastRestart(children: Activity[]): Activity | undefined {
  const agents = children.filter(({ callsModel }) => callsModel);
  const runs = agents.length > 0 ? agents : children;
  const followsLast = (run: Activity, last: Activity | undefined) =>
    !last ||
    (!last.hasCompleted &&
      run.header.process?.script === last.header.process?.script &&
      run.firstStepAt > last.lastStepAt);
  return runs.every((run, index) => followsLast(run, runs[index - 1])) ? runs.at(-1) : undefined;
}

export function activityOf(store: Store, id: string): Activity {
  const tape = store.open(id);
  const { header } = tape;
  const createdAt = Date.parse(header.createdAt);
  // A program that replaced its launcher is the run even if the proxy saw nothing, which replay then refuses.
  const hasOwnSteps = header.process?.entry === "proxy";
  const activity = {
    header,
    hasOwnSteps,
    callsModel: false,
    hasCompleted: false,
    firstStepAt: 0,
    firstModelCallAt: 0,
    lastStepAt: 0,
    endedAt: Infinity,
  };
  const unfinished = new Map<number, number>();
  try {
    for (const event of tape.events()) {
      if (event.type === "step.end") unfinished.delete(event.n);
      if (event.type === "run.end") activity.hasCompleted = event.status === "completed";
      if (event.type === "run.end") activity.endedAt = createdAt + event.t;
      if (event.type === "decision") activity.hasOwnSteps = true;
      if (event.type !== "step.start") continue;
      activity.hasOwnSteps ||= event.kind !== "process";
      activity.callsModel ||= isKnownKind(event.kind) && kindOf(event).callsModel?.(event) === true;
      activity.lastStepAt = createdAt + event.t;
      activity.firstStepAt ||= activity.lastStepAt;
      if (activity.callsModel) activity.firstModelCallAt ||= activity.lastStepAt;
      unfinished.set(event.n, activity.lastStepAt);
    }
  } finally {
    tape.close();
  }
  return { ...activity, unfinishedAt: [...unfinished.values()].at(-1) ?? -1 };
}

/** Gives a tape that becomes the run the kept folder and the command of the one that was. */
export function moveInputs(store: Store, from: string, to: string): void {
  store.keptFolder(to).addAllOf(store.keptFolder(from));
  store.keptFolder(from).removeAll();
  if (existsSync(store.provenancePath(from)))
    renameSync(store.provenancePath(from), store.provenancePath(to));
}

export function replaceHeader(store: Store, header: TapeHeader): void {
  const path = store.tapePath(header.id);
  const bytes = readFileSync(path);
  const events = bytes.subarray(bytes.indexOf("\n"));
  writeFileAtomically(path, Buffer.concat([Buffer.from(JSON.stringify(header)), events]), {
    isPrivate: true,
  });
  store.noteReplaced(header);
}
