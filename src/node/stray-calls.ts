import { shared } from "../base/shared.ts";
import type { Engine } from "../engine/boundary.ts";
import type { Scope } from "../engine/run.ts";
import { mayBeModelCall } from "../providers/index.ts";
import { currentEngine, isInNoFunctionRun } from "./scope.ts";

/**
 * A stray call is a tool, step or model call that is in no run while a function is being replayed. It may be the
 * replay's own call that has lost its async context, as in a hand-written queue, so it must not really happen.
 */

/** Stops one replay and returns its scope, in which every call now fails. `undefined` once a fork is live. */
type StrayHandler = (call: string) => Scope | undefined;

const handlers = shared("stray-handlers", () => new Set<StrayHandler>());

/** Returns a function that stops watching. */
export function watchForStrays(handler: StrayHandler): () => void {
  handlers.add(handler);
  return () => void handlers.delete(handler);
}

/** If this call is a stray, stops every replay that it may belong to, and returns a scope that refuses it. */
export function scopeForStray(call: string): Scope | undefined {
  if (handlers.size === 0 || !isInNoFunctionRun()) return undefined;
  return [...handlers].map((handler) => handler(call)).find((scope) => scope !== undefined);
}

/** Like `currentEngine`, for a boundary that is about to make an HTTP request. `address` may be only a path. */
export function engineForRequest(method: unknown, address: unknown): Engine | undefined {
  const url = handlers.size > 0 ? String(address) : undefined;
  const isModelCall = url !== undefined && mayBeModelCall(String(method), url);
  return (isModelCall ? scopeForStray("a model") : undefined) ?? currentEngine();
}
