import { messageOf, RetakeError } from "../../base/errors.ts";
import { shared } from "../../base/shared.ts";
import { callSafely, warnOnce } from "../../base/warn.ts";
import type { Envelope, TypedEvent } from "../../tape/envelope.ts";
import { activeRun } from "../host.ts";
import { repeatable } from "../repeatable.ts";
import { type FieldType, isInteger, readEvent } from "./envelope-fields.ts";

export interface EmitOptions {
  tags?: readonly string[];
  correlationId?: string;
  /** Names a run of your own, such as a sub-task. Its parent is then the recorded run, unless given. */
  runId?: string;
  parentRunId?: string;
}

export interface SubscribeOptions {
  /** The `actor_path` of its backpressure events. */
  name?: string;
  /** How many envelopes may wait while an async subscriber is busy. */
  capacity?: number;
}

export type Subscriber = (envelope: Envelope) => unknown;

type Loosened<Name, Value> = Name extends `${string}_hash` | "elapsed_ms" | "iteration"
  ? Value | number | bigint
  : Value;
type Defaulted = "reasoning_tokens" | "cached_tokens" | "finish_reason";
type Loose<Event> = Event extends unknown
  ? { [Name in keyof Event as Exclude<Name, Defaulted>]: Loosened<Name, Event[Name]> } & Partial<
      Pick<Event, Defaulted & keyof Event>
    >
  : never;

/** An event as `emit` takes it: 64-bit fields may be numbers or bigints, and durations fractions. */
export type EventInput = Loose<TypedEvent>;

const DEFAULT_CAPACITY = 1024;

/** How many rounds of events that subscribers emit in response to events are delivered. */
const MAX_ROUNDS = 8;

const bus = shared("bus", () => ({
  receivers: new Set<(envelope: Envelope) => void>(),
  /** Set during delivery. What subscribers emit waits here, so that all of them see one order. */
  deferred: undefined as Envelope[] | undefined,
}));

/**
 * Writes an event to the tape, if there is one, and passes it to the subscribers.
 *
 * @throws {RetakeError} `bad_usage` if the kind is unknown, or a field is missing or has the wrong type.
 * @example
 * import { emit } from "retake";
 *
 * emit({ kind: "strategy_resolved", strategy: "cheapest", agent_id: "router", elapsed_ms: 3, tokens_used: 0 });
 */
export function emit(event: EventInput, options: EmitOptions = {}): Envelope {
  const envelope = toEnvelope(checked(event, options), options);
  activeRun()?.annotate({ type: "envelope", envelope });
  deliver(envelope);
  return envelope;
}

/** Like `emit`, but keeps the event off the tape. For events that can be derived from the tape's steps. */
export function publish(event: TypedEvent, options: EmitOptions = {}): void {
  deliver(toEnvelope(event, options));
}

export function hasSubscribers(): boolean {
  return bus.receivers.size > 0;
}

/** Returns the function that ends the subscription. */
export function addSubscriber(subscriber: Subscriber, options: SubscribeOptions = {}): () => void {
  const { capacity = DEFAULT_CAPACITY } = options;
  if (typeof subscriber !== "function" || !(capacity >= 0)) {
    throw new RetakeError("bad_usage", "subscribe needs a function, and a capacity of 0 or more");
  }
  const name = options.name ?? (subscriber.name || "subscriber");
  const queue: Envelope[] = [];
  let busy = false;
  /** Set while this subscriber's backpressure event is sent, which is queued even if the queue is full. */
  let reporting = false;
  let reported = 0;
  let unreported = 0;

  function receive(envelope: Envelope): void {
    if (!busy) handle(envelope);
    else if (queue.length < capacity || reporting) queue.push(envelope);
    // A report waits for the end of the burst, and for the number of drops to double, so reports stay few.
    else if (++unreported === Math.max(reported, 1)) queueMicrotask(reportDrops);
  }

  function handle(envelope: Envelope): void {
    const pending = callSafely(`the subscriber "${name}" failed`, () => subscriber(envelope));
    if (!pending) return;
    busy = true;
    void pending.then(catchUp);
  }

  function catchUp(): void {
    busy = false;
    while (!busy && queue.length > 0) handle(queue.shift() as Envelope);
    if (busy) return;
    reportDrops();
    reported = 0;
  }

  function reportDrops(): void {
    if (unreported === 0) return;
    const dropped = unreported;
    reported += dropped;
    unreported = 0;
    reporting = true;
    emit({ kind: "backpressure", actor_path: name, queued: Math.min(queue.length, capacity), dropped });
    reporting = false;
  }

  bus.receivers.add(receive);
  return () => {
    bus.receivers.delete(receive);
    queue.length = 0;
  };
}

function deliver(envelope: Envelope): void {
  if (bus.deferred) {
    bus.deferred.push(envelope);
    return;
  }
  let round = [envelope];
  for (let depth = 0; depth <= MAX_ROUNDS && round.length > 0; depth++) {
    bus.deferred = [];
    for (const next of round) {
      for (const receive of [...bus.receivers]) if (bus.receivers.has(receive)) receive(next);
    }
    round = bus.deferred;
  }
  bus.deferred = undefined;
  if (round.length > 0)
    warnOnce("subscribers keep emitting events in response to their own events, so delivery was stopped");
}

/** The envelope is frozen, since every subscriber gets the same object. */
function toEnvelope(
  event: TypedEvent,
  { tags = [], correlationId, runId, parentRunId }: EmitOptions,
): Envelope {
  const run = activeRun();
  const id = runId ?? run?.runId;
  const parent = parentRunId ?? (id === run?.runId ? run?.parentRunId : run?.runId);
  return Object.freeze({
    timestamp_ms: repeatable("envelope-time", () => Date.now()),
    correlation_id: correlationId ?? null,
    ...(id !== undefined && { run_id: id }),
    ...(parent !== undefined && { parent_run_id: parent }),
    ...(tags.length > 0 && { tags: Object.freeze([...tags]) as string[] }),
    event: Object.freeze(event),
  });
}

function checked(
  event: EventInput,
  { tags = [], correlationId, runId, parentRunId }: EmitOptions,
): TypedEvent {
  try {
    if (!Array.isArray(tags)) throw new TypeError("`tags` must be an array");
    const texts = [...tags, correlationId ?? "", runId ?? "", parentRunId ?? ""];
    if (texts.some((text) => typeof text !== "string")) throw new TypeError("tags and ids must be strings");
    const fields: Record<string, unknown> = { ...event };
    return readEvent(fields.kind, (name, type) => asInteger(fields[name], type));
  } catch (error) {
    throw new RetakeError("bad_usage", `cannot emit this event: ${messageOf(error)}`, {
      hint: "docs/events.md lists the fields of each kind.",
    });
  }
}

function asInteger(value: unknown, type: FieldType): unknown {
  if (!isInteger(type)) return value;
  if (typeof value === "string" && /^\d+$/.test(value)) return BigInt(value);
  return typeof value === "number" && Number.isFinite(value) ? BigInt(Math.round(value)) : value;
}
