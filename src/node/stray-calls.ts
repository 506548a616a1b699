import { shared } from "../base/shared.ts";
import type { Engine } from "../engine/boundary.ts";
import type { Scope } from "../engine/run.ts";
import { mayBeModelCall } from "../providers/index.ts";
import { mayBeTelemetry } from "./http/telemetry.ts";
import { currentEngine, isInNoFunctionRun } from "./scope.ts";

/**
 * A stray is a call that is in no run while a function is being recorded or replayed. It may be that function's
 * own call that has lost its async context, as in a hand-written queue.
 */
export type Stray =
  /** A tool, a step or a model call. */
  | { type: "call"; name: string }
  /** Any other request that may change something. */
  | { type: "request"; method: string };

/** To refuse the call, it stops its replay and returns that replay's scope, in which every call now fails. */
type StrayHandler = (stray: Stray) => Scope | undefined;

const READING_METHOD = /^(GET|HEAD|OPTIONS)$/;

const handlers = shared("stray-handlers", () => new Set<StrayHandler>());

/** Returns a function that stops watching. */
export function watchForStrays(handler: StrayHandler): () => void {
  handlers.add(handler);
  return () => void handlers.delete(handler);
}

/** If this call is a stray, stops every replay that it may belong to, and returns a scope that refuses it. */
export function scopeForStray(name: string): Scope | undefined {
  return mayBeStray() ? report({ type: "call", name }) : undefined;
}

/** Like `currentEngine`, for a boundary that is about to make an HTTP request. `address` may be only a path. */
export function engineForRequest(method: unknown, address: unknown): Engine | undefined {
  const stray = mayBeStray() && strayRequest(String(method ?? "GET").toUpperCase(), String(address));
  return (stray ? report(stray) : undefined) ?? currentEngine();
}

function strayRequest(method: string, address: string): Stray | undefined {
  if (mayBeModelCall(method, address)) return { type: "call", name: "a model" };
  return READING_METHOD.test(method) || mayBeTelemetry(address) ? undefined : { type: "request", method };
}

function mayBeStray(): boolean {
  return handlers.size > 0 && isInNoFunctionRun();
}

function report(stray: Stray): Scope | undefined {
  return [...handlers].map((handler) => handler(stray)).find((scope) => scope !== undefined);
}
