// Takes one run's calls through a policy. Each run gets a thread of its own, so that whatever the policy and
// the modules it imports remember starts empty, as it would in a new process. Built as dist/policy-worker.js.
import { parentPort, workerData } from "node:worker_threads";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { checkedPolicyPath } from "../../launch/policy-file.ts";
import { requirePolicy } from "../../node/policy.ts";
import { guardCall } from "../../sdk/hooks/guard.ts";
import { tellSpend } from "../../sdk/hooks/spend.ts";
import type { InvocationEvent } from "../../sdk/hooks/trace.ts";
import { type Hook, hookName } from "../../sdk/hooks/types.ts";
import { decodeValue } from "../../tape/values.ts";
import { ALLOWED, type Moment, type PastCall, type Ruling } from "./types.ts";

export interface PolicyJob {
  file: string;
  moments: Moment[];
}

/** Rulings are by the index of their call. A call inside one that the policy stops gets none. */
export type PolicyAnswer = { rulings: Map<number, Ruling> } | { problem: string; hint?: string | undefined };

interface Invocation {
  /** Resolves once the hooks have had their say. */
  ruled: Promise<void>;
  /** Gives the call its recorded ending, and resolves once the hooks have been told. */
  end(outcome: () => unknown): Promise<void>;
}

const UNANSWERED: Ruling = { action: "error", hook: null, reason: "a hook never answered" };

const { file, moments } = workerData as PolicyJob;
let now = moments[0]?.at ?? Date.now();
turnClockBack();
parentPort?.postMessage(await answer());
// Whatever the policy has left open, such as a connection, must not hold up the next run.
process.exit();

async function answer(): Promise<PolicyAnswer> {
  try {
    return { rulings: await judge(requirePolicy(checkedPolicyPath(file, process.cwd()))) };
  } catch (error) {
    return { problem: messageOf(error), hint: error instanceof RetakeError ? error.hint : undefined };
  }
}

async function judge(hooks: Hook[]): Promise<Map<number, Ruling>> {
  const rulings = new Map<number, Ruling>();
  const running = new Map<number, Invocation>();
  const stoppedSteps = new Set<number | null>();

  for (const moment of moments) {
    if (moment.inside.some((step) => stoppedSteps.has(step))) continue;
    now = moment.at;
    if (moment.kind === "spend") {
      tellSpend(hooks, moment.spend);
    } else if (moment.kind === "call") {
      rulings.set(moment.index, UNANSWERED);
      const invocation = invoke(hooks, moment.call, (ruling) => {
        rulings.set(moment.index, ruling);
        if (ruling.action !== "continue") stoppedSteps.add(moment.call.step);
      });
      running.set(moment.index, invocation);
      await unlessStuck(invocation.ruled);
    } else {
      const { index, result, error } = moment;
      const outcome = () => {
        if (error !== undefined) throw decodeValue(error);
        return result === undefined ? undefined : decodeValue(result);
      };
      await unlessStuck(running.get(index)?.end(outcome));
      running.delete(index);
    }
  }
  return rulings;
}

/** The call stays in flight until its recorded end, so that limits on parallel calls see what they would have. */
function invoke(hooks: Hook[], { id, name, args }: PastCall, onRuling: (ruling: Ruling) => void): Invocation {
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
      // A `terminate`, or the tool's recorded error. The hooks have been told of both.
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

/** A hook may wait for another call to end, as a semaphore does. Only going on with the tape can release it. */
async function unlessStuck(work: Promise<void> | undefined): Promise<void> {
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

/** A rate limit or a rule about office hours has to see the time at which the call was made. */
function turnClockBack(): void {
  Date.now = () => Math.round(now);
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length > 0 ? args : [now], newTarget),
  });
}
