import { RetakeError } from "../base/errors.ts";
import { polledReplyId } from "../providers/index.ts";
import type { HttpStart } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";

/** Finds the requests that fetch a background reply, which the provider finishes after it has answered the call. */

const pollsByTape = new WeakMap<Tape, Map<string, HttpStart[]>>();

/** The requests for the reply with this id, in order. The first call reads the start of every step. */
export function pollsOf(tape: Tape, replyId: string): HttpStart[] {
  const polls = pollsByTape.get(tape) ?? findPolls(tape);
  pollsByTape.set(tape, polls);
  return polls.get(replyId) ?? [];
}

function findPolls(tape: Tape): Map<string, HttpStart[]> {
  const polls = new Map<string, HttpStart[]>();
  try {
    for (const event of tape.events()) {
      if (event.type !== "step.start" || event.kind !== "http") continue;
      const id = polledReplyId(event.method, event.url);
      if (id !== undefined && !polls.get(id)?.push(event)) polls.set(id, [event]);
    }
  } catch (error) {
    // The reader that asked reports the damage when it reaches that line.
    if (!(error instanceof RetakeError && error.code === "damaged_tape")) throw error;
  }
  return polls;
}
