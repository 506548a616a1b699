import { types } from "node:util";
import { RetakeError } from "../base/errors.ts";
import { type ActiveRun, activeRun, host, runForCall, type ToolOptions } from "./host.ts";

/**
 * Wraps a function as a tool. A recording keeps its arguments and what it returns or throws; a replay gives
 * that back without running it. Outside a recording it just calls through.
 *
 * @example
 * const charge = tool("charge", async ({ cents }: { cents: number }) => pay(cents));
 */
export function tool<Args extends unknown[], Result>(
  name: string,
  run: (...args: Args) => Result,
  options: ToolOptions = {},
): (...args: Args) => Result {
  assertUsage("tool", name, run);
  host.wrappedTools.set(name, options);
  const isAsync = givesPromise(run);
  const wrappedAfter = noteWrapping();
  function wrapper(this: unknown, ...args: Args): Result {
    const current = runForCall(name);
    const call = {
      ...options,
      kind: "tool",
      name,
      args: args.length === 1 ? args[0] : args,
      isAsync,
      wrappedAfter: wrappedAfter(current),
    } as const;
    const execute = () => run.apply(this, args);
    return current ? current.call(call, execute) : execute();
  }
  // Some SDKs offer a function to the model under its own name.
  return Object.defineProperty(wrapper, "name", { value: name });
}

/**
 * Runs `run` as one step: any use of the outside world that is neither HTTP nor a tool, such as a query.
 *
 * @example
 * const orders = await step("load-orders", () => db.query(sql));
 */
export function step<Result>(name: string, run: () => Result, options: ToolOptions = {}): Result {
  assertUsage("step", name, run);
  const current = runForCall(name);
  if (!current) return run();
  return current.call({ ...options, kind: "effect", name, args: null, isAsync: givesPromise(run) }, run);
}

/**
 * Returns a function that tells, at each call, how many steps of that call's run had begun when the wrapper was made.
 * Replay expects the wrapper again only where that is known. It is not for one that was made on demand, which
 * another process may not have made yet.
 */
function noteWrapping(): (run: ActiveRun | undefined) => number | undefined {
  const maker = activeRun();
  const makerId = maker?.runId;
  let stepCount: number | undefined = maker ? maker.stepCount : 0;
  let isNew = true;
  void Promise.resolve().then(() => {
    isNew = false;
  });
  return (run) => {
    if (isNew) stepCount = undefined;
    return stepCount === 0 || run?.runId === makerId ? stepCount : undefined;
  };
}

function givesPromise(run: unknown): boolean {
  return types.isAsyncFunction(run) && !types.isGeneratorFunction(run);
}

function assertUsage(wrapper: string, name: unknown, run: unknown): void {
  if (typeof name === "string" && typeof run === "function") return;
  throw new RetakeError(
    "bad_usage",
    `${wrapper}() takes a name and a function, as in ${wrapper}("load", () => …)`,
  );
}
