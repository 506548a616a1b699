import { join } from "node:path";
import type { Store } from "./store.ts";

/** Where the spans of a run that arrived by OTLP are kept, so that later ones can join them. */
export function spanLogPath(store: Store, id: string): string {
  return join(store.dir, "spans", id);
}
