import type { ViewOptions } from "../analysis/options.ts";
import { RetakeError, systemCode } from "../base/errors.ts";
import { fileSource } from "../tape/bytes.ts";
import { Tape } from "../tape/tape.ts";
import type { RunState } from "./backend.ts";

/** A run as plain data, from which any thread can open it. */
export interface RunOnDisk {
  path: string;
  /** What errors call its tape. */
  label: string;
  state: RunState;
  prices: ViewOptions["prices"];
  /** Reading it whole would hold up the server. */
  isLong: boolean;
}

/** Close `tape` when done. */
export function openOnDisk({ path, label, state, prices }: RunOnDisk): { tape: Tape; options: ViewOptions } {
  try {
    return {
      tape: new Tape(fileSource(path), label),
      options: { prices, sidecar: state.sidecar, isWriterAlive: () => state.isLive, lazyBlobs: true },
    };
  } catch (error) {
    if (systemCode(error) !== "ENOENT") throw error;
    throw new RetakeError("unavailable", "The run has just changed", { hint: "Try again." });
  }
}
