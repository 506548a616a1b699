import { mkdirSync, writeFileSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { serialize } from "node:v8";
import type { Allowance } from "../../base/divergence.ts";
import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { install as installFileBoundary } from "../../node/boundaries/files.ts";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import { isWithin } from "../../node/files/paths.ts";
import { PrivateView, type ViewOptions } from "../../node/files/private-view.ts";
import { unobserved } from "../../node/scope.ts";
import { host } from "../../sdk/host.ts";
import { hadPythonClient } from "../python/had-client.ts";
import { type FilesSpec, type RunSpec, servesAllTools } from "../spec.ts";
import { copyFolder } from "./folder-copy.ts";
import { startingFiles } from "./prepare-files.ts";
import { gitWrites } from "./recorded-git.ts";
import { realPath } from "./working-folder.ts";
import { type FolderWrites, writeEntries } from "./write-entries.ts";

/**
 * Gives a run that follows a tape its private files: the sandbox's own view, else a view inside the process, or for
 * a program that will run Python or live commands, a copy of the folder.
 */

interface Request {
  spec: RunSpec;
  tape: LoadedTape;
  /** A scratch folder that lasts as long as the run. */
  scratch: string;
  /** The store as it is outside any sandbox. */
  store: string;
  command: string[];
  env: NodeJS.ProcessEnv;
}

export interface PrivateFiles {
  /** The program starts in its `root`. */
  files: FilesSpec;
  command: string[];
  /** Variables to add to the program's. */
  env: NodeJS.ProcessEnv;
  /** A command that the sandbox must run before the program. */
  prepare?: string[];
  allowed: Allowance[];
}

export function makeFilesPrivate({ spec, tape, scratch, store, command, env }: Request): PrivateFiles {
  const { files, replay } = spec;
  const view: ViewOptions = { dir: join(scratch, "view") };
  const asGiven = { files, command, env: {}, allowed: [] };
  if (replay?.runTools) return asGiven;
  // The view is given up at the cut, and until then keeps the program from repeating its own writes.
  if (spec.hasRealFiles) return { ...asGiven, files: { ...files, view } };

  const { writes, allowed, listing } = unobserved(() => startingFiles({ ...spec, store }, tape, env));
  const real = realPath(files.root);
  const allow = (one: Allowance) => allowed.push(one);
  const recordedGit = ({ isCopy }: { isCopy: boolean }) =>
    listing && unobserved(() => gitWrites({ root: real, listing, scratch, isCopy, allow }));
  if (spec.isSandboxed) {
    const git = recordedGit({ isCopy: false });
    if (writes.size === 0 && !git) return { ...asGiven, allowed };
    const folders = [{ root: files.root, writes }, ...(git ? [git] : [])];
    return { ...asGiven, allowed, prepare: commandThatWrites(folders, scratch) };
  }

  const runsCommands = spec.entry !== "function" && spec.record !== undefined && !servesAllTools(spec);
  // Python cannot see a view that is inside Node.
  const runsPython =
    spec.entry !== "function" &&
    (hadPythonClient(tape) || firstWallOf(command, files.root, env).startsPython);
  if (!runsCommands && !runsPython) {
    if (writes.size > 0) inView(view, () => writeEntries(files.root, writes));
    return { ...asGiven, allowed, files: { ...files, view } };
  }

  const temporary = join(scratch, "tmp");
  const root = copyFolder(real, join(realPath(scratch), "copy"), realPath(store));
  writeEntries(root, writes);
  const git = recordedGit({ isCopy: true });
  if (git) writeEntries(join(root, ".git"), git.writes);
  mkdirSync(temporary);
  const intoCopy = (word: string) =>
    isAbsolute(word) && isWithin(real, word) ? join(root, relative(real, word)) : word;
  return {
    files: { ...files, root, view: { ...view, passThrough: [root, temporary], aliases: { [real]: root } } },
    command: command.map(intoCopy),
    env: { PWD: root, TMPDIR: temporary, TEMP: temporary, TMP: temporary },
    allowed,
  };
}

/** For a view that only processes in its own mount namespace can see. */
export function commandThatWrites(folders: FolderWrites[], scratch: string): string[] {
  const path = join(scratch, "starting-files");
  writeFileSync(path, serialize(folders));
  return [process.execPath, fileURLToPath(new URL("write-files.js", import.meta.url)), path];
}

let hasFileBoundary = false;

/** A view works through the file boundary, which a controller has no other use for. */
export function inView<Result>(view: ViewOptions, work: () => Result): Result {
  if (!hasFileBoundary && !host.activeRun) installFileBoundary();
  hasFileBoundary = true;
  return new PrivateView(view).enter(work);
}
