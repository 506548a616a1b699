import type { Json, JsonObject } from "../base/json.ts";
import type { Span } from "../interop/otlp/span.ts";
import type { Catalog } from "../storage/catalog/types.ts";
import type { Price } from "../storage/config.ts";
import type { TapeHeader } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";

/** Where one project's runs are kept. The routes know nothing else of storage. */
export interface Backend {
  catalog: Catalog;
  prices?: Record<string, Price> | undefined;
  /** `undefined` where there is no such run. Polled several times a second for each run that a page shows. */
  state(id: string): Promise<RunState | undefined>;
  /** The tape as it is now. The caller closes it, perhaps after many requests. */
  open(id: string): Promise<Tape | undefined>;
  /** A file that holds the tape as it is now, for another thread to open soon. */
  pathOf(id: string): Promise<string | undefined>;
  /** The runs that this one started, for a reader that cannot wait and seldom asks. */
  linkedRuns(id: string): Promise<() => TapeHeader[]>;
  /** A folder where a long run's outline may be kept between starts. */
  cacheDir?(id: string): string;
  /** Imports every run in the file, or throws a `RetakeError` and imports none. */
  importFile(file: { name: string; data: AsyncIterable<Uint8Array> }, maxBytes: number): Promise<Imported>;
  /** Adds spans to the runs of their traces, in any order and any number of times. Resolves once they are safe. */
  ingest(spans: Span[]): Promise<void>;
  /** Present only where programs may be executed. Without it there is no forking and no replay. */
  launcher?: Launcher | undefined;
}

export interface RunState {
  /** Differs whenever the tape's bytes do. */
  version: string;
  /** Still being written. Until that ends the tape only grows, so a reader may go on from where it was. */
  isLive: boolean;
  sidecar: JsonObject;
}

export interface Imported {
  format: string;
  runs: { id: string; name: string | null }[];
  warnings: string[];
}

/** Executes only what was recorded here: no command or path comes from a request. */
export interface Launcher {
  /** What forking or replaying this run would execute, or `undefined` where it cannot be. */
  commandOf(id: string): string[] | undefined;
  replay(id: string, options: { runTools?: boolean | undefined }, control: LaunchControl): Promise<Launched>;
  fork(id: string, options: ForkOptions, control: LaunchControl): Promise<Launched>;
}

export interface ForkOptions {
  at: number;
  name?: string | undefined;
  result?: Json | undefined;
  fail?: string | undefined;
  model?: string | undefined;
  system?: string | undefined;
  runTools?: boolean | undefined;
}

export interface LaunchControl {
  signal: AbortSignal;
  onStart(runId: string): void;
  say(message: string): void;
}

export interface Launched {
  outcome: "completed" | "failed" | "interrupted" | "identical" | "diverged" | "refused";
  divergence: { step: number | null; reason: string; message: string; diff?: string; hint?: string } | null;
  exitCode: number;
  stdout?: string | undefined;
  stderr?: string | undefined;
}

/** Who is asking. A guard sets it on each request, before the routes run. */
export interface Session {
  /** The project's name on a team server, else the store's folder. */
  label: string;
  canWrite: boolean;
  /** The page offers to sign out. */
  isSignedIn: boolean;
  /** What the page must send as `X-Retake-Token` with whatever changes or executes. */
  token?: string;
}

export interface Limits {
  /** Of an OTLP or JSON request, after decompression. */
  bodyBytes: number;
  importBytes: number;
}

/** The guard sets `backend` and `session`. */
export interface AppEnv {
  Variables: { backend: Backend; session: Session; limits: Limits };
}
