import { tryReadHeader } from "../storage/find-run.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import type { Store } from "../storage/store.ts";
import type { TapeHeader } from "../tape/events.ts";
import { embeddedTapes, starterOf } from "../tape/linked.ts";
import type { Tape } from "../tape/tape.ts";
import { SIBLING_KEY, type TapeRef, WORKER_SCRIPT } from "./spec.ts";

/** Which tapes the processes of a command follow. */

/** A run's own tape, and then the others that are linked to `top`, which is by default that run. */
export function tapesOf(store: Store, tape: Tape, isInStore: boolean, top = tape.header): TapeRef[] {
  const { header, label: path } = tape;
  const others = isInStore
    ? [top, ...linkedRuns(store, top.id)]
        .filter(({ id }) => id !== header.id)
        .map((other) => ({ path: store.tapePath(other.id), header: other }))
    : embeddedTapes(tape).map((other) => ({ path, header: other.header }));
  return [{ path, header }, ...others].map(({ path, header }) => refTo(path, header));
}

export function refTo(path: string, header: TapeHeader): TapeRef {
  return { id: header.id, path, script: header.process?.script ?? null, parent: starterOf(header) };
}

/**
 * The listed run that a linked one belongs to, where the command of that run starts this process again. It does not
 * start a child of a tool, since tools are skipped.
 */
export function topRunOf(store: Store, header: TapeHeader): TapeHeader | undefined {
  const seen = new Set<string>();
  let run: TapeHeader | undefined = header;
  for (; run?.parent; run = tryReadHeader(store, run.parent.run)) {
    const { key, step } = run.parent;
    const isChildProcess = key !== SIBLING_KEY && run.process?.script !== WORKER_SCRIPT;
    if (step !== undefined || !isChildProcess || seen.has(run.id)) return undefined;
    seen.add(run.id);
  }
  return run;
}

/** The ids of the processes that led to the run's own, nearest first. */
export function launchersOf(tapes: readonly TapeRef[]): string[] {
  const ids = new Set<string>();
  for (let id = tapes[0]?.parent?.run; id !== undefined && !ids.has(id); ) {
    const tape = tapes.find((other) => other.id === id);
    if (tape) ids.add(id);
    id = tape?.parent?.run;
  }
  return [...ids];
}
