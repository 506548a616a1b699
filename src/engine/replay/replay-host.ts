import type { Profile } from "../../storage/profile.ts";
import type { Call, Engine } from "../boundary.ts";
import type { Signals } from "./ambient.ts";
import type { LiveOptions } from "./live-steps.ts";
import type { Mismatch } from "./mismatch.ts";
import type { ModeSpec } from "./modes.ts";
import type { Captures } from "./tool-ledger.ts";
import type { GuardOptions } from "./uncaptured-guard.ts";
import type { StatementSources } from "./unsent-writes.ts";

/** How a tape is to be followed. It is plain data, so that it can be handed to another process. */
export interface ReplaySpec extends LiveOptions, GuardOptions {
  mode: ModeSpec;
  ignoreFields?: string[] | undefined;
  /** The profiles that apply to the tape. */
  profiles?: Profile[] | undefined;
  realtime?: boolean | undefined;
}

/** What a replay needs from the process or function that it runs in. */
export interface ReplayHost extends StatementSources {
  captures: Captures;
  /** Today's working, home and temporary folders. */
  folders?: string[] | undefined;
  isLoadedChunk?: (file: string) => boolean;
  programTexts?: () => Iterable<string>;
  /** Given where the run is a whole process or thread. */
  process?: {
    signals: Signals;
    /** Ends the process, in place of a skipped tool that did. */
    exit(code: number): void;
    /** The main script's path is not the recorded one. */
    hasMoved: boolean;
    /** This may be another script of the same command, which is not expected to make the recorded calls. */
    isTentative(): boolean;
    /** The recorded process was killed, and the host ends this one at the end of the tape. */
    endsAtKill?(): boolean;
  };
  /** Given for a server: the runs that serve its start-up, and what its earlier requests set up. */
  startup?: {
    /** The engine of one that holds this call. `isAlsoOwn`: the request's tape has it too, at a later point. */
    engineFor(call: Call, options?: { isAlsoOwn: boolean }): Engine | undefined;
    read?(site: string): { value: unknown } | undefined;
  };
  /** Whether this call is never to be answered. */
  ignores?(call: Call): boolean;
  /** Given where a call that the tape lacks does not stop the run. It says what becomes of the call, which is never made. */
  onExtra?(call: Call, mismatch: Mismatch): "fails" | "has no result" | "waits";
  /** The run must stop. If its program goes on, every later call fails. */
  onStop(mismatch: Mismatch): void;
  /** The first step is about to go live. `skipped` names the tools that were served. */
  onLive?(step: number, skipped: string[]): void;
  onEndOfTape?(): void;
}
