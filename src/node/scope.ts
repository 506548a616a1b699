import { AsyncLocalStorage } from "node:async_hooks";
import { shared } from "../base/shared.ts";
import type { Session } from "../engine/session.ts";
import type { Step } from "../engine/step.ts";

/** Whose code is running: a run's own, or that of one of its tools. */
export interface Scope {
  session: Session;
  tool?: Step;
}

const state = shared("scopes", () => ({
  /** `null` marks the inside of a live call, which replay skips. */
  storage: new AsyncLocalStorage<Scope | null>(),
  wholeProcess: undefined as Scope | undefined,
}));

export function currentScope(): Scope | undefined {
  const scope = state.storage.getStore();
  const current = scope === undefined ? state.wholeProcess : scope;
  return current?.session.isActive ? current : undefined;
}

export function inScope<Result>(scope: Scope, run: () => Result): Result {
  return state.storage.run(scope, run);
}

/** Runs code that no boundary should see: the real request behind a step, or Retake's own work. */
export function unobserved<Result>(run: () => Result): Result {
  return state.storage.run(null, run);
}

/** Makes `scope` that of all code in this thread which is in no other. */
export function setProcessScope(scope: Scope): void {
  state.wholeProcess = scope;
}

export function processScope(): Scope | undefined {
  return state.wholeProcess;
}
