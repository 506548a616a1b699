import { shared } from "../../base/shared.ts";
import { toolCallsOf } from "../../tape/messages.ts";
import { asModelStep } from "../hooks/model-step.ts";
import { type ActiveRun, type FinishedStep, host, type StepWatcher } from "../host.ts";
import { repeatable } from "../repeatable.ts";
import { addSubscriber, hasSubscribers, publish, type SubscribeOptions, type Subscriber } from "./bus.ts";
import { eventsOfStep, isOwnedByLoop, type StepFacts } from "./step-events.ts";

/**
 * Passes every envelope to `subscriber`, until the returned function is called.
 *
 * @throws {RetakeError} `bad_usage` if `subscriber` is not a function, or `capacity` is negative.
 * @example
 * import { subscribe } from "retake";
 *
 * const unsubscribe = subscribe(({ event }) => {
 *   if (event.kind === "tool_invoked" && !event.ok) console.error(`${event.tool_id} failed`);
 * });
 * unsubscribe();
 */
export function subscribe(subscriber: Subscriber, options?: SubscribeOptions): () => void {
  // All copies of Retake share one watcher. It decodes every model call, so it is removed with the last subscriber.
  const watcher = shared<StepWatcher>("step-publisher", () => publishStep);
  const stop = addSubscriber(subscriber, options);
  host.stepWatchers.add(watcher);
  return () => {
    stop();
    if (!hasSubscribers()) host.stepWatchers.delete(watcher);
  };
}

const turnsByRun = new WeakMap<ActiveRun, number>();

function publishStep(step: FinishedStep, run: ActiveRun): void {
  const facts = isOwnedByLoop(step) ? undefined : factsOf(step, run);
  if (!facts) return;
  const elapsedMs = repeatable("step-duration", () => Math.round(step.elapsedMs));
  for (const event of eventsOfStep({ ...facts, elapsedMs }, run.runId)) publish(event);
}

function factsOf(step: FinishedStep, run: ActiveRun): StepFacts | undefined {
  if (step.kind !== "http") return step;
  const { protocol, reply } = asModelStep(step) ?? {};
  if (!reply || protocol === "openai-embeddings") return undefined;
  const { usage, finishReason, parts } = reply;
  const ok = step.ok && !reply.error;
  const iteration = turnsByRun.get(run) ?? 0;
  if (ok) turnsByRun.set(run, iteration + 1);
  return {
    kind: "model",
    elapsedMs: step.elapsedMs,
    ok,
    iteration,
    calls: toolCallsOf(parts),
    usage,
    finishReason,
  };
}
