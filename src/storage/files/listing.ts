import type { Scrubber } from "../../redaction/scrubber.ts";
import type { FileVersion } from "../../tape/file-events.ts";
import type { KeptFiles } from "./kept-files.ts";

/** The name of the folder's listing. It is the one kept file that is not named by a hash. */
export const LISTING = "folder.json";

/** A working folder as a run found it. */
export interface Listing {
  /** The folder had this commit's files, but for those in `files` and `absent`. */
  commit: string | undefined;
  files: [path: string, version: FileVersion][];
  absent: string[];
  /** Where git's index differed from that commit. */
  staged?: StagedFile[] | undefined;
}

/** As git writes them: the path is from the top of the repository, and a mode of zeros is a removal. */
export type StagedFile = Record<"mode" | "blob" | "path", string>;

export function readListing(kept: KeptFiles): Listing | undefined {
  const stored = kept.get(LISTING);
  return stored && (JSON.parse(stored.toString()) as Listing);
}

/** The listing in stored form. `newHashes` has the hash of each content that was redacted again, by its old one. */
export function storedListing(
  { commit, files, absent, staged }: Listing,
  { redact }: Scrubber,
  newHashes: ReadonlyMap<string, string> = new Map(),
): Buffer {
  function stored(version: FileVersion): FileVersion {
    if (version.type === "symlink") return { ...version, target: redact(version.target) };
    if (version.type !== "file" || !version.hash) return version;
    return { ...version, hash: newHashes.get(version.hash) ?? version.hash };
  }
  const listing: Listing = {
    commit,
    files: files.map(([path, version]) => [redact(path), stored(version)]),
    absent: absent.map((path) => redact(path)),
    staged: staged?.map((file) => ({ ...file, path: redact(file.path) })),
  };
  return Buffer.from(JSON.stringify(listing));
}
