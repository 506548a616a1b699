// The thread that runs a policy's hooks over one run's events. Built as dist/policy-worker.js.
import { parentPort } from "node:worker_threads";
import { createBirpc } from "birpc";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { checkedPolicyPath, requirePolicy } from "../../launch/policy-file.ts";
import { guardCall } from "../../sdk/hooks/guard.ts";
import { tellSpend } from "../../sdk/hooks/spend.ts";
import type { InvocationEvent } from "../../sdk/hooks/trace.ts";
import { type Hook, hookName } from "../../sdk/hooks/types.ts";
import { decodeValue } from "../../tape/values.ts";
import { ALLOWED, type PolicyEvent, type PolicyWorker, type RecordedCall, type Ruling } from "./types.ts";

interface Invocation {
  /** Resolves once the `before` hooks have returned. */
  ruled: Promise<void>;
  /** Ends the call with its recorded outcome. Resolves once the `after` or `cleanup` hooks have returned. */
  end(outcome: () => unknown): Promise<void>;
}

const UNANSWERED: Ruling = { action: "error", hook: null, reason: "a hook never answered" };

/** The time that the policy sees. */
let now = Date.now();

const functions: PolicyWorker = {
  async evaluate(file, events) {
    // An open port would keep the event loop from going idle, which `untilDoneOrIdle` has to detect.
    parentPort?.unref();
    now = events[0]?.at ?? now;
    showRecordedTime();
    try {
      return { rulings: await runHooks(requirePolicy(checkedPolicyPath(file, process.cwd())), events) };
    } catch (error) {
      return { problem: messageOf(error), hint: error instanceof RetakeError ? error.hint : undefined };
    }
  },
};

createBirpc(functions, {
  on: (receive) => parentPort?.on("message", receive),
  post(answer) {
    parentPort?.postMessage(answer);
    // Exits at once, so that a connection or timer that the policy left open does not delay the next run.
    process.exit();
  },
});

async function runHooks(hooks: Hook[], events: PolicyEvent[]): Promise<Map<number, Ruling>> {
  const rulings = new Map<number, Ruling>();
  const running = new Map<number, Invocation>();
  const stoppedSteps = new Set<number | null>();

  for (const event of events) {
    if (event.inside.some((step) => stoppedSteps.has(step))) continue;
    now = event.at;
    if (event.kind === "spend") {
      tellSpend(hooks, event.spend);
    } else if (event.kind === "call") {
      rulings.set(event.index, UNANSWERED);
      const invocation = invoke(hooks, event.call, (ruling) => {
        rulings.set(event.index, ruling);
        if (ruling.action !== "continue") stoppedSteps.add(event.call.step);
      });
      running.set(event.index, invocation);
      await untilDoneOrIdle(invocation.ruled);
    } else {
      const { index, result, error } = event;
      const outcome = () => {
        if (error !== undefined) throw decodeValue(error);
        return result === undefined ? undefined : decodeValue(result);
      };
      await untilDoneOrIdle(running.get(index)?.end(outcome));
      running.delete(index);
    }
  }
  return rulings;
}

/** The call stays in flight until its recorded end, so that limits on parallel calls apply as they would have. */
function invoke(
  hooks: Hook[],
  { id, name, args }: RecordedCall,
  onRuling: (ruling: Ruling) => void,
): Invocation {
  const ruled = deferred<void>();
  const ending = deferred<() => unknown>();

  function execute(): Promise<unknown> {
    onRuling(ALLOWED);
    ruled.resolve();
    return ending.promise.then((outcome) => outcome());
  }
  function watch(event: InvocationEvent): void {
    if (event.type !== "hook_before" && event.type !== "hook_before_error") return;
    const hook = hookName(hooks[event.hookIndex] ?? {}, event.hookIndex);
    if (event.type === "hook_before_error") onRuling({ action: "error", hook, reason: event.message });
    else if (event.decision.action !== "continue") {
      onRuling({ action: event.decision.action, hook, reason: event.decision.reason ?? null });
    }
  }
  async function guard(): Promise<void> {
    try {
      await guardCall(hooks, { id, name, args: decodeValue(args) }, execute, watch);
    } catch {
      // A `terminate`, or the tool's recorded error. The hooks have already received either.
    }
    ruled.resolve();
  }

  const settled = guard();
  return {
    ruled: ruled.promise,
    end(outcome) {
      ending.resolve(outcome);
      return settled;
    },
  };
}

/**
 * Waits for `work`, or until the thread has nothing left to run. A hook may be waiting for another call to end, as
 * a semaphore does, and only a later event can release it.
 */
async function untilDoneOrIdle(work: Promise<void> | undefined): Promise<void> {
  const idle = deferred<void>();
  const onIdle = () => setImmediate(idle.resolve);
  process.once("beforeExit", onIdle);
  await Promise.race([work, idle.promise]);
  process.off("beforeExit", onIdle);
}

function deferred<Value>() {
  let resolve: (value: Value) => void = () => {};
  const promise = new Promise<Value>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Makes `Date` give each event's recorded time, which a rate limit or a rule about office hours depends on. */
function showRecordedTime(): void {
  Date.now = () => Math.round(now);
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length > 0 ? args : [now], newTarget),
  });
}
