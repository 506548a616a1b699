import type { ViewOptions } from "../../analysis/options.ts";
import { RetakeError, systemCode } from "../../base/errors.ts";
import type { RunState } from "../../storage/run-store.ts";
import { fileSource } from "../../tape/bytes.ts";
import { Tape } from "../../tape/tape.ts";

/** A run as plain data, from which any thread can open it. */
export interface RunOnDisk {
  path: string;
  /** The tape's name in error messages. */
  label: string;
  state: RunState;
  prices: ViewOptions["prices"];
  /** Whether reading all of it would block other requests. */
  isLong: boolean;
}

/** Close `tape` when done. */
export function openOnDisk({ path, label, state, prices }: RunOnDisk): { tape: Tape; options: ViewOptions } {
  try {
    return {
      tape: new Tape(fileSource(path), label),
      options: {
        prices,
        sidecar: state.sidecar,
        isWriterAlive: () => state.stage === "live",
        lazyBlobs: true,
      },
    };
  } catch (error) {
    if (systemCode(error) !== "ENOENT") throw error;
    throw new RetakeError("unavailable", "The run changed while it was being read", { hint: "Try again." });
  }
}
