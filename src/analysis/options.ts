import type { Json } from "../base/json.ts";
import type { UserPrices } from "../providers/prices.ts";
import type { TapeHeader } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { mapStrings } from "./values.ts";

export interface ViewOptions {
  /** The user's own prices, which override the built-in ones. */
  prices?: UserPrices | undefined;
  /** Data added after the run ended: tags, and late outcomes of decisions. */
  sidecar?: Record<string, Json> | undefined;
  /** Lists the runs that this one started. Called only if the run started a process. */
  linkedRuns?: (() => TapeHeader[]) | undefined;
  /** Whether a tape with no end is still being written. Without this, such a run is `interrupted`. */
  isWriterAlive?: ((header: TapeHeader) => boolean) | undefined;
  /** Leaves `<blob:HASH>` markers in place, for a reader that loads images on demand with `Tape.blob`. */
  lazyBlobs?: boolean | undefined;
}

export interface OpenedRun {
  tape: Tape;
  options: ViewOptions;
  /** False for a tape outside the store that was opened by its path. */
  isInStore: boolean;
}

/** Fills in the view's blob markers, unless `lazyBlobs` is set. */
export function withBlobs<View>(tape: Tape, view: View, { lazyBlobs }: ViewOptions): View {
  return lazyBlobs ? view : mapStrings(view, tape.expand);
}
