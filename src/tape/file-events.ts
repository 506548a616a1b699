/** The events that record files. docs/tape-format.md is the specification; the two change together. */

interface Timed {
  t: number;
}

/** What a path held at one moment. `hash` names a file's stored content, and is absent where that is not known. */
export type FileVersion =
  { type: "file"; mode: number; hash?: string } | { type: "symlink"; target: string } | { type: "folder" };

/** A version is absent where the path held nothing, and in imported runs. */
export interface FileChange {
  /** Relative to the working folder, with `/` between its parts. */
  path: string;
  change: "added" | "changed" | "removed";
  before?: FileVersion;
  after?: FileVersion;
}

/** Files that changed. The event comes before the end of `step`, and has no `step` outside all tools. */
export interface FilesEvent extends Timed {
  type: "files";
  /** The outermost tool or command that made the changes. */
  step?: number;
  /** The step inside `step` that made them, which a fork may serve while `step` runs again. */
  inner?: number;
  changes: FileChange[];
  /** What a fork did to take back the changes of an inferred tool whose result it replaced. */
  restored?: FileChange[];
}

/** Written ahead of changes, so that the tape of a run which is killed still says what may have changed. */
export interface FilesPending extends Timed {
  type: "files.pending";
  /** Paths that are about to be written for the first time, as they are now. */
  paths?: Pick<FileChange, "path" | "before">[];
  /** A command is about to start, in this step if there is one. */
  command?: { step?: number };
  /** The run has recorded all its changes. */
  done?: true;
}

/** The redacted content of a file, stored once. `hash` is its SHA-256 in hex. */
export interface FileContent extends Timed {
  type: "file.content";
  text?: string;
  base64?: string;
  /** In place of bytes: the hashes of an earlier content, and of what was appended to it. */
  joins?: [base: string, tail: string];
  hash: string;
}

/** In a fork: the changes of its ancestors, oldest first, which were undone before it began. */
export interface FilesUndone extends Timed {
  type: "files.undone";
  changes: FileChange[];
}

/** A path that the program wrote outside tools, as the program left it. */
export interface OutputFile {
  path: string;
  existed: boolean;
  after?: FileVersion;
  /** The program removed a folder at this path, and may have made it again. */
  cleared?: true;
  /** A step changed it later. */
  superseded?: true;
}

/** The files that replay compares. The event comes before the end of the run, and is left out if there are none. */
export interface FilesOutput extends Timed {
  type: "files.output";
  files: OutputFile[];
}

export type FileEvent = FilesEvent | FilesPending | FileContent | FilesUndone | FilesOutput;
