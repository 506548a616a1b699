import fs from "node:fs";
import Module, { syncBuiltinESMExports } from "node:module";
import { fileURLToPath } from "node:url";
import { isMainThread } from "node:worker_threads";
import { shared } from "../../base/shared.ts";
import { wrapMethod } from "../platform.ts";
import { binding, pathText } from "./binding.ts";
import { currentView } from "./run-files.ts";
import { asSystemError, fail } from "./view/system-error.ts";
import { later, openViewDir } from "./view-dir.ts";
import { routeWatchers } from "./watchers.ts";

/** Calls that find a path on disk without the file binding. None of them writes, and each must see the view. */

const state = shared("unbound-calls", () => ({ areRouted: false }));

/** This waits for a thread's first view, so that a recording does not pay for it. */
export function routeUnboundCalls(): void {
  if (state.areRouted) return;
  state.areRouted = true;
  routeOpendir();
  routeWorkingFolder();
  routeRequire();
  routePathArgument(fs, "openAsBlob");
  routePathArgument(process, "loadEnvFile");
  routeWatchers();
  routePathArgument((binding.StatWatcher as StatWatcher).prototype, "start");
  syncBuiltinESMExports();
}

interface StatWatcher {
  prototype: { start(path: string): number };
}

function routeOpendir(): void {
  const isInView = () => currentView()?.isReleased === false;
  wrapMethod(fs, "opendirSync", (original) => (path: unknown, options: unknown) => {
    return isInView() ? openViewDir(path, options) : original(path, options);
  });
  wrapMethod(fs.promises, "opendir", (original) => (path: unknown, options: unknown) => {
    return isInView() ? later(() => openViewDir(path, options)) : original(path, options);
  });
  wrapMethod(fs, "opendir", (original) => (path: unknown, ...rest: unknown[]) => {
    const callback = rest.at(-1);
    if (!isInView() || typeof callback !== "function") return original(path, ...rest);
    return later(() => openViewDir(path, rest.length > 1 ? rest[0] : undefined), callback as () => void);
  });
}

/** In a folder that only the view holds, the process really works in the scratch folder that stands for it. */
function routeWorkingFolder(): void {
  wrapMethod(process, "cwd", (original) => () => {
    const cwd = original() as string;
    return currentView()?.pathOf(cwd) ?? cwd;
  });
  if (!isMainThread) return;
  wrapMethod(process, "chdir", (original) => (path: unknown) => {
    const view = currentView();
    if (!view || typeof path !== "string") return original(path);
    const cwd = process.cwd();
    try {
      return original(view.locate(path) ?? fail("ENOENT"));
    } catch (error) {
      throw asSystemError(error, "chdir", cwd, path);
    }
  });
}

/** On Node 20, `require` has its own reference to the function that tells files from folders. */
function routeRequire(): void {
  const loader = Module as unknown as { _stat(path: string): number };
  const original = loader._stat;
  const { emitWarning } = process;
  // Setting `_stat` warns that it is experimental, and the program did not ask for it.
  process.emitWarning = () => {};
  loader._stat = (path) => {
    const view = currentView();
    return original(view ? (view.locate(pathText(path)) ?? "") : path);
  };
  process.emitWarning = emitWarning;
}

function routePathArgument<Owner extends object>(owner: Owner, key: keyof Owner): void {
  wrapMethod(owner, key, (original) => {
    return function wrapper(this: unknown, path: unknown, ...rest: unknown[]): unknown {
      const text = path instanceof URL ? fileURLToPath(path) : path;
      const located = typeof text === "string" ? currentView()?.locate(text) : undefined;
      return original.call(this, located ?? path, ...rest);
    };
  });
}
