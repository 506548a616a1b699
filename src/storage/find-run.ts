import { statSync } from "node:fs";
import { resolve } from "node:path";
import { editDistance } from "../base/edit-distance.ts";
import { RetakeError } from "../base/errors.ts";
import type { TapeHeader } from "../tape/events.ts";
import { Tape } from "../tape/tape.ts";
import { newestFirst } from "./journal.ts";
import { hasTurn, isOnlyStartup } from "./startup-runs.ts";
import { type Store, TAPE_EXTENSION } from "./store.ts";

const SUGGESTIONS = 5;

/** `id` is `undefined` for a tape file outside the store. */
export interface FoundRun {
  path: string;
  id: string | undefined;
}

interface Listed {
  id: string;
  name: string | null;
  linked?: boolean;
  startup?: string[] | undefined;
}

/** Finds `run`: an id, the path of a tape, `last`, a name (its newest run), or a unique prefix of an id. */
export function findRun(store: Store, run: string): FoundRun {
  const inStore = (id: string): FoundRun => ({ id, path: store.tapePath(id) });
  if (store.has(run)) return inStore(run);

  const isFile = statSync(run, { throwIfNoEntry: false })?.isFile() ?? false;
  const looksLikePath = run.endsWith(TAPE_EXTENSION) || /[\\/]/.test(run);
  if (isFile && looksLikePath) return fileRun(store, run);

  const startups = new Set<string>();
  let namedStartup: string | undefined;
  for (const { id, name, linked, startup = [] } of listed(store)) {
    for (const named of startup) startups.add(named);
    if (linked || (run !== "last" && name !== run)) continue;
    if (startups.has(id) ? hasTurn(store, id) : !isOnlyStartup(store, id)) return inStore(id);
    namedStartup ??= id;
  }
  if (namedStartup !== undefined) return inStore(namedStartup);

  const matches = run === "" ? [] : store.ids().filter((id) => id.startsWith(run));
  if (matches.length > 1) {
    throw new RetakeError("unknown_run", `"${run}" is the start of ${matches.length} run ids`, {
      hint: `Give more of it: ${matches.slice(0, SUGGESTIONS).join(", ")}`,
    });
  }
  if (matches[0]) return inStore(matches[0]);
  if (isFile) return fileRun(store, run);
  throw unknownRun(store, run, looksLikePath);
}

export function openRun(store: Store, run: string): Tape {
  const { id, path } = findRun(store, run);
  return id === undefined ? Tape.open(path) : store.open(id);
}

export function readHeader(path: string): TapeHeader {
  const tape = Tape.open(path);
  tape.close();
  return tape.header;
}

function fileRun(store: Store, file: string): FoundRun {
  const path = resolve(file);
  const id = /([\w-]+)\.retake$/.exec(path)?.[1];
  return { path, id: id && store.has(id) && store.tapePath(id) === path ? id : undefined };
}

/** Every run, latest addition first. The folder is read only for tapes that are missing from the journal. */
function* listed(store: Store): Generator<Listed> {
  const seen = new Set<string>();
  for (const entry of newestFirst(store.journalPath)) {
    if (entry.op === "change" || seen.has(entry.id)) continue;
    seen.add(entry.id);
    if (entry.op === "add" && store.has(entry.id)) yield entry;
  }
  const unlisted = store
    .ids()
    .filter((id) => !seen.has(id))
    .flatMap((id) => {
      const header = tryReadHeader(store, id);
      return header ? [{ ...header, id, linked: header.parent !== undefined }] : [];
    });
  yield* unlisted.sort((a, b) => b.createdAt.localeCompare(a.createdAt));
}

export function tryReadHeader(store: Store, id: string): TapeHeader | undefined {
  try {
    return readHeader(store.tapePath(id));
  } catch {
    return undefined;
  }
}

function unknownRun(store: Store, run: string, looksLikePath: boolean): RetakeError {
  const runs = [...listed(store)];
  if (looksLikePath) {
    return new RetakeError("unknown_run", `There is no file ${run}, and no run of that name`, {
      hint: "Check the path, or see the runs with `retake list`.",
    });
  }
  if (runs.length === 0) {
    return new RetakeError("unknown_run", `There is no run "${run}": ${store.dir} holds no runs yet`, {
      hint: "Record one with `retake record -- node agent.js`, or set RETAKE_DIR to another store.",
    });
  }
  const distanceTo = ({ id, name }: Listed) =>
    Math.min(editDistance(run, id.slice(0, run.length)), editDistance(run, name ?? id));
  const nearest = runs
    .map((candidate) => ({ ...candidate, distance: distanceTo(candidate) }))
    .sort((a, b) => a.distance - b.distance)
    .slice(0, SUGGESTIONS)
    .map(({ id, name }) => `  ${id}  ${name ?? ""}`.trimEnd());
  return new RetakeError("unknown_run", `There is no run "${run}" in ${store.dir}`, {
    hint: `Did you mean one of these? \`retake list\` shows them all.\n${nearest.join("\n")}`,
  });
}
