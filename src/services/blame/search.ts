import type { Probe } from "./types.ts";

/**
 * A binary search with one-sided errors. One pass proves that the run can still turn out well from a step, but a
 * failure may be bad luck. So the search leaves a step at its first pass, and provisionally marks it as too late
 * after a few failures. It then runs many more trials at the boundary. If the later step passes there, the search
 * continues above it.
 *
 * The list of trials is its only state, so it can be stopped and resumed at any point.
 */

export const DEFAULT_TIMES = 3;

/** Set high because the search stops as soon as it is reached, and a streak of luck can reach a lower value. */
const WANTED_CONFIDENCE = 0.998;
/** While the boundary is in doubt, the later step gets this many forks for each of the earlier one's. */
const BAD_PER_GOOD = 3;
const Z_95 = 1.96;

export interface Search {
  steps: number;
  /** How many failures make a step count as too late, until it turns out to be at the boundary. */
  times: number;
}

export type Evidence = readonly { step: number; passed: boolean }[];

export type Move =
  | { kind: "fork"; step: number }
  | { kind: "found" | "inconclusive"; step: number; confidence: number }
  | { kind: "never_good" };

export function nextMove(search: Search, evidence: Evidence): Move {
  const { atGood, atBad, fromStart, most } = trialLimits(search);
  const tried = (step: number) => evidence.filter((trial) => trial.step === step).length;
  const fork = (step: number): Move => ({ kind: "fork", step });

  // Step 1 is tried first. If no fork from there passes, no later one will.
  const { good, bad } = bracket(search, evidence);
  if (good === 0) return tried(1) < fromStart ? fork(1) : { kind: "never_good" };
  if (bad - good > 1) return fork(Math.ceil((good + bad) / 2));

  // The later step goes first, since a pass there makes more trials of the earlier one needless.
  if (bad <= search.steps && tried(bad) < atBad) return fork(bad);
  if (tried(good) < atGood) return fork(good);
  const confidence = confidenceIn(good, search, evidence);
  if (confidence >= WANTED_CONFIDENCE) return { kind: "found", step: good, confidence };
  if (tried(bad) >= most) return { kind: "inconclusive", step: good, confidence };
  return fork(tried(good) * BAD_PER_GOOD < tried(bad) ? good : bad);
}

/** The last step with a pass (0 if none), and the first after it that counts as too late (or one past the end). */
export function bracket({ steps, times }: Search, evidence: Evidence): { good: number; bad: number } {
  const probes = probesOf(evidence);
  const good = probes.findLast(({ passes }) => passes > 0)?.step ?? 0;
  const bad = probes.find(({ step, trials }) => step > good && trials >= times)?.step ?? steps + 1;
  return { good, bad };
}

/** About how many forks a search takes where a fork from a good step usually passes. */
export function expectedForks(search: Search): number {
  const { atGood, atBad } = trialLimits(search);
  const probes = Math.log2(search.steps) + 1;
  // Half the probes end at an early pass.
  return Math.ceil((probes * (search.times + 1.5)) / 2 + atGood + atBad);
}

export function probesOf(evidence: Evidence): Probe[] {
  const steps = [...new Set(evidence.map(({ step }) => step))].sort((a, b) => a - b);
  return steps.map((step) => {
    const here = evidence.filter((trial) => trial.step === step);
    const [trials, passes] = [here.length, here.filter(({ passed }) => passed).length];
    return { step, trials, passes, rate: passes / trials, interval: wilsonInterval(passes, trials) };
  });
}

/**
 * `atGood` and `atBad` are the minimum trials on each side of the boundary, and `most` is the maximum on the later
 * side. `fromStart` is how often step 1 may fail before the search gives up.
 */
function trialLimits({ times }: Search) {
  return {
    atGood: 2 * times,
    atBad: 3 * times,
    most: Math.max(16 * times, 48),
    fromStart: Math.max(4 * times, 6),
  };
}

/**
 * The posterior probability that `good` is the last step that can pass. Each later step is an alternative
 * hypothesis: that all steps up to it pass at one rate, and failed only by chance. The rate and the step have uniform
 * priors, so each such failure multiplies a hypothesis's weight by its probability under Laplace's rule.
 */
function confidenceIn(good: number, { steps }: Search, evidence: Evidence): number {
  const failuresAt = new Map(probesOf(evidence).map(({ step, trials }) => [step, trials]));
  const passes = evidence.filter(({ passed }) => passed).length;
  let trials = evidence.filter(({ step }) => step <= good).length;
  let weight = 1;
  let total = 1;
  for (let later = good + 1; later <= steps; later++) {
    for (let failures = failuresAt.get(later) ?? 0; failures > 0; failures--) {
      weight *= (trials - passes + 1) / (trials + 2);
      trials++;
    }
    total += weight;
  }
  return 1 / total;
}

function wilsonInterval(passes: number, trials: number): [number, number] {
  const zSquared = Z_95 ** 2;
  const centre = (passes + zSquared / 2) / (trials + zSquared);
  const halfWidth =
    (Z_95 * Math.sqrt((passes * (trials - passes)) / trials + zSquared / 4)) / (trials + zSquared);
  return [passes === 0 ? 0 : centre - halfWidth, passes === trials ? 1 : centre + halfWidth];
}
