import type { LoadedTape } from "../loaded-tape.ts";

/** A tape has a read at this site where every program of its command was given the Python client. */
export const SERVED_CLOCK_SITE = "clock is served";

/** Whether a supervised program had its clock and ids served, and started no process that had the real ones. */
export function hasServedClock(tape: LoadedTape): boolean {
  return (
    tape.eventsOfType("reads").some(({ site }) => site === SERVED_CLOCK_SITE) &&
    !tape.eventsOfType("uncaptured").some(({ what }) => what === "process")
  );
}
