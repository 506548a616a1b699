import type { TapeHeader } from "../tape/events.ts";

/**
 * A trace arrives over many requests, in any order. Its spans are kept in a log, and its run's tape is rebuilt from
 * the log after each addition. Storage treats the log as bytes: the caller encodes spans and builds tapes.
 */
export interface SpanLogs {
  /** Adds to the logs of these runs. Once it resolves the additions are durable, and a read sees the new tapes. */
  append(additions: ReadonlyMap<string, LogAddition>): Promise<void>;
}

/** Returns what to write, given `log`, which is gzipped or empty. A retried transaction calls it again. */
export type LogAddition = (log: Buffer) => LogChange;

export interface LogChange {
  /** Plain lines. */
  bytes: Buffer;
  /** They take the place of the log, which held a credential. Otherwise they are added to it. */
  replaces: boolean;
}

/** Builds a run's plain tape from its whole span log. */
export type BuildTape = (log: Buffer) => Promise<{ header: TapeHeader; bytes: Buffer }>;
