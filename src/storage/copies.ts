import { existsSync } from "node:fs";
import type { TapeHeader } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { isWriterAlive } from "./liveness.ts";
import type { Store } from "./store.ts";

/** A server's start-up tape is copied while it is still open, so a store may hold only a first part of one. */

/** Whether the run was pulled before it had ended. Its writer, even one on this machine, records into another store. */
export function isPulledPart(store: Store, id: string): boolean {
  return existsSync(store.pulledMarkPath(id));
}

/** Whether the tape was exported before its run had ended. */
export function isExportedPart(tape: Tape): boolean {
  return tape.header.process?.host === "" && !hasEnded(tape);
}

export function hasEnded(tape: Tape): boolean {
  return tape.lastEvent()?.type === "run.end";
}

/** Whether the process that writes this store's tape of the run is alive. */
export function isWriterAliveIn(store: Store, header: TapeHeader): boolean {
  return isWriterAlive(header) && !isPulledPart(store, header.id);
}
