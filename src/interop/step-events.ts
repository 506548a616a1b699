import type { StepView } from "../analysis/types.ts";
import { mapStrings } from "../analysis/values.ts";
import type { Json } from "../base/json.ts";
import { recordsOf } from "../providers/fields.ts";
import type { StepReceive, StepResponse, StepSend } from "../tape/events.ts";
import type { FilesEvent } from "../tape/file-events.ts";
import { listedChanges } from "../tape/files.ts";
import type { Tape } from "../tape/tape.ts";
import { badEventField } from "../tape/validate.ts";

/**
 * Carries what happened between the start and the end of a call through formats that have no field for it: the
 * status of a handshake, messages in both directions, and the paths of changed files. It works for any kind of step.
 */

const TYPES = ["step.response", "step.send", "step.receive", "files"] as const;

type Unplaced<Event> = Event extends unknown ? Omit<Event, "t" | "n" | "step"> : never;

/** A tape event without its step number. `at` is in epoch milliseconds. */
export type CarriedEvent = Unplaced<StepResponse | StepSend | StepReceive | FilesEvent> & { at?: number };

/** `undefined` if the step has none. They are read from the tape, because a view shortens long lists of messages. */
export function carriedEventsOf(tape: Tape, view: StepView): CarriedEvent[] | undefined {
  if (!("args" in view) || !(view.httpStatus || view.traffic || view.files)) return undefined;
  const startedAt = Date.parse(tape.header.createdAt);
  const events: CarriedEvent[] = [];
  let isIterator = false;
  for (const event of tape.eventsOfStep(view.n)) {
    const at = startedAt + event.t;
    isIterator ||= event.type === "step.iterator";
    if (event.type === "step.response") {
      events.push({ type: event.type, at, status: event.status, headers: [] });
    } else if (event.type === "files") {
      events.push({ ...withoutContents(event), at });
    } else if (event.type === "step.send" || event.type === "step.receive") {
      const { t, n, held, ...message } = event;
      const isYielded = isIterator && event.type === "step.receive" && event.value !== undefined;
      if (!isYielded) events.push({ ...message, at });
    }
  }
  return mapStrings(events, tape.expand);
}

/** Only a tape holds the contents of files. */
export function withoutContents({ type, changes }: Omit<FilesEvent, "t">): Unplaced<FilesEvent> {
  return { type, changes: listedChanges(changes) };
}

/** The events of an exported list that are valid on a tape. */
export function readCarriedEvents(list: Json | undefined): CarriedEvent[] {
  const valid = recordsOf(list).filter((event) => {
    const type = TYPES.find((each) => each === event.type);
    const hasTime = event.at === undefined || typeof event.at === "number";
    return type && hasTime && badEventField(type, { ...event, t: 0, n: 0 }) === undefined;
  });
  return valid as CarriedEvent[];
}
