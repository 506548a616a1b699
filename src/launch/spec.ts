import { readFileSync } from "node:fs";
import type { ReplaySpec } from "../engine/replay/replay-host.ts";
import type { ViewOptions } from "../node/files/private-view.ts";
import type { Patterns } from "../redaction/user-patterns.ts";
import type { Profile } from "../storage/profile.ts";
import type { RequestsConfig } from "../storage/requests-config.ts";
import type { ProcessInfo, Starter, TapeHeader } from "../tape/events.ts";

/** What a run is to do, whether it is a function or a program. It is plain data, so that children can be given it. */
export interface RunSpec {
  /** The store's folder. */
  store: string;
  /** Where a fork in a sandbox writes to the store, since `store` is then a throwaway view like any folder. */
  storeMount?: string | undefined;
  entry: Exclude<ProcessInfo["entry"], "request">;
  /** Given where a new run is made: a recording, a fork or a resumed run. */
  record?: NewRun | undefined;
  /** Given where a tape is followed. */
  replay?: (ReplaySpec & FollowedRun) | undefined;
  /** Set where the operating system contains the whole process tree. */
  isSandboxed?: boolean | undefined;
  /**
   * Set in a sandbox. Code with no first wall may run before the cut only where this is not `shared`. With `relay`,
   * the network is the sandbox's own, and live connections leave it through the controller.
   */
  network?: "closed" | "relay" | "shared" | undefined;
  /** Set where the run's effects are meant to be real: for resume, `--live all` and `--run-tools`. */
  hasRealFiles?: boolean | undefined;
  /** Set in place of `hasRealFiles` where finished tools must run again contained. The run's changes are applied at its end. */
  appliesFiles?: boolean | undefined;
  files: FilesSpec;
  /** The project's own profiles. */
  profiles?: Profile[] | undefined;
  requests?: RequestsConfig | undefined;
  /** The path of the policy file. */
  policy?: string | undefined;
  redact?: Patterns | undefined;
  /** Given where the command line started the program. Otherwise each run finishes its own tape. */
  controller?: Controller | undefined;
}

interface FollowedRun {
  tapes: TapeRef[];
  /** Given for the run of a request: the tapes of its server's command, and of what earlier requests set up. */
  startup?: TapeRef[] | undefined;
  /** When the run's last step began, in epoch milliseconds. */
  lastStepAt?: number | undefined;
  ignoreStdout?: boolean | undefined;
}

interface Controller {
  /** The `process.ppid` of the command. */
  pid: number;
  workDir: string | undefined;
  /** Whom tapes name as their writer, where the program's own process ids mean nothing outside its sandbox. */
  writer?: Pick<ProcessInfo, "host" | "pid" | "startTick">;
}

export interface FilesSpec {
  /** The working folder, whose changes are recorded. */
  root: string;
  /** The program's own script in that folder, which no tape may replace. */
  script?: string | undefined;
  /** Output files that are not compared, written as in a .gitignore. */
  ignoreFiles?: string[] | undefined;
  /** Agents' credentials files, as absolute paths. Nothing of them is recorded. */
  credentials?: string[] | undefined;
  /** By default a run starts from the recorded folder where that was kept. */
  startsFrom?: "today" | "recorded" | undefined;
  /** The controller has kept the folder, and drops it if the program turns out to load code from there. */
  keepsFolder?: boolean | undefined;
  /** Given where no sandbox keeps the run's writes private. */
  view?: ViewOptions | undefined;
}

export type NewRun = Pick<TapeHeader, "id" | "name" | "tags" | "command" | "gitCommit" | "ignoreFields"> & {
  timeZone: string;
};

/** One tape of the run that is followed. The first is the run's own, and the rest are linked to it. */
export interface TapeRef {
  id: string;
  path: string;
  /** The main script of the recorded process. */
  script: string | null;
  /** The process that started it. */
  parent: Starter | undefined;
}

/** What a process or worker is told by the one that starts it. */
export interface Link {
  parent: Starter;
  /** The tapes that it may follow. `undefined` where its parent is live, so that it runs live too. */
  tapes: string[] | undefined;
  /** Its parent has passed the cut of a fork. */
  isAfterCut?: boolean | undefined;
  /** The processes above it, which must not carry on if it is stopped. */
  ancestors: number[];
  /** A tool started it, or one of the processes above it. Its commands are then part of that tool. */
  isInTool: boolean;
  /** A request started it, or one of the processes above it, so it is no part of its server's start-up. */
  isInRequest?: boolean | undefined;
  /** It is no step of its parent, so it needs a tape to be replayed, even an empty one. */
  needsTape: boolean;
  /** It stands for a command, which is served whole unless it calls a model. So only then is its tape kept. */
  servesCommand?: boolean;
}

export const SPEC_VARIABLE = "RETAKE_SPEC";
export const LINK_VARIABLE = "RETAKE_LINK";
/** With no controller: the arguments of the tooling that started this process, which a replay must run in its place. */
export const LAUNCHER_VARIABLE = "RETAKE_LAUNCHER";

/** The key of a process that the command started beside the first, as in `node a.js && node b.js`. */
export const SIBLING_KEY = "sibling";

/** What a worker thread's tape names as its script. */
export const WORKER_SCRIPT = "[worker]";

/** Whether the model is all that goes live. */
export function servesAllTools({ replay }: RunSpec): boolean {
  const mode = replay?.mode;
  return mode !== undefined && (mode.type === "live model" || ("live" in mode && mode.live === "model"));
}

/** The variable holds the spec itself, or the path of a file where it may be too long for a variable. */
export function readSpec(value: string): RunSpec {
  return JSON.parse(value.startsWith("{") ? value : readFileSync(value, "utf8")) as RunSpec;
}

/** The environment in which every Node process loads `preload` and follows the spec. */
export function withPreload(
  env: NodeJS.ProcessEnv,
  preload: string,
  spec: string,
  link?: Link,
): NodeJS.ProcessEnv {
  const option = requireOption(preload);
  const { [LINK_VARIABLE]: _outerLink, NODE_OPTIONS: options = "", ...own } = env;
  return {
    ...own,
    NODE_OPTIONS: options.includes(option) ? options : `${options} ${option}`.trim(),
    [SPEC_VARIABLE]: spec,
    ...(link && { [LINK_VARIABLE]: JSON.stringify(link) }),
  };
}

/** The environment as it was before `withPreload`. */
export function withoutPreload(env: NodeJS.ProcessEnv, preload: string): NodeJS.ProcessEnv {
  const options = env.NODE_OPTIONS?.replace(requireOption(preload), "").trim() || undefined;
  return { ...env, NODE_OPTIONS: options, [SPEC_VARIABLE]: undefined };
}

function requireOption(preload: string): string {
  return `--require ${JSON.stringify(preload)}`;
}
