import * as fs from "node:fs";
import { resolve } from "node:path";
import { systemCode } from "../../../base/errors.ts";
import { binding, callNative, pathText } from "../binding.ts";
import { noteOpened, noteRenamed } from "../descriptors.ts";
import { cpSyncCheckPaths, cpSyncCopyDir, cpSyncOverrideFile } from "./copy-folder.ts";
import type { Follow, Kind } from "./lookup.ts";
import * as operations from "./operations.ts";
import type { Overlay } from "./overlay.ts";
import { fail } from "./system-error.ts";

/** How a view takes each function of Node's file binding. One that is not listed here is refused. */

/** An answer that leaves the call to the disk, in the form in which the program made it. */
export const USE_DISK = Symbol("use the disk");

/** It works synchronously, whichever form the call has. `args` are those that follow the first. */
type Answer = (view: Overlay, path: string, ...args: never[]) => unknown;

export type Handling =
  /** It changes no file and finds none by a path, or does so only for Node's module loader. */
  | { type: "real" }
  /** `atOnce` does a write synchronously, so that none to the view's own files is under way when it is released. */
  | { type: "descriptor"; isChange: boolean; atOnce?: (fd: number, ...args: never[]) => number }
  /** Errors name `syscall` and the first `paths` arguments. `withDescriptor` applies where the first is a number. */
  | { type: "path"; syscall: string; paths: 1 | 2; answer: Answer; withDescriptor?: Handling }
  /** It is done with other calls of `node:fs`, which reach the view in their turn. */
  | { type: "composite"; run(from: string, to: string, ...args: unknown[]): unknown };

const REAL: Handling = { type: "real" };
const READS_DESCRIPTOR: Handling = { type: "descriptor", isChange: false };
const CHANGES_DESCRIPTOR: Handling = { type: "descriptor", isChange: true };

/** These lead through `/proc` or `/dev` to the process's own streams, or to a device of Windows. */
const STREAM = /^(\/dev\/std(in|out|err)|\/(dev|proc\/self)\/fd\/[012]|\\\\\.\\(nul|con|conin\$|conout\$))$/i;

export const CALLS: Record<string, Handling> = {
  close: REAL,
  legacyMainResolve: REAL,
  read: READS_DESCRIPTOR,
  readBuffers: READS_DESCRIPTOR,
  fstat: READS_DESCRIPTOR,
  fsync: READS_DESCRIPTOR,
  fdatasync: READS_DESCRIPTOR,
  writeBuffer: writing((fd, bytes: Uint8Array, offset: number, length: number, position: number) =>
    fs.writeSync(fd, bytes, offset, length, position),
  ),
  writeBuffers: writing((fd, chunks: Uint8Array[], position: number) => fs.writevSync(fd, chunks, position)),
  writeString: writing((fd, text: string, position: number, encoding: BufferEncoding) =>
    fs.writeSync(fd, text, position, encoding),
  ),
  ftruncate: CHANGES_DESCRIPTOR,
  fchmod: CHANGES_DESCRIPTOR,
  fchown: CHANGES_DESCRIPTOR,
  futimes: CHANGES_DESCRIPTOR,

  open: byPath(
    "open",
    (view, path, flags: number, mode: number) => open(view, path, flags, mode) ?? USE_DISK,
  ),
  openFileHandle: byPath("open", (view, path, flags: number, mode: number) => {
    const fd = open(view, path, flags, mode);
    return fd === undefined ? USE_DISK : new binding.FileHandle(fd);
  }),
  readFileUtf8: {
    ...byPath("open", (view, path, flags: number) =>
      withFile(view, path, flags, 0o666, (fd) => callNative("readFileUtf8", fd, flags)),
    ),
    withDescriptor: READS_DESCRIPTOR,
  },
  writeFileUtf8: {
    ...byPath("open", (view, path, text: string, flags: number, mode: number) =>
      withFile(view, path, flags, mode, (fd) => callNative("writeFileUtf8", fd, text, flags, mode)),
    ),
    withDescriptor: CHANGES_DESCRIPTOR,
  },

  access: reading("access", "always"),
  statfs: reading("statfs", "always"),
  readlink: reading("readlink", "if slash"),
  stat: stat("stat", "always"),
  lstat: stat("lstat", "if slash"),
  existsSync: byPath("access", (view, path) => kindAt(view, path) !== "missing"),
  realpath: byPath("realpath", (view, path, encoding: Encoding) => {
    const found = view.lookup.existing(path, "always");
    return found.isUnchanged ? USE_DISK : encode(found.path, encoding);
  }),
  readdir: byPath("scandir", readdir),

  getFormatOfExtensionlessFile: byPath("open", (view, path) =>
    callNative("getFormatOfExtensionlessFile", locate(view, path) ?? ""),
  ),
  internalModuleReadJSON: byPath("open", (view, path) =>
    callNative("internalModuleReadJSON", locate(view, path) ?? ""),
  ),
  internalModuleStat: byPath("stat", (view, path) => moduleStat(view, path)),

  mkdir: byPath("mkdir", (view, path, mode: number | undefined, isRecursive: boolean) => {
    if (!isRecursive) return operations.mkdir(view, path, mode);
    return operations.mkdirRecursive(view, path, mode);
  }),
  rmdir: byPath("rmdir", operations.rmdir),
  unlink: byPath("unlink", operations.unlink),
  rmSync: byPath("rm", (view, path) => {
    if (kindAt(view, path, "never") !== "missing") view.remove(view.lookup.find(path, "never"));
  }),
  rename: byPaths("rename", (view, from, to: unknown) => {
    const paths = [absolute(view, from), absolute(view, pathText(to))] as const;
    operations.rename(view, from, pathText(to));
    noteRenamed(...paths);
  }),
  link: byPaths("link", (view, existing, path: unknown) => operations.link(view, existing, pathText(path))),
  symlink: byPaths("symlink", (view, target, path: unknown, type: number) =>
    operations.symlink(view, target, pathText(path), (backing) =>
      callNative("symlink", target, backing, type),
    ),
  ),
  copyFile: byPaths("copyfile", (view, from, to: unknown, mode: number | undefined) =>
    STREAM.test(pathText(to))
      ? fs.copyFileSync(view.lookup.existing(from, "always").backing, pathText(to), mode)
      : operations.copyFile(view, from, pathText(to), mode ?? 0),
  ),
  chmod: changing("chmod", "chmod", "always"),
  chown: changing("chown", "chown", "always"),
  lchown: changing("lchown", "lchown", "if slash"),
  utimes: changing("utimes", "utime", "always"),
  lutimes: changing("lutimes", "lutime", "if slash"),

  cpSyncCheckPaths: { type: "composite", run: cpSyncCheckPaths },
  cpSyncOverrideFile: { type: "composite", run: cpSyncOverrideFile },
  cpSyncCopyDir: { type: "composite", run: cpSyncCopyDir },
};

function writing(atOnce: (fd: number, ...args: never[]) => number): Handling {
  return { type: "descriptor", isChange: true, atOnce };
}

function byPath(syscall: string, answer: Answer): Handling & { type: "path" } {
  return { type: "path", syscall, paths: 1, answer };
}

function byPaths(syscall: string, answer: Answer): Handling {
  return { type: "path", syscall, paths: 2, answer };
}

function absolute(view: Overlay, path: string): string {
  return resolve(view.lookup.absolute(path));
}

function open(view: Overlay, path: string, flags: number, mode: number): number | undefined {
  const file = STREAM.test(path) ? undefined : operations.open(view, path, flags, mode);
  if (file) noteOpened(file.fd, { path: absolute(view, path), flags, backing: file.backing });
  return file?.fd;
}

function withFile(view: Overlay, path: string, flags: number, mode: number, use: (fd: number) => unknown) {
  const fd = open(view, path, flags, mode);
  if (fd === undefined) return USE_DISK;
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

/** A call that reads one entry, and takes one option. */
function reading(name: string, follow: Follow): Handling {
  return byPath(name, (view, path, option: unknown) => {
    const found = view.lookup.existing(path, follow);
    return found.isUnchanged ? USE_DISK : detached(callNative(name, found.backing, option));
  });
}

function stat(name: string, follow: Follow): Handling {
  return byPath(name, (view, path, isBigint: boolean, _request: unknown, throwsIfMissing: unknown) => {
    try {
      const found = view.lookup.existing(path, follow);
      return found.isUnchanged
        ? USE_DISK
        : detached(callNative(name, found.backing, isBigint, undefined, true));
    } catch (error) {
      const code = systemCode(error);
      if (throwsIfMissing !== false || (code !== "ENOENT" && code !== "ENOTDIR")) throw error;
      // Versions of Node differ on whether a path through a file counts as missing.
      return code === "ENOENT"
        ? undefined
        : callNative(name, `${process.execPath}/.`, isBigint, undefined, false);
    }
  });
}

/** Node reuses one array for the fields of every `stat`, and a result may have to wait for its callback. */
function detached(result: unknown): unknown {
  return result instanceof Float64Array || result instanceof BigInt64Array ? result.slice() : result;
}

/** A call that sets an entry's mode, owner or times. The view leaves those of a device as they are. */
function changing(name: string, syscall: string, follow: Follow): Handling {
  return byPath(syscall, (view, path, ...args: unknown[]) => {
    if (STREAM.test(path)) return;
    const entry = view.lookup.existing(path, follow);
    const values = args.filter((arg) => typeof arg === "number");
    if (entry.kind !== "device" && entry.kind !== "other") callNative(name, view.writable(entry), ...values);
  });
}

type Encoding = BufferEncoding | "buffer" | null | undefined;

function encode(text: string, encoding: Encoding): string | Buffer {
  return encoding === "buffer" ? Buffer.from(text) : Buffer.from(text).toString(encoding ?? "utf8");
}

const DIRENT_TYPES: Partial<Record<Kind, string>> = {
  file: "UV_DIRENT_FILE",
  folder: "UV_DIRENT_DIR",
  link: "UV_DIRENT_LINK",
};

function readdir(view: Overlay, path: string, encoding: Encoding, withTypes: boolean): unknown {
  const folder = view.lookup.existing(path, "always");
  if (folder.kind !== "folder") fail("ENOTDIR");
  if (folder.isUnchanged && !folder.node) return USE_DISK;
  const names = view.lookup.names(folder);
  const encoded = names.map((name) => encode(name, encoding));
  if (!withTypes) return encoded;
  // For an unknown type, Node calls `lstat`.
  const types = names.map(
    (name) => DIRENT_TYPES[view.lookup.child(folder, name).kind] ?? "UV_DIRENT_UNKNOWN",
  );
  return [encoded, types.map((type) => Reflect.get(fs.constants, type))];
}

/** Where on disk the content of `path` lies, or `undefined` if the view has no such path. */
export function locate(view: Overlay, path: string): string | undefined {
  try {
    const found = view.lookup.existing(path, "always");
    return found.isUnchanged ? path : found.backing;
  } catch {
    return undefined;
  }
}

function kindAt(view: Overlay, path: string, follow: Follow = "always"): Kind {
  try {
    return view.lookup.existing(path, follow).kind;
  } catch {
    return "missing";
  }
}

/** 0 for a file, 1 for a folder, and below 0 for neither. */
function moduleStat(view: Overlay, path: string): number {
  const kind = kindAt(view, path);
  return kind === "missing" ? -2 : Number(kind === "folder");
}
