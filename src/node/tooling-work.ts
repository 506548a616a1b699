import { shared } from "../base/shared.ts";

/** Work that a framework does for itself inside the program's process, and that a replay must wait for. */

/** The event loop's idle time and the process's CPU time, in milliseconds. */
export interface TimeSpent {
  idle: number;
  cpu: number;
}

const state = shared("tooling-work", () => ({
  starting: undefined as Promise<unknown> | undefined,
  compilations: 0,
  /** The times when the first of the running compilations began. */
  began: { idle: 0, cpu: 0 },
  /** What the finished compilations took. */
  excluded: { idle: 0, cpu: 0 },
}));

/** Real folders that native code writes, so that no private view can take them. */
export const compilerFolders = shared("compiler-folders", () => new Set<string>());

/** `work` is the start of a server that is listening already. */
export function whileStarting<Result>(work: Promise<Result>): Promise<Result> {
  state.starting = work.catch(() => {});
  return work;
}

export function afterServerStart(callback: () => void): void {
  if (state.starting) void state.starting.then(callback);
  else callback();
}

/** No timeout of a replay runs until `work` has settled. It must need nothing from a tape. */
export function whileCompiling<Result>(work: Promise<Result>): Promise<Result> {
  if (state.compilations++ === 0) state.began = { idle: measure.idle(), cpu: measure.cpu() };
  return work.finally(() => {
    if (--state.compilations > 0) return;
    for (const kind of ["idle", "cpu"] as const) state.excluded[kind] += measure[kind]() - state.began[kind];
  });
}

export function isCompiling(): boolean {
  return state.compilations > 0;
}

/** A clock that stands still during compilations. */
export function programTime(kind: keyof TimeSpent): number {
  return (isCompiling() ? state.began[kind] : measure[kind]()) - state.excluded[kind];
}

const measure = {
  idle: () => process.getBuiltinModule("node:perf_hooks").performance.eventLoopUtilization().idle,
  cpu() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  },
};
