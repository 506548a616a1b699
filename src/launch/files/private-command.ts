import { existsSync, mkdirSync } from "node:fs";
import { join, relative } from "node:path";
import { isWithin } from "../../node/files/paths.ts";
import { overOverlay } from "../sandbox/overlay.ts";
import { copyFolder, keepEntriesAbove } from "./folder-copy.ts";
import { commandThatWrites } from "./private-files.ts";
import { realPath } from "./working-folder.ts";
import { type FolderWrites, writeEntries } from "./write-entries.ts";

/** A shell command as `spawn` takes it. */
export interface ShellCommand {
  file: string;
  args: string[];
  shell: boolean;
  cwd: string;
  /** To be called once it has ended. */
  finish?(): void;
}

/**
 * Makes a user's shell command find `writes` made in the working folder, and leave that folder alone: on an
 * overlay, or else in a copy. `scratch` must last until the command has ended.
 */
export function commandInView(
  line: string,
  { root, writes }: FolderWrites,
  { scratch, store }: { scratch: string; store: string },
): ShellCommand {
  const cwd = process.cwd();
  const layers = join(realPath(scratch), "layers");
  mkdirSync(layers);
  if (process.env.RETAKE_SANDBOX !== "off") {
    const prepare = commandThatWrites([{ root, writes }], scratch);
    const [file, ...args] =
      overOverlay(["/bin/sh", "-c", line], { root, store: realPath(store), layers, prepare, cwd }) ?? [];
    if (file !== undefined) return { file, args, shell: false, cwd };
  }

  const copy = copyFolder(root, layers, realPath(store));
  writeEntries(copy, writes);
  // The folders above the working folder are mirrored too.
  const mirrored = isWithin(root, cwd) || isWithin(cwd, root) ? join(copy, relative(root, cwd)) : cwd;
  return {
    file: line,
    args: [],
    shell: true,
    cwd: existsSync(mirrored) ? mirrored : copy,
    finish: () => keepEntriesAbove(copy, root),
  };
}
