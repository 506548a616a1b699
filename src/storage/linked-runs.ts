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
  const find = linkedRunFinder(store, 0);
  const withLinked = (id: string) => [id, ...(store.has(id) ? find(id) : []).map((header) => header.id)];
  const own = new Set(ids.flatMap(withLinked));
  const named = new Set([...own].flatMap((id) => tryReadHeader(store, id)?.startup ?? []));
  const startup = new Set([...named].flatMap(withLinked));
  return { own: [...own].filter((id) => !startup.has(id)), startup: [...startup] };
}

/** Reads the journal once, for any number of runs. */
function linkedRunFinder(store: Store, journalFrom: number): (id: string) => TapeHeader[] {
  const { entries, end } = readJournal(store.journalPath, journalFrom);
  const added = entries.filter((entry) => entry.op === "add");
  const journaled = new Set(added.map(({ id }) => id));
  const known = childrenAmong(store, new Set(added.filter(({ linked }) => linked).map(({ id }) => id)));
  let all: typeof known | undefined;

  return (id) => {
    // A journal that was deleted and recreated lacks the earlier runs.
    const isJournaled = journalFrom > 0 ? end > 0 : journaled.has(id);
    if (!isJournaled) all ??= childrenAmong(store, store.ids());
    const children = all ?? known;

    const family = new Map<string, TapeHeader | undefined>([[id, undefined]]);
    // A Map visits what is added to it while it is being iterated.
    for (const member of family.keys()) {
      for (const child of children.get(member) ?? []) if (child.id !== id) family.set(child.id, child);
    }
    return [...family.values()]
      .filter((header) => header !== undefined)
      .sort((a, b) => a.createdAt.localeCompare(b.createdAt));
  };
}

/** By the id of their parent. */
function childrenAmong(store: Store, ids: Iterable<string>): Map<string, TapeHeader[]> {
  const children = new Map<string, TapeHeader[]>();
  for (const id of ids) {
    const header = tryReadHeader(store, id);
    if (!header?.parent) continue;
    const siblings = children.get(header.parent.run) ?? [];
    children.set(header.parent.run, siblings);
    siblings.push(header);
  }
  return children;
}
