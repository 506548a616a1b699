import { RetakeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { TapeHeader } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import type { Catalog } from "./catalog/types.ts";
import type { Prefix } from "./prefix.ts";
import type { SidecarUpdate } from "./sidecars.ts";

/**
 * One project's runs, in a folder, a SQL database or a team server. A lookup resolves to `undefined` where there is
 * no such run, whatever text the id is.
 */
export interface RunStore {
  /** The index of the runs, for listing, search and statistics. */
  readonly catalog: Catalog;

  /** Cheap enough to poll several times a second. */
  state(id: string): Promise<RunState | undefined>;
  /** The tape as it is now. The caller closes it. */
  open(id: string): Promise<Tape | undefined>;
  /** A local file that holds the tape as it is now, for another thread to open soon. */
  localPath(id: string): Promise<string | undefined>;
  /**
   * The runs that this one started, directly or not, oldest first. The result is a function because few views need
   * them, and a folder can then put off the search until one does. A database lists only what it has indexed.
   */
  linkedRuns(id: string): Promise<() => TapeHeader[]>;
  /** A folder for data that can be rebuilt from the tape, if this store has one. It is emptied with the run. */
  cacheDir?(id: string): string;

  /** Throws `unavailable` where the catalog still lacks some runs. A store that indexes on demand does not have it. */
  requireIndexed?(): Promise<void>;

  /** The size and checksum of the plain tape. This may read all of it. */
  stat(id: string): Promise<TapeStat | undefined>;
  /** Some of the plain tape from `offset` on. Empty only at its end. */
  read(id: string, offset: number): Promise<Buffer>;
  /**
   * Adds to a plain tape, or starts one, and resolves once the bytes are durable. Adds nothing and resolves to
   * `undefined` if the tape is sealed, or is not exactly `after`.
   */
  append(id: string, after: Prefix, bytes: Buffer, stage: TapeStage): Promise<TapeStat | undefined>;
  /**
   * Takes the piece at `offset` of a tape that is to replace the run's. The run changes only once all of it has
   * arrived, and keeps its sidecar. Resolves to the offset of the next piece, or to `undefined` if the run's tape is
   * no longer `replacement.of`.
   */
  replace(id: string, replacement: Replacement, offset: number, bytes: Buffer): Promise<number | undefined>;
  /** Sets these fields of the run's sidecar, and keeps the others. With `merge`, it does as `mergeSidecars` does. */
  updateSidecar(id: string, update: SidecarUpdate, options?: { merge?: boolean | undefined }): Promise<void>;
  remove(id: string): Promise<void>;
  /** The runs that were removed with their user. A store that takes pushes keeps their ids, in order to refuse copies. */
  readonly erased?: ErasedRuns;

  close(): Promise<void>;
}

export interface ErasedRuns {
  add(ids: readonly string[]): Promise<void>;
  has(id: string): Promise<boolean>;
}

/** `live`: still being written. `stopped`: the writer exited without sealing it. `sealed`: it will never change. */
export const TAPE_STAGES = ["live", "stopped", "sealed"] as const;
export type TapeStage = (typeof TAPE_STAGES)[number];

/** Whoever copies a live tape appends at least this often, if only zero bytes, to show that its writer is alive. */
export const HEARTBEAT_MS = 15_000;

export interface RunState {
  /** Changes whenever the tape's bytes do. */
  version: string;
  /** A live tape only grows, so a reader can continue from where it stopped. */
  stage: TapeStage;
  /** What was added after the run ended, such as tags. */
  sidecar: JsonObject;
}

export interface TapeStat extends Prefix {
  id: string;
  stage: TapeStage;
  sidecar: JsonObject;
}

/** A whole tape that takes the place of another. */
export interface Replacement extends Prefix {
  stage: TapeStage;
  /** The checksum of the tape that it replaces. */
  of: number;
}

export function mismatchedReplacement(id: string): RetakeError {
  return new RetakeError(
    "bad_input",
    `The new tape of run ${id} does not have the size and checksum that were stated`,
    {
      hint: "The run is unchanged. Push it again.",
    },
  );
}
