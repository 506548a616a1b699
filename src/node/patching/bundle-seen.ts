import { shared } from "../../base/shared.ts";

/** Whether this thread runs a bundle, which may be why a tool or a driver was not captured. */
const state = shared("bundle-seen", () => ({ hasSeen: false }));

export function noteBundle(): void {
  state.hasSeen = true;
}

export function hasSeenBundle(): boolean {
  return state.hasSeen;
}
