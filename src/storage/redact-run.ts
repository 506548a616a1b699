import { existsSync, readFileSync, rmSync } from "node:fs";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { canonicalJson } from "../base/json.ts";
import { storedCommand } from "../redaction/command-line.ts";
import { scrubEvent } from "../redaction/scrub-event.ts";
import { TapeScrub } from "../redaction/scrub-tape.ts";
import type { Scrubber } from "../redaction/scrubber.ts";
import type { TapeEvent } from "../tape/events.ts";
import { sealTape } from "../tape/seal.ts";
import { Tape } from "../tape/tape.ts";
import { writeLines } from "../tape/writer.ts";
import { FilesScrub } from "./files/files-scrub.ts";
import type { KeptFiles } from "./files/kept-files.ts";
import { readHeader } from "./find-run.ts";
import { eraseNames } from "./journal.ts";
import { readJsonObject, type Store } from "./store.ts";

/** Work that yields often, so that its caller may pause it. It returns whether it changed anything. */
export type Rewrite = Generator<void, boolean>;

export interface RewriteOptions {
  /** As for `sealTape`. */
  append?: TapeEvent[] | undefined;
  /** For a run that is being recorded: puts the scrubbed tape in place, which is otherwise sealed. */
  replace?(scrubbed: string, newHashes: ReadonlyMap<string, string>): void;
}

/**
 * Scrubs all that the store holds of a run. The tape comes first, since what it gives away is then removed from the
 * rest. The caller deals with the index.
 */
export function* redactRun(
  store: Store,
  id: string,
  scrubber: Scrubber,
  options: RewriteOptions = {},
): Rewrite {
  const stored = scrubber.forStoredText;
  const { name } = readHeader(store.tapePath(id));
  const changes = [
    yield* redactTape(
      store,
      store.tapePath(id),
      stored,
      [store.keptFiles(id), store.keptFolder(id)],
      options,
    ),
    yield* redactTape(store, store.spanLogPath(id), stored),
    redactSidecar(store, id, stored),
    redactCommand(store, id, stored),
  ];
  if (!changes.includes(true)) return false;

  if (readHeader(store.tapePath(id)).name !== name) eraseNames(store.journalPath, new Set([id]));
  rmSync(store.cacheDir(id), { recursive: true, force: true });
  store.noteChanged(id);
  return true;
}

/** Does a rewrite without a pause. */
export function atOnce(rewrite: Rewrite): boolean {
  for (;;) {
    const { done, value } = rewrite.next();
    if (done) return value;
  }
}

function* redactTape(
  store: Store,
  path: string,
  scrubber: Scrubber,
  kept: KeptFiles[] = [],
  { append, replace }: RewriteOptions = {},
): Rewrite {
  if (!existsSync(path)) return false;
  const tape = Tape.open(path);
  const scratch = store.scratchPath();
  try {
    const scrub = new TapeScrub(tape, scrubber);
    const holdsSecret = yield* scrub.survey();
    const files = new FilesScrub(kept, scrubber);
    yield* files.addScrubbed();
    if (!holdsSecret && !files.hasChanged) return false;
    yield* writeLines(scratch, scrub.lines(files.newHashes));
    // Windows cannot replace a file that is open.
    tape.close();
    // A run that was removed meanwhile must not come back.
    if (!existsSync(path)) return false;
    if (replace) replace(scratch, files.newHashes);
    else sealTape(scratch, { to: path, append });
    files.removeOriginals();
    return true;
  } finally {
    tape.close();
    rmSync(scratch, { force: true });
  }
}

function redactSidecar(store: Store, id: string, scrubber: Scrubber): boolean {
  const sidecar = store.sidecar(id);
  const scrubbed = scrubEvent(sidecar, scrubber);
  if (canonicalJson(scrubbed) === canonicalJson(sidecar)) return false;
  store.updateSidecar(id, (held) => scrubEvent(held, scrubber));
  return true;
}

function redactCommand(store: Store, id: string, scrubber: Scrubber): boolean {
  const path = store.provenancePath(id);
  const provenance = readJsonObject(path);
  if (!Array.isArray(provenance?.command)) return false;
  const text = JSON.stringify({
    ...provenance,
    command: storedCommand(provenance.command.map(String), scrubber),
  });
  if (text === readFileSync(path, "utf8")) return false;
  writeFileAtomically(path, text, { isPrivate: true });
  return true;
}
