import { shared } from "../../base/shared.ts";
import { isThenable } from "../../base/warn.ts";
import type { Delivery, Ending, Engine, StepHandle } from "../../engine/boundary.ts";
import { guardCall } from "../../sdk/hooks/guard.ts";
import { isPlainIterator } from "../../sdk/hooks/iterators.ts";
import type { Hook } from "../../sdk/hooks/types.ts";
import { type FunctionCall, host } from "../../sdk/host.ts";
import { inScope } from "../scope.ts";
import { RelayedIterator, type Source } from "./relayed-iterator.ts";

/** By the engine inside a tool step: that step, its name, and the wrappers that its call has passed through. */
const runningTools = new WeakMap<Engine, { step: StepHandle; name: string; wrappers: Set<string> }>();

/** The engines inside tool and effect steps. */
const insideTools = shared("inside-tools", () => new WeakSet<Engine>());

export function isInTool(engine: Engine): boolean {
  return insideTools.has(engine);
}

/** Runs a tool or an effect as a step. The result has the shape that `execute` gives it, synchronous or not. */
export function callTool<Result>(
  engine: Engine,
  request: FunctionCall,
  execute: () => Result,
  policy: readonly Hook[] | undefined,
): Result {
  const isTool = request.kind === "tool";
  if (isTool && isAnotherWrapper(engine, request)) return execute();
  const call = isTool ? { ...host.wrappedTools.get(request.name), ...request } : request;

  let settled: Ending | undefined;
  let settle = (ending: Ending) => {
    settled = ending;
  };
  let source: Source | undefined;
  let iterator: RelayedIterator | undefined;

  engine.step(call, {
    run(step) {
      insideTools.add(step.inner);
      if (isTool)
        runningTools.set(step.inner, { step, name: call.name, wrappers: new Set([wrapperOf(call)]) });
      const body = isTool && policy ? () => underPolicy(policy, step, call, execute) : execute;
      runBody(step, body, (liveSource) => {
        source = liveSource;
      });
    },
    receive(delivery) {
      if (delivery.type === "iterator") {
        iterator = new RelayedIterator(source);
        settle({
          type: "end",
          outcome: "ok",
          value: delivery.async ? iterator.asAsync() : iterator.asSync(),
        });
      } else if (iterator) {
        iterator.receive(delivery);
      } else if (delivery.type === "end") {
        settle(delivery);
      }
    },
  });

  if (settled && settled.outcome !== "ok") throw settled.value;
  if (settled) return settled.value as Result;
  const pending = new Promise((resolve, reject) => {
    settle = ({ outcome, value, refused }) => {
      if (refused) pending.catch(() => {});
      if (outcome === "ok") resolve(value);
      else reject(value);
    };
  });
  return pending as Result;
}

/** `tool()` inside a framework's tool, or an MCP call inside one, is the same step seen twice. */
function isAnotherWrapper(engine: Engine, call: FunctionCall): boolean {
  const outer = runningTools.get(engine);
  // The same wrapper again is the tool calling itself.
  if (!outer?.step.isOpen || outer.name !== call.name || outer.wrappers.has(wrapperOf(call))) return false;
  outer.wrappers.add(wrapperOf(call));
  return true;
}

function wrapperOf({ via, callId }: FunctionCall): string {
  return via ?? (callId === undefined ? "tool" : "dispatch");
}

function underPolicy(policy: readonly Hook[], step: StepHandle, call: FunctionCall, execute: () => unknown) {
  const { callId = `step-${step.n}`, name, args } = call;
  const guard = () => guardCall(policy, { id: callId, name, args }, execute);
  return call.isAsync ? new Promise((resolve) => resolve(guard())) : guard();
}

function runBody(step: StepHandle, body: () => unknown, onSource: (source: Source) => void): void {
  function deliveryOf(value: unknown, awaited: boolean): Delivery {
    if (!isPlainIterator(value)) return { type: "end", outcome: "ok", value, sync: !awaited };
    const async = Symbol.asyncIterator in value;
    onSource(sourceOf(step, async ? value[Symbol.asyncIterator]() : value, async));
    return { type: "iterator", async, awaited };
  }

  let result: unknown;
  try {
    result = inScope(step.inner, body);
  } catch (error) {
    return step.deliver({ ...failed(error), sync: true });
  }
  if (!isThenable(result)) return step.deliver(deliveryOf(result, false));
  // A lazy thenable, such as a query builder, starts its work here.
  inScope(step.inner, () => Promise.resolve(result)).then(
    (value) => step.deliverLater(deliveryOf(value, true)),
    (error: unknown) => step.deliverLater(failed(error)),
  );
}

/** Pulls from the tool's own iterator, inside the tool's scope, whenever the program asks for a value. */
function sourceOf(
  step: StepHandle,
  iterator: Iterator<unknown> | AsyncIterator<unknown>,
  async: boolean,
): Source {
  return (method, argument) => {
    function deliveryOf({ done, value }: IteratorResult<unknown>): Delivery {
      if (!done) return { type: "value", value };
      return { type: "end", outcome: method === "return" ? "cancelled" : "ok", value };
    }
    function pull() {
      if (method === "throw" && !iterator.throw) throw argument;
      return inScope(step.inner, () => iterator[method]?.(argument)) ?? { done: true, value: argument };
    }

    if (async) {
      void (async () => pull())()
        .then(deliveryOf, failed)
        .then((delivery) => step.deliverLater(delivery));
      return;
    }
    try {
      step.deliver(deliveryOf(pull() as IteratorResult<unknown>));
    } catch (error) {
      step.deliver(failed(error));
    }
  };
}

function failed(error: unknown): Ending {
  return { type: "end", outcome: "error", value: error };
}
