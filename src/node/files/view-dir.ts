import { Dir, type Dirent, type OpenDirOptions, type PathLike, readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { asSystemError } from "./view/system-error.ts";

type Callback<Result> = (error: unknown, result?: Result) => void;

/** What `opendir` gives under a view. Node's own `Dir` reads the disk by a binding that cannot be wrapped. */
export class ViewDir {
  readonly path: PathLike;
  /** Last first. It is `undefined` once closed. */
  #entries: Dirent[] | undefined;

  constructor(path: PathLike, options: OpenDirOptions | string | undefined) {
    this.path = path instanceof URL ? fileURLToPath(path) : path;
    const given = typeof options === "string" ? { encoding: options as BufferEncoding } : options;
    try {
      this.#entries = readdirSync(path, { ...given, withFileTypes: true } as {
        withFileTypes: true;
      }).reverse();
    } catch (error) {
      throw asSystemError(error, "opendir", this.path);
    }
  }

  readSync(): Dirent | null {
    return this.#open().pop() ?? null;
  }

  read(callback?: Callback<Dirent | null>): unknown {
    return later(() => this.readSync(), callback);
  }

  closeSync(): void {
    this.#open();
    this.#entries = undefined;
  }

  close(callback?: Callback<void>): unknown {
    return later(() => this.closeSync(), callback);
  }

  async *entries(): AsyncGenerator<Dirent> {
    try {
      for (let entry = this.readSync(); entry; entry = this.readSync()) yield entry;
    } finally {
      this.closeSync();
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<Dirent> {
    return this.entries();
  }

  [Symbol.dispose](): void {
    this.#entries = undefined;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#entries = undefined;
  }

  #open(): Dirent[] {
    if (this.#entries) return this.#entries;
    throw Object.assign(new Error("Directory handle was closed"), { code: "ERR_DIR_CLOSED" });
  }
}

/** Does `work` now, and gives its outcome to `callback` later, or else as a promise. */
export function later<Result>(work: () => Result, callback?: Callback<Result>): Promise<Result> | undefined {
  const outcome = new Promise<Result>((resolve) => resolve(work()));
  if (!callback) return outcome;
  outcome.then(
    (result) => process.nextTick(callback, null, result),
    (error: unknown) => process.nextTick(callback, error),
  );
  return undefined;
}

export function openViewDir(path: unknown, options: unknown): ViewDir {
  // `instanceof fs.Dir` must hold. This is set late, since reading `fs.Dir` loads a module.
  Object.setPrototypeOf(ViewDir.prototype, Dir.prototype);
  return new ViewDir(path as PathLike, options as OpenDirOptions | undefined);
}
