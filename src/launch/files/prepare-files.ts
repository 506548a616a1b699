import { existsSync } from "node:fs";
import type { Allowance } from "../../base/divergence.ts";
import { RetakeError } from "../../base/errors.ts";
import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { Scrubber } from "../../redaction/scrubber.ts";
import type { KeptFiles } from "../../storage/files/kept-files.ts";
import { type Listing, readListing } from "../../storage/files/listing.ts";
import { Store } from "../../storage/store.ts";
import type { TapeEvent } from "../../tape/events.ts";
import { openTapeIn } from "../../tape/linked.ts";
import type { Tape } from "../../tape/tape.ts";
import { profilesOf } from "../profiles/profiles.ts";
import type { RunSpec, TapeRef } from "../spec.ts";
import { FileHistory, type HistorySource } from "./file-history.ts";
import { keepFolder, restoringWrites } from "./recorded-folder.ts";
import { undoingWrites, unfinishedCommand, type WriteContext } from "./starting-files.ts";
import { WorkingFolder } from "./working-folder.ts";
import type { Writes } from "./write-entries.ts";

/** What is done about files before a run starts. */

export interface StartingFiles {
  /** What to write into the private view. */
  writes: Writes;
  allowed: Allowance[];
  /** Given where the view starts from the recorded folder. */
  listing?: Listing | undefined;
}

/** Keeps the folder that a recording starts in. A fault leaves its replays to start from today's files. */
export function keepStartingFolder(spec: RunSpec, runId: string, env: NodeJS.ProcessEnv): boolean {
  const store = new Store({ dir: spec.store });
  const kept = store.keptFolder(runId);
  try {
    store.create();
    return keepFolder(
      new WorkingFolder(spec.files.root, spec.store, spec.files.credentials),
      kept,
      Scrubber.of(env, { patterns: spec.redact }),
    );
  } catch {
    return false;
  }
}

/** The files that a replay or fork starts from, as changes to today's. */
export function startingFiles(spec: RunSpec, tape: LoadedTape, env: NodeJS.ProcessEnv): StartingFiles {
  const { root, script, startsFrom } = spec.files;
  const store = new Store({ dir: spec.store });
  const { id } = tape.tape.header;
  const listing = startsFrom === "today" ? undefined : readListing(store.keptFolder(id));
  const kept = listing && store.keptFolder(id);
  if (startsFrom === "recorded" && !kept) {
    throw new RetakeError(
      "bad_usage",
      `This store does not hold the folder of run ${id} as it was recorded`,
      {
        hint: "It is kept only where it was recorded, for a program that loads no code from it. Leave out --files.",
      },
    );
  }

  const allowed: Allowance[] = [];
  const history = historyOf(store, tape, spec.replay?.tapes.slice(1) ?? []);
  // Fast path: most runs changed no file.
  const isUntouched = history.toUndo().length === 0 && history.unfinishedCommandAt === undefined;
  if (!existsSync(root) || (!kept && isUntouched)) return { writes: new Map(), allowed };
  const folder = new WorkingFolder(root, spec.store, spec.files.credentials);
  const allow = (one: Allowance) => allowed.push(one);
  const context = { folder, history, scrubber: Scrubber.of(env, { patterns: spec.redact }), allow };
  const writes = startingWrites(
    context,
    kept,
    profilesOf(tape, spec.profiles).flatMap(({ instructionFiles = [] }) => instructionFiles),
  );
  if (!kept) allowed.push(...unfinishedCommand(context, writes));
  if (script !== undefined) writes.delete(script);
  if (kept && spec.record) store.keptFolder(spec.record.id).addAllOf(kept);
  return { writes, listing, allowed: allowed.filter(({ path }) => path === undefined || path !== script) };
}

/** The run's own changes are undone, and where its folder was kept, all other changes too. */
export function startingWrites(
  context: WriteContext,
  kept: KeptFiles | undefined,
  instructionFiles: readonly string[] = [],
): Writes {
  const listing = kept && readListing(kept);
  return new Map([
    ...undoingWrites(context),
    ...(listing ? restoringWrites(listing, context, instructionFiles) : []),
  ]);
}

/** The history of a tape, and of the tapes that are linked to it. */
export function historyOf(
  store: Store,
  { tape, events }: { tape: Tape; events: Iterable<TapeEvent> },
  linked: readonly TapeRef[],
): FileHistory {
  function* sources(): Generator<HistorySource> {
    const { header } = tape;
    yield { header, events, kept: [store.keptFiles(header.id), store.keptFolder(header.id)] };
    for (const { id, path } of linked) {
      const child = openTapeIn(path, id);
      try {
        yield { header: child.header, events: child.events(), kept: [store.keptFiles(id)] };
      } finally {
        child.close();
      }
    }
  }
  return new FileHistory(sources());
}
