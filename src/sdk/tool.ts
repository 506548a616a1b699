import { types } from "node:util";
import { RetakeError } from "../base/errors.ts";
import { activeRun, host, type ToolOptions } from "./host.ts";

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
  function wrapper(this: unknown, ...args: Args): Result {
    const call = {
      ...options,
      kind: "tool",
      name,
      args: args.length === 1 ? args[0] : args,
      isAsync,
    } as const;
    const execute = () => run.apply(this, args);
    const current = activeRun();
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
  const current = activeRun();
  if (!current) return run();
  return current.call({ ...options, kind: "effect", name, args: null, isAsync: givesPromise(run) }, run);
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
