import type { ViewOptions } from "../analysis/options.ts";
import type { JsonObject } from "../base/json.ts";
import type { RunStore } from "../storage/run-store.ts";
import type { TapeHeader } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import type { Input } from "./input/input.ts";
import type { Span } from "./otlp/span.ts";
import type { ImportedRun } from "./run-builder.ts";

/** What a format implements. Each is listed in `registry.ts`. */

export interface Importer {
  /** The value of `--format`, and of the `origin` of its runs. */
  name: string;
  /** Decides from `input.first`, `input.firstItem`, `input.sample` or the first bytes. */
  detect(input: Input): boolean;
  /** Throws `span.error(…)` or `input.error(…)` at bad input; nothing of the file is imported then. */
  read(input: Input, companions: Companions): Iterable<ImportedRun | ImportedTrace | CopiedTape>;
  /**
   * Matches the paths of files that usually belong to another file's run. They are imported last, and only if no
   * run included them.
   */
  companionPath?: RegExp;
}

export interface Companions {
  /** Opens another file of the run, such as a sub-agent's log. `undefined` if it was opened before. */
  open(path: string): Promise<Input | undefined>;
  /** Parses a file of the run that is one small object. */
  readObject(path: string): Promise<JsonObject>;
  /** Opens the file of another run, whose history this one continues. That file is still imported by itself. */
  consult(path: string): Promise<Input>;
}

/** The spans that one file has of a trace. Other files may have more. */
export interface ImportedTrace {
  traceId: string;
  /** The run built from these spans alone. */
  run: ImportedRun;
  /** When each span ended, by its id. */
  ends: ReadonlyMap<string, number>;
  /** About how much text `spans` would bring into memory. */
  characters: number;
  spans(): Span[];
}

/** A tape that goes into the store as it is. */
export interface CopiedTape {
  header: TapeHeader;
  headerLine: string;
  /** Every line after that. */
  lines: Iterable<string>;
  /** The tags and scores that the run was given later. Call it once `lines` has been read. */
  sidecar(): JsonObject | undefined;
}

export interface ExportSource {
  tape: Tape;
  /** The store that holds the run, with its sidecar and linked runs. Absent for a tape named by its path. */
  store?: RunStore | undefined;
  /** The project's prices and the run's sidecar, for views of the tape. */
  options?: ViewOptions | undefined;
  onWarning?: ((message: string) => void) | undefined;
}

export type Chunks = Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array>;

export interface Exporter {
  /** The value of `--format`. */
  name: string;
  /** How its files are usually named, as in `.csv`. */
  extension: string;
  /** Yields the file in pieces, so that memory stays bounded. `path` is set if the output is a file. */
  write(source: ExportSource, options: { path?: string | undefined }): Chunks;
  /**
   * For a format that can be sent over a network. Called unless the output is a file. Sends the run to `endpoint`,
   * or to the one that the environment names, and returns a message for the user. Returns `undefined` if there is
   * no endpoint, and the run is then written instead.
   */
  send?(source: ExportSource, options: { endpoint?: string | undefined }): Promise<string | undefined>;
}
