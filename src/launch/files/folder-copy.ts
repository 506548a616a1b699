import {
  constants,
  copyFileSync,
  cpSync,
  type Dirent,
  existsSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, isAbsolute, join, parse } from "node:path";
import { RetakeError } from "../../base/errors.ts";
import { bytes, count } from "../../base/format.ts";
import { isWithin } from "../../node/files/paths.ts";
import { PACKAGE_FOLDERS } from "./ignore-rules.ts";
import { MAX_SCANNED_ENTRIES } from "./working-folder.ts";

/** Without the sandbox, a fork or a Python replay starts in a copy of its folder, so that it changes only the copy. */

const MAX_COPIED_BYTES = 2 * 1024 ** 3;
/** Above a folder with more entries than this, such as the temporary folder, only what packages need is linked. */
const MAX_LINKED_SIBLINGS = 1000;
const NEEDED_ABOVE = new Set(["node_modules", "package.json"]);

/** Copies `root` below `top`, and returns the copy's path. `store` is left out. */
export function copyFolder(root: string, top: string, store: string): string {
  const mirror = (path: string) => join(top, path.slice(parse(path).root.length));
  const copied = { entries: 0, bytes: 0 };

  function copy(folder: string): void {
    mkdirSync(mirror(folder), { recursive: true });
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name);
      if (path === store || path === dirname(top)) continue;
      if (++copied.entries > MAX_SCANNED_ENTRIES || copied.bytes > MAX_COPIED_BYTES) throw tooLarge(root);
      if (holdsPackages(path, entry)) linkEntries(path, () => true);
      else if (entry.isDirectory()) (path.endsWith(join(".git", "objects")) ? borrowObjects : copy)(path);
      else copyEntry(path, entry);
    }
  }

  function copyEntry(path: string, entry: Dirent): void {
    if (entry.isSymbolicLink()) {
      const target = readlinkSync(path);
      symlinkSync(isAbsolute(target) && isWithin(root, target) ? mirror(target) : target, mirror(path));
    } else if (entry.isFile() && entry.name !== ".git") {
      // A `.git` file is left out, since it would lead git to the real repository.
      copied.bytes += statSync(path).size;
      copyFileSync(path, mirror(path), constants.COPYFILE_FICLONE);
    }
  }

  /** Git reads the real repository's objects, and writes new ones to the copy. */
  function borrowObjects(objects: string): void {
    mkdirSync(join(mirror(objects), "info"), { recursive: true });
    writeFileSync(join(mirror(objects), "info", "alternates"), `${objects}\n`);
  }

  function linkEntries(folder: string, includes: (name: string, total: number) => boolean): void {
    mkdirSync(mirror(folder), { recursive: true });
    const names = readdirSync(folder);
    for (const name of names.filter((one) => includes(one, names.length))) {
      const path = join(folder, name);
      if (!existsSync(mirror(path))) symlinkSync(path, mirror(path), isFolder(path) ? "junction" : "file");
    }
  }

  copy(root);
  // The folders above are mirrored by links, so that a monorepo's packages are still found.
  for (let inner = root; dirname(inner) !== inner; inner = dirname(inner)) {
    if (!isListable(dirname(inner))) continue;
    linkEntries(
      dirname(inner),
      (name, total) => name !== ".git" && (total <= MAX_LINKED_SIBLINGS || NEEDED_ABOVE.has(name)),
    );
  }
  return mirror(root);
}

/** What a command made above the copy was meant for the real folders above `root`. Nothing there is replaced. */
export function keepEntriesAbove(copy: string, root: string): void {
  const [above, realAbove] = [dirname(copy), dirname(root)];
  if (realAbove === root) return;
  for (const entry of readdirSync(above, { withFileTypes: true })) {
    const target = join(realAbove, entry.name);
    if (!entry.isSymbolicLink() && !existsSync(target))
      cpSync(join(above, entry.name), target, { recursive: true });
  }
  keepEntriesAbove(above, realAbove);
}

/** A Python environment may have any name. */
function holdsPackages(path: string, entry: Dirent): boolean {
  if (PACKAGE_FOLDERS.includes(entry.name)) return isFolder(path);
  return entry.isDirectory() && ["pyvenv.cfg", "conda-meta"].some((sign) => existsSync(join(path, sign)));
}

function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

function isListable(folder: string): boolean {
  try {
    readdirSync(folder);
    return true;
  } catch {
    return false;
  }
}

function tooLarge(root: string): RetakeError {
  const limit = `${count(MAX_SCANNED_ENTRIES)} files or ${bytes(MAX_COPIED_BYTES)}`;
  return new RetakeError(
    "refused",
    `Without the sandbox this run starts in a copy of ${root}, which has more than ${limit}`,
    {
      hint: "Start the program in a smaller folder, or let it change the real files: with --live all for a fork, or else --run-tools.",
    },
  );
}
