import { isThenable } from "../../base/warn.ts";
import type { Delivery, Ending } from "../../engine/crossing.ts";
import type { Step } from "../../engine/step.ts";
import { guardCall } from "../../sdk/hooks/guard.ts";
import { isPlainIterator } from "../../sdk/hooks/iterators.ts";
import { type GatedCall, host } from "../../sdk/host.ts";
import { ownTurn } from "../platform.ts";
import { inScope, type Scope } from "../scope.ts";
import { RelayedIterator, type Source } from "./relayed-iterator.ts";

/** The wrappers that a step has already passed through. */
const layers = new WeakMap<Step, Set<string>>();

/** Passes a tool or effect through the gate. What comes back has the shape that `run` gives it, sync or not. */
export function crossTool<Result>(scope: Scope, request: GatedCall, run: () => Result): Result {
  if (isAnotherWrapperOf(scope.tool, request)) return run();
  const call = request.kind === "tool" ? { ...host.wrappedTools.get(request.name), ...request } : request;

  let settled: { isError: boolean; value: unknown } | undefined;
  let settle = (isError: boolean, value: unknown) => {
    settled = { isError, value };
  };
  let source: Source | undefined;
  let iterator: RelayedIterator | undefined;

  scope.session.cross(scope, call, {
    goLive(step) {
      execute({ session: scope.session, tool: step }, call, run, (liveSource) => {
        source = liveSource;
      });
    },
    receive(delivery: Delivery) {
      if (delivery.type === "iterator") {
        iterator = new RelayedIterator(source);
        settle(false, delivery.async ? iterator.asAsync() : iterator.asSync());
      } else if (iterator) {
        iterator.receive(delivery);
      } else if (delivery.type === "end") {
        settle(delivery.outcome !== "ok", delivery.value);
      }
    },
  });

  if (settled?.isError) throw settled.value;
  if (settled) return settled.value as Result;
  const pending = new Promise((resolve, reject) => {
    settle = (isError, value) => {
      // A halted replay fails every open call, and the program need not be waiting for each of them.
      if (scope.session.player?.hasHalted) pending.catch(() => {});
      if (isError) reject(value);
      else resolve(value);
    };
  });
  return pending as Result;
}

/** `tool()` inside a framework's tool, or an MCP call inside one, is the same step seen twice. */
function isAnotherWrapperOf(outer: Step | undefined, call: GatedCall): boolean {
  if (!outer?.isOpen || outer.crossing.kind !== "tool" || call.kind !== "tool") return false;
  if (outer.crossing.name !== call.name) return false;
  const passed = layers.get(outer) ?? new Set([wrapperOf(outer.crossing)]);
  // The same wrapper again is the tool calling itself.
  if (passed.has(wrapperOf(call))) return false;
  layers.set(outer, passed.add(wrapperOf(call)));
  return true;
}

function wrapperOf({ via, callId }: GatedCall): string {
  return via ?? (callId === undefined ? "tool" : "dispatch");
}

function execute(
  scope: Required<Scope>,
  call: GatedCall,
  run: () => unknown,
  onSource: (source: Source) => void,
) {
  const { session, tool: step } = scope;

  async function later(deliver: () => void): Promise<void> {
    await (session.player?.cursor.turnToEnd(step) ?? ownTurn());
    deliver();
  }

  function returned(value: unknown, awaited: boolean): void {
    if (!isPlainIterator(value)) {
      step.deliver({ type: "end", outcome: "ok", value, sync: !awaited });
      return;
    }
    const async = Symbol.asyncIterator in value;
    onSource(sourceOf(scope, async ? value[Symbol.asyncIterator]() : value, async));
    step.deliver({ type: "iterator", async, awaited });
  }

  let result: unknown;
  try {
    result = inScope(scope, () => guarded(scope, call, run));
  } catch (error) {
    step.deliver({ type: "end", outcome: "error", value: error, sync: true });
    return;
  }
  if (!isThenable(result)) {
    returned(result, false);
    return;
  }
  // A lazy thenable, such as a query builder, starts its work here.
  inScope(scope, () => Promise.resolve(result)).then(
    (value) => later(() => returned(value, true)),
    (error: unknown) => later(() => step.deliver({ type: "end", outcome: "error", value: error })),
  );
}

function guarded({ session, tool }: Required<Scope>, call: GatedCall, run: () => unknown): unknown {
  const hooks = call.kind === "tool" ? session.options.policy : undefined;
  if (!hooks) return run();
  const guard = () =>
    guardCall(hooks, { id: call.callId ?? `step-${tool.n}`, name: call.name, args: call.args }, run);
  return call.isAsync ? new Promise((resolve) => resolve(guard())) : guard();
}

/** Pulls from the tool's own iterator, inside the tool's scope, whenever the program asks for a value. */
function sourceOf(
  scope: Required<Scope>,
  iterator: Iterator<unknown> | AsyncIterator<unknown>,
  async: boolean,
): Source {
  const step = scope.tool;
  const failed = (error: unknown): Ending => ({ type: "end", outcome: "error", value: error });

  return (method, argument) => {
    function toDelivery({ done, value }: IteratorResult<unknown>): Delivery {
      if (!done) return { type: "yield", value };
      return { type: "end", outcome: method === "return" ? "cancelled" : "ok", value };
    }
    function pull() {
      if (method === "throw" && !iterator.throw) throw argument;
      return inScope(scope, () => iterator[method]?.(argument)) ?? { done: true, value: argument };
    }

    if (async) {
      void (async () => pull())()
        .then(toDelivery, failed)
        .then((delivery) => ownTurn().then(() => step.deliver(delivery)));
      return;
    }
    try {
      step.deliver(toDelivery(pull() as IteratorResult<unknown>));
    } catch (error) {
      step.deliver(failed(error));
    }
  };
}
