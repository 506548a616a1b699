import { AsyncResource } from "node:async_hooks";
import { currentScope } from "../scope.ts";
import { Connection } from "./connection.ts";
import type { Link } from "./statement.ts";

type Callback = (error: unknown, ...results: unknown[]) => void;

const CONNECT = { name: "CONNECT", text: "CONNECT", access: "read" } as const;

/**
 * Runs `connect`, which gets a connection or pretends to, and calls back in the caller's async context. Success
 * depends on how warm a pool is, and leaves no trace. A failure is a step, so that a run in an outage replays.
 */
export function connectOrFail(
  { driver, errors, name = CONNECT.name }: Pick<Link, "driver" | "errors"> & { name?: string },
  connect: (callback: Callback) => void,
  callback: Callback,
): void {
  const step = (send: () => unknown) => new Connection({ driver, errors }).query({ ...CONNECT, name, send });
  const done = AsyncResource.bind((error: unknown, ...results: unknown[]) => {
    if (!error || !currentScope()) return callback(error, ...results);
    step(() => Promise.reject(error)).catch((failure) => process.nextTick(callback, failure, ...results));
  });
  const scope = currentScope();
  if (!scope?.run.strategy.expects?.(scope.tool, `db ${name}`)) return connect(done);
  step(() => {}).then(
    () => connect(done),
    (failure) => process.nextTick(callback, failure, undefined, () => {}),
  );
}
