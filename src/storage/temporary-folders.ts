import { lstatSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/attempt.ts";
import { hostName, isProcessAlive, thisWriter } from "./liveness.ts";

/** Folders in the system's temporary folder. Each is named after its process, so that those of a crash can be found. */

const NAME = /^retake-(.+)-(\d+)-\w{6}$/;
const KEEPER = "kept-for";

/** Only its owner can read the folder. The caller removes it. */
export function createTemporaryFolder(): string {
  return mkdtempSync(join(systemFolder(), `retake-${ownPlace()}-${process.pid}-`));
}

/** Keeps a temporary folder, or a folder directly in one, for as long as process `pid` lives. */
export function keepFolderFor(path: string, pid: number): void {
  writeFileSync(join(path, KEEPER), String(pid));
}

/** Leaves what is kept for a living process. */
export function removeTemporaryFolder(path: string): void {
  if (isKept(path)) return;
  const entries = tryListing(path).map((name) => join(path, name));
  const unused = entries.filter((entry) => !isKept(entry));
  for (const one of unused.length < entries.length ? unused : [path])
    rmSync(one, { recursive: true, force: true });
}

function isKept(path: string): boolean {
  const pid = attempt(() => readFileSync(join(path, KEEPER), "utf8"));
  return pid !== undefined && isProcessAlive({ pid: Number(pid) });
}

/** Removes the folders of this user's processes that have ended, since they may hold the text of runs. */
export function removeAbandonedFolders(): void {
  for (const name of tryListing(systemFolder())) {
    const [, place, pid] = NAME.exec(name) ?? [];
    if (place !== ownPlace() || isProcessAlive({ pid: Number(pid) })) continue;
    const path = join(systemFolder(), name);
    try {
      const stats = lstatSync(path);
      if (stats.isDirectory() && stats.uid === (process.getuid?.() ?? stats.uid)) removeTemporaryFolder(path);
    } catch {
      // Another process is removing it too.
    }
  }
}

/** Empty where the folder is missing or cannot be read. */
export function tryListing(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/** Where this process's id has its meaning, since containers may share a temporary folder. It outlasts a reboot. */
function ownPlace(): string {
  const namespace = thisWriter().pidNamespace?.split(".")[1];
  return process.getBuiltinModule("node:zlib").crc32(`${hostName()} ${namespace}`).toString(36);
}

function systemFolder(): string {
  return process.getBuiltinModule("node:os").tmpdir();
}
