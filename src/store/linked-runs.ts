import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { TapeHeader } from "../events/tape-events.ts";
import { readHeader } from "./find-run.ts";
import { readJournal } from "./journal.ts";
import { type Store, TAPE_EXTENSION } from "./store.ts";

/** Every run that `id` started, directly or not: its workers and child processes, oldest first. */
export function linkedRuns(store: Store, id: string, { journalFrom = 0 } = {}): TapeHeader[] {
  const { entries, end } = readJournal(store.journalPath, journalFrom);
  const known = entries.filter((entry) => entry.op === "add" && entry.linked).map((entry) => entry.id);
  const paths = [...new Set(end === 0 ? store.ids() : known)].map((one) => store.tapePath(one));
  return descendants(id, paths).map(({ header }) => header);
}

/** The same for a tape outside the store, whose linked tapes lie in its folder. */
export function linkedTapesBeside(path: string, id: string): { path: string; header: TapeHeader }[] {
  const names = readdirSync(dirname(path)).filter((name) => name.endsWith(TAPE_EXTENSION));
  return descendants(
    id,
    names.map((name) => join(dirname(path), name)),
  );
}

function descendants(id: string, paths: string[]): { path: string; header: TapeHeader }[] {
  const tapes = paths.flatMap((path) => {
    try {
      return [{ path, header: readHeader(path) }];
    } catch {
      return [];
    }
  });
  const family = new Set([id]);
  // A Set visits what is added to it while it is being iterated.
  for (const member of family) {
    for (const { header } of tapes) if (header.parent?.run === member) family.add(header.id);
  }
  return tapes
    .filter(({ header }) => header.id !== id && family.has(header.id))
    .sort((a, b) => a.header.createdAt.localeCompare(b.header.createdAt));
}
