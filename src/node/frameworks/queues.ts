// These queues start a waiting job in the async context of the one before it. Its steps would land in that
// job's run or tool, or in none, where replay would let them really happen.

import { type Patch, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { currentScope, inScope, unobserved } from "../scope.ts";

type Job = (...args: unknown[]) => unknown;

const pQueue: Patch = {
  packages: ["p-queue"],
  file: /^dist\/index\.js$/,
  shape: [/\bclass PQueue\b/],
  names: ["PQueue"],
  inBundle: {
    marker: "carryover",
    classes: { PQueue: { method: "sizeBy", has: /\.filter\([\w$]+\)\.length/ } },
  },
  apply(scope) {
    const prototype = prototypeOf<{ add(job: Job, ...rest: unknown[]): unknown }>(scope, "PQueue");
    wrapOnce(prototype, "add", (original) => {
      return function add(this: unknown, job, ...rest) {
        return original.call(this, inScopeOfCaller(job), ...rest);
      };
    });
  },
};

/** p-limit 3 and 4 export only a function, so they are reached where they queue their bound `run`. */
const pLimit: Patch = {
  packages: ["yocto-queue"],
  file: /^index\.js$/,
  shape: [/\bclass Queue\b/],
  names: ["Queue"],
  apply(scope) {
    wrapOnce(prototypeOf<{ enqueue(value: unknown): void }>(scope, "Queue"), "enqueue", (original) => {
      return function enqueue(this: unknown, value) {
        const isJob = typeof value === "function" && value.name === "bound run";
        return original.call(this, isJob ? inScopeOfCaller(value as Job) : value);
      };
    });
  },
};

export const queues = [pQueue, pLimit];

function inScopeOfCaller(job: Job): Job {
  const scope = currentScope();
  return (...args) => (scope ? inScope(scope, () => job(...args)) : unobserved(() => job(...args)));
}
