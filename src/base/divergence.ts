import { type Allowance, type Divergence, EXIT, RetakeError } from "./errors.ts";

export type { Allowance, Divergence };

export function outcomeOf({ reason }: Pick<Divergence, "reason">): "diverged" | "refused" {
  return reason === "uncaptured" || reason === "placeholder" ? "refused" : "diverged";
}

export function exitCodeOf(divergence: Pick<Divergence, "reason">): number {
  return outcomeOf(divergence) === "refused" ? EXIT.refused : EXIT.different;
}

/** What the library throws. */
export function divergenceError(divergence: Divergence): RetakeError & { divergence: Divergence } {
  const message = [divergence.message, divergence.diff, divergence.hint].filter(Boolean).join("\n");
  return Object.assign(new RetakeError(outcomeOf(divergence), message), { divergence });
}
