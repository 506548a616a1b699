import type { TapeHeader } from "../tape/events.ts";
import { tryReadHeader } from "./find-run.ts";
import { readJournal } from "./journal.ts";
import type { Store } from "./store.ts";

/** Every run that `id` started, directly or not: its workers and child processes, oldest first. */
export function linkedRuns(store: Store, id: string, { journalFrom = 0 } = {}): TapeHeader[] {
  const { entries, end } = readJournal(store.journalPath, journalFrom);
  // A journal that was deleted and recreated lacks the earlier runs.
  const isJournaled =
    journalFrom > 0 ? end > 0 : entries.some((entry) => entry.op === "add" && entry.id === id);
  const known = entries.filter((entry) => entry.op === "add" && entry.linked).map((entry) => entry.id);
  const headers = [...new Set(isJournaled ? known : store.ids())].flatMap(
    (one) => tryReadHeader(store, one) ?? [],
  );

  const family = new Set([id]);
  // A Set visits what is added to it while it is being iterated.
  for (const member of family) {
    for (const header of headers) if (header.parent?.run === member) family.add(header.id);
  }
  return headers
    .filter((header) => header.id !== id && family.has(header.id))
    .sort((a, b) => a.createdAt.localeCompare(b.createdAt));
}
