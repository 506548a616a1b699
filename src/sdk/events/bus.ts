import { messageOf, RetakeError } from "../../base/errors.ts";
import { shared } from "../../base/shared.ts";
import { isThenable, warnOnce } from "../../base/warn.ts";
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

/** How far subscribers may answer one another's events with more events. */
const MAX_ECHOES = 8;

const bus = shared("bus", () => ({
  inboxes: new Set<(envelope: Envelope) => void>(),
  /** Set during delivery. What subscribers emit waits here, so that all of them see one order. */
  echoes: undefined as Envelope[] | undefined,
}));

/** Puts an event on the tape, if there is one, and hands it to the subscribers. */
export function emit(event: EventInput, options: EmitOptions = {}): Envelope {
  const envelope = seal(checked(event, options), options);
  activeRun()?.annotate({ type: "envelope", envelope });
  deliver(envelope);
  return envelope;
}

/** For subscribers only: an event that can be derived from the tape's steps need not be on it. */
export function publish(event: TypedEvent, options: EmitOptions = {}): void {
  deliver(seal(event, options));
}

export function hasSubscribers(): boolean {
  return bus.inboxes.size > 0;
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
  /** The report of its own losses always finds room in the queue. */
  let reporting = false;
  let reported = 0;
  let unreported = 0;

  function receive(envelope: Envelope): void {
    if (!busy) handle(envelope);
    else if (queue.length < capacity || reporting) queue.push(envelope);
    // Reports come after a burst, and ever more rarely, so that they do not add to the flood.
    else if (++unreported === Math.max(reported, 1)) queueMicrotask(reportDrops);
  }

  function handle(envelope: Envelope): void {
    const logFailure = (error: unknown) => warnOnce(`the subscriber "${name}" failed`, error);
    try {
      const result = subscriber(envelope);
      if (!isThenable(result)) return;
      busy = true;
      Promise.resolve(result).catch(logFailure).then(catchUp);
    } catch (error) {
      logFailure(error);
    }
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

  bus.inboxes.add(receive);
  return () => {
    bus.inboxes.delete(receive);
    queue.length = 0;
  };
}

function deliver(envelope: Envelope): void {
  if (bus.echoes) {
    bus.echoes.push(envelope);
    return;
  }
  let wave = [envelope];
  for (let depth = 0; depth <= MAX_ECHOES && wave.length > 0; depth++) {
    bus.echoes = [];
    for (const next of wave) {
      for (const receive of [...bus.inboxes]) if (bus.inboxes.has(receive)) receive(next);
    }
    wave = bus.echoes;
  }
  bus.echoes = undefined;
  if (wave.length > 0) warnOnce("subscribers keep emitting in answer to their own events; delivery was cut");
}

/** Frozen, since every subscriber gets the same object. */
function seal(event: TypedEvent, { tags = [], correlationId, runId, parentRunId }: EmitOptions): Envelope {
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
