import { readFileSync } from "node:fs";
import { shared } from "../base/shared.ts";
import type { Divergence } from "../engine/replay/divergence.ts";
import type { PlaybackOptions } from "../engine/replay/player.ts";
import type { TapeHeader } from "../tape/events.ts";

/** How the command line tells each process of a program what to do, and how they report back. */

export const PLAN_VARIABLE = "RETAKE_PLAN";
export const LINK_VARIABLE = "RETAKE_LINK";

/** The key of a process that the command started beside the first, as in `node a.js && node b.js`. */
export const SIBLING_KEY = "sibling";

export interface Plan {
  store: string;
  /** The launcher's pid. Absent under `--import retake/register`, where each process finishes its own tape. */
  launcher?: number;
  /** A private folder for claims and reports. Absent if none could be made. */
  workDir?: string | undefined;
  /** The header fields of the new run. Absent for a replay. */
  record?: NewRun | undefined;
  play?: (PlaybackOptions & { tapes: PlannedTape[]; ignoreStdout?: boolean | undefined }) | undefined;
  policy?: string | undefined;
  redact?: Record<string, string> | undefined;
  /** The process is the proxy, standing for a program in any language. */
  proxy?: boolean | undefined;
}

export type NewRun = Pick<TapeHeader, "id" | "name" | "tags" | "command" | "gitCommit" | "ignoreFields"> & {
  timeZone: string | null;
};

/** One tape of the run being played. The first is the run's own, and the rest are linked to it. */
export interface PlannedTape {
  id: string;
  path: string;
  script: string | null;
  parent: TapeHeader["parent"];
}

/** What a process or worker is told by the one that starts it. */
export interface Link {
  parent: NonNullable<TapeHeader["parent"]>;
  /** The tapes that it may stand for. `undefined` where its parent has gone live, so that it runs live too. */
  tapes: string[] | undefined;
  /** The processes above it, which must not carry on if it is stopped. */
  ancestors: number[];
}

/** Left in the work folder by each thread that played a tape. */
export interface ThreadReport {
  tape: string;
  divergence: Divergence | null;
  /** It was stopped at once, rather than found different at its end. */
  halted: boolean;
  /** It crossed nothing, and may have been another script of the command. */
  tentative: boolean;
  /** It was ended where its recording had been killed. */
  playedOut: boolean;
}

export const WORK_FILES = {
  plan: "plan.json",
  signals: "signals",
  claim: "claim-",
  report: "report-",
  /** The tape of a process that crossed nothing, kept in case no other process does. */
  spare: "spare-",
} as const;

/** The variable holds the plan itself, or the path of a file where it may be too long for one. */
export function readPlan(value: string): Plan {
  return JSON.parse(value.startsWith("{") ? value : readFileSync(value, "utf8")) as Plan;
}

export function withPreload(nodeOptions: string | undefined, preload: string): string {
  const option = `--require ${JSON.stringify(preload)}`;
  return nodeOptions?.includes(option) ? nodeOptions : `${nodeOptions ?? ""} ${option}`.trim();
}

export function withoutPreload(nodeOptions: string | undefined, preload: string): string | undefined {
  return nodeOptions?.replace(withPreload(undefined, preload), "").trim() || undefined;
}

/** Called just before a replay ends its process at once, which runs no exit handler. */
export const beforeHalt = shared("beforeHalt", () => new Set<() => void>());
