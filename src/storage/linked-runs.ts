import type { TapeHeader } from "../tape/events.ts";
import { tryReadHeader } from "./find-run.ts";
import { readJournal } from "./journal.ts";
import type { Store } from "./store.ts";

/** Every run that `id` started, directly or not: its workers and child processes, oldest first. */
export function linkedRuns(store: Store, id: string, { journalFrom = 0 } = {}): TapeHeader[] {
  return linkedRunFinder(store, journalFrom)(id);
}

/**
 * The runs that a replay of `ids` needs. `own` is each of them, followed by the runs that it started. `startup` is the
 * runs that those name as their server's start-up, likewise. No run is in both, and a named one may be missing.
 */
export function withNeededRuns(store: Store, ids: readonly string[]): { own: string[]; startup: string[] } {
  const find = linkedRunFinder(store);
  const withLinked = (id: string) => [id, ...(store.has(id) ? find(id) : []).map((header) => header.id)];
  const own = new Set(ids.flatMap(withLinked));
  const named = new Set([...own].flatMap((id) => tryReadHeader(store, id)?.startup ?? []));
  const startup = new Set([...named].flatMap(withLinked));
  return { own: [...own].filter((id) => !startup.has(id)), startup: [...startup] };
}

/** Like `linkedRuns`, for many runs. Each search reads only what the journal has gained since the last. */
export function linkedRunFinder(store: Store, journalFrom = 0): (id: string) => TapeHeader[] {
  const journaled = new Set<string>();
  /** By the id of their parent, and then by their own. */
  const children = new Map<string, Map<string, TapeHeader>>();
  let end = journalFrom;
  let hasScanned = false;

  function note(id: string): void {
    const header = tryReadHeader(store, id);
    if (!header?.parent) return;
    children.set(header.parent.run, (children.get(header.parent.run) ?? new Map()).set(header.id, header));
  }

  return (id) => {
    const read = readJournal(store.journalPath, end);
    end = read.end;
    for (const entry of read.entries) {
      if (entry.op !== "add") continue;
      journaled.add(entry.id);
      if (entry.linked) note(entry.id);
    }
    // A journal that was deleted and recreated lacks the earlier runs.
    const isJournaled = journalFrom > 0 ? end > 0 : journaled.has(id);
    if (!isJournaled && !hasScanned) for (const other of store.ids()) note(other);
    hasScanned ||= !isJournaled;

    const family = new Map<string, TapeHeader | undefined>([[id, undefined]]);
    // A Map visits what is added to it while it is being iterated.
    for (const member of family.keys()) {
      for (const child of children.get(member)?.values() ?? [])
        if (child.id !== id) family.set(child.id, child);
    }
    return [...family.values()]
      .filter((header) => header !== undefined)
      .sort((a, b) => a.createdAt.localeCompare(b.createdAt));
  };
}
