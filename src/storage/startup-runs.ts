import { isConversational } from "../analysis/model-call.ts";
import { scanSteps } from "../analysis/scanner.ts";
import { newestFirst } from "./journal.ts";
import type { Store } from "./store.ts";

/** Whether a stored request names the run as its server's start-up, and the run has no turn of its own. */
export function isOnlyStartup(store: Store, id: string): boolean {
  return isStartup(store, id) && !hasTurn(store, id);
}

/** Whether a stored request names the run as its server's start-up. */
export function isStartup(store: Store, id: string): boolean {
  for (const entry of newestFirst(store.journalPath, { holding: id })) {
    if (entry.op === "add" && entry.startup?.includes(id) && store.has(entry.id)) return true;
  }
  return false;
}

export function hasTurn(store: Store, id: string): boolean {
  try {
    const tape = store.open(id);
    try {
      for (const { call } of scanSteps(tape, { lazyBlobs: true }))
        if (call && isConversational(call)) return true;
    } finally {
      tape.close();
    }
  } catch {
    // A tape that cannot be read shows no turn.
  }
  return false;
}
