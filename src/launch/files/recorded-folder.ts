import { RetakeError } from "../../base/errors.ts";
import { bytes } from "../../base/format.ts";
import { warnOnce } from "../../base/warn.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { KeptFiles } from "../../storage/files/kept-files.ts";
import { LISTING, type Listing, storedListing } from "../../storage/files/listing.ts";
import { hashOf } from "../../tape/files.ts";
import { warnOfLargeFolder } from "./change-tracker.ts";
import { cleanFiles, filesOfCommit, type GitFile, readBlobs, stagedFiles } from "./git-files.ts";
import { isCredentialsFile, matcherOf } from "./ignore-rules.ts";
import { type Wanted, type WriteContext, writesFor } from "./starting-files.ts";
import { fitsStored, hasPlaceholder, storedContent } from "./stored-content.ts";
import { MAX_FILE_BYTES, type WorkingFolder } from "./working-folder.ts";
import type { Writes } from "./write-entries.ts";

/** For a program that loads no code from its folder, the folder is its input, and is kept as the run found it. */

/** The most that is copied into the store. What the project's git has does not count. */
const MAX_COPIED_BYTES = 256 * 1024 * 1024;
/** These say how the agent is to behave, so an edit to one must be seen. */
const INSTRUCTIONS = /(^|\/)((AGENTS|CLAUDE|GEMINI)(\.\w+)?\.md|retake\.config\.json)$/;

/** Keeps the folder as it is now. False where it is too large. */
export function keepFolder(folder: WorkingFolder, kept: KeptFiles, scrubber: Scrubber): boolean {
  const scan = folder.scan();
  if (!scan) {
    warnOfLargeFolder();
    return false;
  }
  const clean = cleanFiles(folder.root, scan);
  const own = [...scan].filter(([path]) => !clean?.files.has(path) && !comesFromToday(path));
  const size = own.reduce((sum, [, stats]) => sum + (stats.size > MAX_FILE_BYTES ? 0 : stats.size), 0);
  if (size > MAX_COPIED_BYTES) {
    const limit = bytes(MAX_COPIED_BYTES);
    warnOnce(
      `the folder has over ${limit} that git neither holds nor ignores, so replays start from today's files.`,
    );
    return false;
  }

  const files = own.flatMap(([path, stats]): Listing["files"] => {
    const entry = folder.read(path, stats);
    if (entry?.type !== "file") return entry ? [[path, entry]] : [];
    const stored = entry.bytes && storedContent(entry.bytes, scrubber);
    const hash = stored && hashOf(stored);
    if (stored && hash) kept.add(hash, stored);
    return [[path, { type: "file", mode: entry.mode, hash }]];
  });
  const absent = (clean?.others ?? []).filter((path) => !scan.has(path));
  const staged = clean && stagedFiles(folder.root, clean.commit);
  kept.set(LISTING, storedListing({ commit: clean?.commit, files, absent, staged }, scrubber));
  return true;
}

/** What turns today's folder into the recorded one. `instructionFiles` are a profile's, and stay as they are. */
export function restoringWrites(
  listing: Listing,
  context: WriteContext,
  instructionFiles: readonly string[],
): Writes {
  const { folder, history, scrubber } = context;
  const today = folder.scan();
  const committed =
    listing.commit === undefined ? new Map<string, GitFile>() : filesOfCommit(folder.root, listing.commit);
  if (!today || !committed)
    throw cannotRestore(today ? `git lacks the commit ${listing.commit}` : "it has grown too large");
  const own = new Map(listing.files);
  for (const path of [...own.keys(), ...listing.absent]) committed.delete(path);

  // A redacted path cannot be written, so whatever it may stand for stays as it is today.
  const redacted = [...new Set([...own.keys(), ...listing.absent].filter(hasPlaceholder))];
  const isInstruction = matcherOf(instructionFiles);
  const isRestored = (path: string) =>
    !comesFromToday(path) &&
    !isInstruction(path) &&
    !redacted.some((stored) => fitsStored(Buffer.from(path), Buffer.from(stored)));

  const added = [...today.keys()].filter((path) => !own.has(path) && !committed.has(path));
  const edited = listing.files.filter(
    ([path, version]) =>
      !(version.type === "symlink" && hasPlaceholder(version.target)) &&
      !history.isAt(folder.read(path), version, scrubber),
  );
  const wanted: Wanted[] = [
    ...added.map((path) => ({ path, version: undefined })),
    // A file that was too large to keep is most likely unchanged.
    ...edited.flatMap(([path, version]) =>
      version.type === "file" && !version.hash ? [] : { path, version },
    ),
  ];
  const writes = writesFor(
    wanted.filter(({ path }) => isRestored(path)),
    context,
  );

  const clean = cleanFiles(folder.root, today)?.files;
  const borrowed = [...committed].filter(
    ([path, { blob }]) => clean?.get(path)?.blob !== blob && isRestored(path),
  );
  const blobs = readBlobs(
    folder.root,
    borrowed.map(([, { blob }]) => blob),
  );
  for (const [path, { blob, mode }] of borrowed) {
    const content = blobs.get(blob);
    if (!content) throw cannotRestore(`git lacks the content of ${path}`);
    const current = folder.read(path);
    if (current?.type !== "file" || !current.bytes?.equals(content))
      writes.set(path, { type: "file", mode, bytes: content });
  }
  return writes;
}

function comesFromToday(path: string): boolean {
  return INSTRUCTIONS.test(path) || isCredentialsFile(path);
}

function cannotRestore(cause: string): RetakeError {
  return new RetakeError("unavailable", `The folder cannot be shown as it was recorded: ${cause}`, {
    hint: "Pass --files today to start from today's files, with the run's own changes undone.",
  });
}
