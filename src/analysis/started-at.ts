import type { RunSummary } from "./types.ts";

/** In the `lacks` of a run whose `createdAt` is only the time of its import. */
export const LACKS_TIMES = "times";

/** `null` for an import whose source has no times. */
export function startedAt({ createdAt, origin }: Pick<RunSummary, "createdAt" | "origin">): string | null {
  return origin?.lacks.includes(LACKS_TIMES) ? null : createdAt;
}
