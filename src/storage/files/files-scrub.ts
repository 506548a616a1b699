import { isUtf8 } from "node:buffer";
import { maskSecrets } from "../../redaction/binary.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { hashOf } from "../../tape/files.ts";
import type { KeptFiles } from "./kept-files.ts";
import { LISTING, readListing, storedListing } from "./listing.ts";

/**
 * Scrubs the contents that a run keeps outside its tape. A scrubbed content has a new hash, so it is added first, and
 * its original is removed only once the tape refers to the new one. A binary file that holds a secret is given up.
 */
export class FilesScrub {
  /** By old hash. */
  readonly newHashes = new Map<string, string>();
  hasChanged = false;
  readonly #folders: KeptFiles[];
  readonly #scrubber: Scrubber;
  readonly #originals: [KeptFiles, name: string][] = [];

  constructor(folders: KeptFiles[], scrubber: Scrubber) {
    this.#folders = folders;
    this.#scrubber = scrubber;
  }

  /** It yields after each file, so that a caller can pause. */
  *addScrubbed(): Generator<void> {
    for (const kept of this.#folders) {
      for (const name of kept.names().filter((one) => one !== LISTING)) {
        this.#scrub(kept, name);
        yield;
      }
      const listing = readListing(kept);
      const stored = listing && storedListing(listing, this.#scrubber, this.newHashes);
      if (!stored || kept.get(LISTING)?.equals(stored)) continue;
      kept.set(LISTING, stored);
      this.hasChanged = true;
    }
  }

  removeOriginals(): void {
    for (const [kept, name] of this.#originals) kept.remove(name);
  }

  #scrub(kept: KeptFiles, name: string): void {
    const scrubber = this.#scrubber;
    const bytes = kept.get(name) ?? Buffer.alloc(0);
    const isText = isUtf8(bytes);
    const scrubbed = isText ? Buffer.from(scrubber.redact(bytes.toString())) : maskSecrets(bytes, scrubber);
    if (scrubbed.equals(bytes)) return;
    this.hasChanged = true;
    this.#originals.push([kept, name]);
    if (!isText) return;
    const hash = hashOf(scrubbed);
    kept.add(hash, scrubbed);
    this.newHashes.set(name, hash);
  }
}
