import { basename } from "node:path";
import { shared } from "../base/shared.ts";
import type { Engine } from "../engine/boundary.ts";
import type { Run, Scope } from "../engine/run.ts";
import { mayBeModelCall } from "../providers/index.ts";
import { isOwnFile, stackFiles } from "./call-site.ts";
import { mayBeTelemetry } from "./http/telemetry.ts";
import { currentEngine, currentScope, isInNoFunctionRun } from "./scope.ts";

/**
 * A stray is a call that is in no run while a function is being recorded or replayed. It may be that function's
 * own call that has lost its async context, as in a hand-written queue.
 */
export type Stray =
  /** A tool, a step or a model call. */
  { type: "call"; name: string } | Effect;

/** A request, write or command. Other work in the process makes these too, so it takes evidence to refuse one. */
export interface Effect {
  type: "effect";
  /** What is done and by which file, in words that are the same in each run. */
  action: string;
  /** Whether it is suspected even if the function does not wait for it. */
  isSuspect: boolean;
}

/** To refuse the call, it stops its replay and returns that replay's scope, in which every call now fails. */
type StrayHandler = (stray: Stray) => Scope | undefined;

interface Watcher {
  onStray: StrayHandler;
  /** Code in no run has settled one of the run's promises, as a queue does when a job is done. */
  onWoken(): void;
}

const READING_METHOD = /^(GET|HEAD|OPTIONS)$/;
/** Test runners and module loaders. A mock function only passes on the call of other code. */
const TOOLING =
  /^node:internal\/test_runner\/|[\\/]node_modules[\\/](@vitest[\\/](?!spy)|jest-(?!mock)|(vitest|vite|vite-node|@jest|mocha|ava|tsx|ts-node|esbuild|@babel|nyc)[\\/])/;
const TEST_FILE = /\.(test|spec)\.\w+$|[\\/]__tests__[\\/]/;

const state = shared("strays", () => ({
  watchers: new Map<Watcher, Run>(),
  /** The watchers that have seen an effect since their run was last woken. */
  alerted: new Set<Watcher>(),
  stopHooks: undefined as (() => void) | undefined,
}));

/** Returns a function that stops watching. */
export function watchForStrays(run: Run, watcher: Watcher): () => void {
  state.watchers.set(watcher, run);
  state.stopHooks ??= watchPromises();
  return () => {
    state.watchers.delete(watcher);
    state.alerted.delete(watcher);
    if (state.watchers.size > 0) return;
    state.stopHooks?.();
    state.stopHooks = undefined;
  };
}

function watchPromises(): () => void {
  const makers = new WeakMap<Promise<unknown>, Run>();
  return process.getBuiltinModule("node:v8").promiseHooks.createHook({
    init(promise, parent?: Promise<unknown>) {
      // A promise that continues another is settled in the context that made it.
      const run = parent ? undefined : currentScope()?.run;
      if (run) makers.set(promise, run);
    },
    settled(promise) {
      const run = state.alerted.size > 0 && makers.get(promise);
      if (!run || !isInNoFunctionRun() || TOOLING.test(callers()[0] ?? "")) return;
      for (const watcher of state.alerted)
        if (state.watchers.get(watcher) === run && state.alerted.delete(watcher)) watcher.onWoken();
    },
  }) as () => void;
}

/** If this call is a stray, stops every replay that it may belong to, and returns a scope that refuses it. */
export function scopeForStray(name: string): Scope | undefined {
  return mayBeStray() ? report({ type: "call", name }) : undefined;
}

/** Like `scopeForStray`, for an effect. `action` is as in "write a file". */
export function scopeForEffect(action: string): Scope | undefined {
  const effect = mayBeStray() && effectOf(action);
  return effect ? report(effect) : undefined;
}

/** Like `currentEngine`, for a boundary that is about to make an HTTP request. `address` may be only a path. */
export function engineForRequest(method: unknown, address: unknown): Engine | undefined {
  const stray = mayBeStray() && strayRequest(String(method ?? "GET").toUpperCase(), String(address));
  return (stray ? report(stray) : undefined) ?? currentEngine();
}

function strayRequest(method: string, address: string): Stray | undefined {
  if (mayBeModelCall(method, address)) return { type: "call", name: "a model" };
  if (mayBeTelemetry(address)) return undefined;
  const action = `send a ${method} request`;
  return READING_METHOD.test(method) ? effectOf(action) : { type: "effect", action, isSuspect: true };
}

/** `undefined` for the work of Retake, a test runner or a loader. */
function effectOf(action: string): Effect | undefined {
  const files = callers();
  const isApplication = (file: string) => !isOwnFile(file) && !/^node:|node_modules/.test(file);
  const caller = files.find((file) => isOwnFile(file) || TOOLING.test(file) || isApplication(file));
  if (caller !== undefined && !isApplication(caller)) return undefined;
  // What a test started is that test's own work, unless the function turns out to wait for it.
  const origin = files.findLast(isApplication);
  const isSuspect = origin !== undefined && !TEST_FILE.test(origin);
  return { type: "effect", action: caller ? `${action} from ${basename(caller)}` : action, isSuspect };
}

/** The files on the stack beyond the boundary's own, and other than Node's. */
function callers(): string[] {
  const files = stackFiles();
  const first = files.findIndex((file) => !isOwnFile(file));
  return (first < 0 ? [] : files.slice(first)).filter(
    (file) => !file.startsWith("node:") || TOOLING.test(file),
  );
}

export function mayBeStray(): boolean {
  return state.watchers.size > 0 && isInNoFunctionRun();
}

function report(stray: Stray): Scope | undefined {
  const watchers = [...state.watchers.keys()];
  if (stray.type === "effect") for (const watcher of watchers) state.alerted.add(watcher);
  return watchers.map(({ onStray }) => onStray(stray)).find((scope) => scope !== undefined);
}
