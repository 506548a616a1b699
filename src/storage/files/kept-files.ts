import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { writeFileAtomically } from "../../base/atomic-write.ts";

/**
 * The file contents that one run keeps in the local store, each named by its hash. Runs share a content through
 * hard links to one copy in a common folder, so its link count says whether any run still needs it.
 */
export class KeptFiles {
  readonly #own: string;
  readonly #common: string;

  constructor(own: string, common: string) {
    this.#own = own;
    this.#common = common;
  }

  names(): string[] {
    return existsSync(this.#own) ? readdirSync(this.#own) : [];
  }

  get(name: string): Buffer | undefined {
    const path = join(this.#own, name);
    return existsSync(path) ? readFileSync(path) : undefined;
  }

  /** Keeps a content that other runs may share. */
  add(hash: string, bytes: Buffer): void {
    const [own, common] = [join(this.#own, hash), join(this.#common, hash)];
    if (existsSync(own)) return;
    for (const folder of [this.#own, this.#common]) mkdirSync(folder, { recursive: true, mode: 0o700 });
    if (tryLink(common, own)) return;
    this.set(hash, bytes);
    tryLink(own, common);
  }

  /** Keeps a file of this run alone, in place of any with that name. */
  set(name: string, bytes: Buffer): void {
    writeFileAtomically(join(this.#own, name), bytes, { isPrivate: true });
    removeIfUnshared(join(this.#common, name));
  }

  /** Keeps all that another run keeps. */
  addAllOf(other: KeptFiles): void {
    const names = other.names();
    if (names.length > 0) mkdirSync(this.#own, { recursive: true, mode: 0o700 });
    for (const name of names) {
      const path = join(other.#own, name);
      if (!tryLink(path, join(this.#own, name))) this.set(name, readFileSync(path));
    }
  }

  remove(name: string): void {
    rmSync(join(this.#own, name), { force: true });
    removeIfUnshared(join(this.#common, name));
  }

  removeAll(): void {
    if (!existsSync(this.#own)) return;
    for (const name of this.names()) this.remove(name);
    rmSync(this.#own, { recursive: true, force: true });
  }

  /**
   * The bytes that `removeAll` would free. `gone` counts the links to each content that earlier calls for the same
   * removal would take, since the last run to keep a content frees it.
   */
  bytesFreed(gone: Map<number, number>): number {
    let bytes = 0;
    for (const name of this.names()) {
      const [own, common] = [this.#own, this.#common].map((folder) =>
        statSync(join(folder, name), { throwIfNoEntry: false }),
      );
      if (!own) continue;
      const links = (gone.get(own.ino) ?? (common?.ino === own.ino ? 1 : 0)) + 1;
      gone.set(own.ino, links);
      if (links === own.nlink) bytes += own.size;
    }
    return bytes;
  }
}

/** Removes a content of the common folder that no run links to. */
export function removeIfUnshared(path: string): void {
  if (statSync(path, { throwIfNoEntry: false })?.nlink === 1) rmSync(path, { force: true });
}

/** False where the source is missing, the link exists, or the file system has no hard links. */
function tryLink(source: string, link: string): boolean {
  try {
    linkSync(source, link);
    return true;
  } catch {
    return false;
  }
}
