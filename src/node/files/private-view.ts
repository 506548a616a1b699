import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { isMainThread } from "node:worker_threads";
import { unobserved } from "../scope.ts";
import { binding, type Outcome, pathText } from "./binding.ts";
import { descriptors } from "./descriptors.ts";
import { isInvisibleToImport, registerViewLoader } from "./imports.ts";
import type { FileView } from "./run-files.ts";
import { routeUnboundCalls } from "./unbound-calls.ts";
import { CALLS, type Handling, locate, USE_DISK } from "./view/calls.ts";
import type { Folders } from "./view/lookup.ts";
import { Overlay } from "./view/overlay.ts";
import { moveDescriptorsToDisk, substituteFor } from "./view/substitutes.ts";
import { asSystemError } from "./view/system-error.ts";

export interface ViewOptions {
  /** A scratch folder that holds all the view's state. Threads and processes that name the same one share a view. */
  dir: string;
  /** Real folders that are written in place. */
  passThrough?: readonly string[] | undefined;
  /** By real folder, the folder of `passThrough` that takes its place. That must lie outside the real one. */
  aliases?: Readonly<Record<string, string>> | undefined;
}

/** The disk as one run sees it: its writes are kept in a scratch folder, where its later reads find them. */
export class PrivateView implements FileView {
  readonly #dir: string;
  readonly #folders: Folders;
  readonly #overlay: Overlay;
  #loader: "not needed" | "needed" | "registered" = "not needed";
  #hasMovedToDisk = false;

  constructor({ dir, passThrough = [], aliases = {} }: ViewOptions) {
    unobserved(() => mkdirSync(dir, { recursive: true, mode: 0o700 }));
    this.#dir = canonical(dir);
    this.#folders = {
      passThrough: passThrough.map(canonical),
      aliases: new Map(Object.entries(aliases).map(([real, copy]) => [canonical(real), canonical(copy)])),
    };
    this.#overlay = new Overlay(this.#dir, this.#folders, (path) => {
      if (this.#loader === "not needed" && isInvisibleToImport(path)) this.#loader = "needed";
    });
    routeUnboundCalls();
    // The main script may be a file that another process put in the view.
    this.#transaction(() => {});
  }

  get isReleased(): boolean {
    return this.#transaction((overlay) => overlay.isReleased);
  }

  enter<Result>(work: () => Result): Result {
    return unobserved(work, this);
  }

  release(): void {
    this.#transaction((overlay) => {
      if (!overlay.isReleased) overlay.release();
    });
  }

  locate(path: string): string | undefined {
    return this.#transaction((overlay) => (overlay.isReleased ? path : locate(overlay, path)));
  }

  pathOf(diskPath: string): string | undefined {
    return this.#transaction((overlay) => overlay.tree.pathOf(diskPath));
  }

  take(name: string, args: unknown[]): Outcome | { args: unknown[] } {
    const handling = CALLS[name];
    if (handling) return this.#take(handling, args);
    if (this.isReleased) return { args };
    const cause = `Retake cannot keep this file call (${name}) off the real disk on Node ${process.version}.`;
    return { error: new Error(`${cause} Update Retake, or use an earlier Node.`) };
  }

  #take(handling: Handling, args: unknown[]): Outcome | { args: unknown[] } {
    // Some releases of Node 22 pass the binding itself ahead of the path.
    const [first, ...rest] = args[0] === binding ? args.slice(1) : args;
    try {
      switch (handling.type) {
        case "real":
          return { args };
        case "descriptor":
          // Node checks the argument's type itself.
          if (typeof first !== "number" || first < 0) return { args };
          return this.#transaction((overlay) => {
            if (overlay.isReleased) return { args };
            const { backing } = descriptors.get(first) ?? {};
            if (handling.atOnce && backing && overlay.isScratch(backing))
              return { result: handling.atOnce(first, ...(rest as never[])) };
            return { args: [substituteFor(overlay, first, handling), ...rest] };
          });
        case "composite":
          if (this.isReleased) return { args };
          return {
            result: this.enter(() => handling.run(pathText(first), pathText(rest[0]), ...rest.slice(1))),
          };
        case "path": {
          if (handling.withDescriptor && typeof first === "number")
            return this.#take(handling.withDescriptor, args);
          const result = this.#transaction((overlay) =>
            overlay.isReleased ? USE_DISK : handling.answer(overlay, pathText(first), ...(rest as never[])),
          );
          return result === USE_DISK ? { args } : { result };
        }
      }
    } catch (error) {
      if (handling.type !== "path") return { error };
      return {
        error: asSystemError(error, handling.syscall, first, handling.paths === 2 ? rest[0] : undefined),
      };
    }
  }

  #transaction<Result>(work: (overlay: Overlay) => Result): Result {
    const overlay = this.#overlay;
    if (this.#hasMovedToDisk) return unobserved(() => work(overlay));
    return unobserved(() => {
      const result = overlay.journal.transaction(() => work(overlay));
      if (overlay.isReleased) this.#moveToDisk();
      else if (this.#loader === "needed") this.#registerLoader();
      return result;
    });
  }

  /** Each thread does this for itself, at its first file call after the release. */
  #moveToDisk(): void {
    this.#hasMovedToDisk = true;
    moveDescriptorsToDisk(this.#overlay);
    const cwd = this.#overlay.tree.pathOf(process.cwd());
    if (isMainThread && cwd !== undefined && cwd !== process.cwd()) process.chdir(cwd);
  }

  #registerLoader(): void {
    this.#loader = "registered";
    registerViewLoader({ dir: this.#dir, folders: this.#folders });
  }
}

function canonical(folder: string): string {
  return unobserved(() => (existsSync(folder) ? realpathSync.native(folder) : resolve(folder)));
}
