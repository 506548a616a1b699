import { AsyncLocalStorage } from "node:async_hooks";
import { shared } from "../base/shared.ts";
import type { Engine } from "../engine/boundary.ts";
import type { Scope } from "../engine/run.ts";

/** Which run and tool the executing code belongs to. It follows the async context. */

const state = shared("scope", () => ({
  /** `null` marks code that no boundary may intercept. */
  storage: new AsyncLocalStorage<Scope | null>(),
  wholeProcess: undefined as Scope | undefined,
  enteredView: undefined as object | undefined,
}));

/** The engine for the executing code. Outside a run it is `undefined`, and a boundary then calls through. */
export function currentEngine(): Engine | undefined {
  return currentScope();
}

/** Like `currentEngine`, with the run behind it. This is for the SDK and the lifecycle, and not for boundaries. */
export function currentScope(): Scope | undefined {
  const scope = state.storage.getStore();
  const current = scope === undefined ? state.wholeProcess : scope;
  return current?.run.isActive ? current : current?.run.successor?.();
}

/** Like `currentScope`, also where that run has ended. */
export function latestScope(): Scope | undefined {
  return state.storage.getStore() ?? state.wholeProcess;
}

/** Whether the executing code is neither Retake's own, nor in a function's open run, nor in a served process. */
export function isInNoFunctionRun(): boolean {
  const scope = state.storage.getStore();
  if (scope === undefined) return state.wholeProcess?.run.strategy.isLive ?? true;
  return scope !== null && !scope.run.isActive;
}

/** Runs code of a run or of a tool. Every engine that `currentEngine` or a step gives out is a scope. */
export function inScope<Result>(engine: Engine, run: () => Result): Result {
  return state.storage.run(engine as Scope, run);
}

/**
 * Runs code that no boundary may intercept: the real request behind a step, or Retake's own work. Its file calls
 * reach the real disk, or until it returns, `view`.
 */
export function unobserved<Result>(run: () => Result, view?: object): Result {
  const outer = state.enteredView;
  state.enteredView = view;
  try {
    return state.storage.run(null, run);
  } finally {
    state.enteredView = outer;
  }
}

export function isUnobserved(): boolean {
  return state.storage.getStore() === null;
}

export function enteredView(): object | undefined {
  return state.enteredView;
}

/** Sets the scope of all code in this thread that is in no other. */
export function setProcessScope(scope: Scope): void {
  state.wholeProcess = scope;
}

export function processScope(): Scope | undefined {
  return state.wholeProcess;
}
