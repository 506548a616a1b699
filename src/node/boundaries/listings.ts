import fs from "node:fs";
import { realSetImmediate, wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";

/**
 * Folders that are listed at once come back in whatever order Node's threads finish, and a glob passes that order on,
 * often into a prompt. So outside tools, a run gets its listings in the order in which it asked for them.
 */

/** By run, the listing that was asked for last. */
const lastListing = new WeakMap<object, Promise<unknown>>();

export function install(): void {
  wrapMethod(fs, "readdir", (original) => (...args: unknown[]) => {
    const callback = args.at(-1);
    const run = orderedRun();
    if (!run || typeof callback !== "function") return original(...args);
    let settle: (results: unknown[]) => void;
    const listed = new Promise<unknown[]>((resolve) => {
      settle = resolve;
    });
    // A wrong argument throws here, before the listing has taken a turn.
    original(...args.slice(0, -1), (...results: unknown[]) => settle(results));
    return inTurn(run, listed, async () =>
      realSetImmediate(callback as () => void, ...((await listed) as [])),
    );
  });

  wrapMethod(fs.promises, "readdir", (original) => (...args: unknown[]) => {
    const run = orderedRun();
    const listed = original(...args) as Promise<unknown>;
    if (!run) return listed;
    return new Promise((resolve) => inTurn(run, listed, () => realSetImmediate(resolve, listed)));
  });
}

function orderedRun(): object | undefined {
  const scope = currentScope();
  return scope?.tool ? undefined : scope?.run;
}

function inTurn(run: object, listed: Promise<unknown>, deliver: () => unknown): void {
  lastListing.set(run, Promise.allSettled([lastListing.get(run), listed]).then(deliver));
}
