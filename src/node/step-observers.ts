import { AsyncResource } from "node:async_hooks";
import { callSafely } from "../base/warn.ts";
import type { Delivery, Ending, ResponseHead } from "../engine/boundary.ts";
import { plainBody } from "../engine/kinds/http-body.ts";
import type { Step } from "../engine/run.ts";
import { type Hook, hookName } from "../sdk/hooks/types.ts";
import { type ActiveRun, type FinishedStep, host } from "../sdk/host.ts";
import { monotonicNow } from "./platform.ts";

/** Follows one step for the SDK's listeners: step watchers, and the `served` callbacks of a policy. */
export function observeStep(
  step: Step,
  run: ActiveRun,
  policy: readonly Hook[] | undefined,
): ((delivery: Delivery) => void) | undefined {
  if (!policy && host.stepWatchers.size === 0) return undefined;
  const context = host.stepWatchers.size > 0 ? new AsyncResource("retake") : undefined;
  const startedAt = monotonicNow();
  const chunks: Uint8Array[] = [];
  let head: ResponseHead | undefined;

  return (delivery) => {
    if (delivery.type === "response") head = delivery;
    // Copied, since the stream that carries them to the program takes over their memory.
    if (delivery.type === "data" && context) chunks.push(Buffer.from(delivery.bytes));
    if (delivery.type !== "end") return;
    if (policy && step.origin === "served" && !step.wasStopped) reportServed(policy, step, delivery);

    const ok = (delivery.outcome === "ok" || delivery.outcome === "cancelled") && (head?.status ?? 0) < 400;
    const finished = context && summaryOf(step, { ok, elapsedMs: monotonicNow() - startedAt }, head, chunks);
    if (!finished) return;
    context.runInAsyncScope(() => {
      for (const watch of host.stepWatchers) callSafely("a step watcher failed", () => watch(finished, run));
    });
  };
}

/** Without this a budget would start afresh in each fork, and resuming a run would be a way around it. */
function reportServed(policy: readonly Hook[], { call, n }: Step, { outcome, value }: Ending): void {
  // A policy never saw the recorded call of an inferred step.
  if (call.kind !== "tool" || !("name" in call) || call.inferred) return;
  const served = { id: call.callId ?? `step-${n}`, name: call.name, args: call.args };
  const status = outcome === "error" ? "failed" : "completed";
  const output = status === "completed" ? value : undefined;
  for (const [index, hook] of policy.entries()) {
    callSafely(`served of "${hookName(hook, index)}" failed`, () =>
      hook.served?.({ call: served, output }, { status }),
    );
  }
}

/** `undefined` for a kind of step that watchers do not know. */
function summaryOf(
  { call, n, patched }: Step,
  result: Pick<FinishedStep, "ok" | "elapsedMs">,
  head: ResponseHead | undefined,
  chunks: Uint8Array[],
): FinishedStep | undefined {
  if ("name" in call) {
    const { kind, name, args } = call;
    return kind === "tool" || kind === "effect" ? { ...result, n, kind, name, args } : undefined;
  }
  const body = patched?.body ?? plainBody(call);
  return {
    ...result,
    n,
    kind: "http",
    method: call.method,
    url: patched?.url ?? call.url,
    requestBody: typeof body === "string" ? body : undefined,
    status: head?.status,
    headers: head?.headers,
    responseBody: () => Buffer.concat(chunks),
  };
}
