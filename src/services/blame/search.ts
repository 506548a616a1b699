import type { Probe } from "./types.ts";

/**
 * A binary search over evidence that is lopsided. One pass proves that the run can still turn out well from a
 * step. A failure proves nothing, since a fork may just be unlucky. So the search leaves a step at its first
 * pass, treats a few failures as a working guess, and then tests that guess hard at the one place where it
 * matters: the boundary. A pass there overturns the guess, and the search goes on above it.
 *
 * It keeps no state but the trials, so it can be stopped and taken up again at any point.
 */

export const DEFAULT_TIMES = 3;

/** High, since the search stops at the first moment that it is reached, which a lucky streak can bring about. */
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

  // Step 1 comes first: where nothing passes from there, every other fork would be money wasted.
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

/** Trials for the two steps of the boundary, the most for the later one, and those for step 1 before the search is given up. */
function trialLimits({ times }: Search) {
  return {
    atGood: 2 * times,
    atBad: 3 * times,
    most: Math.max(16 * times, 48),
    fromStart: Math.max(4 * times, 6),
  };
}

/**
 * The posterior probability that `good` is the last step that can pass. Its rivals are the later steps: each
 * claims that all steps up to it pass at one rate, and that their failures were bad luck. The rate and the step
 * have uniform priors, so each such failure scales a rival by the chance that Laplace's rule gives it.
 */
function confidenceIn(good: number, { steps }: Search, evidence: Evidence): number {
  const failuresAt = new Map(probesOf(evidence).map(({ step, trials }) => [step, trials]));
  const passes = evidence.filter(({ passed }) => passed).length;
  let trials = evidence.filter(({ step }) => step <= good).length;
  let weight = 1;
  let total = 1;
  for (let rival = good + 1; rival <= steps; rival++) {
    for (let failures = failuresAt.get(rival) ?? 0; failures > 0; failures--) {
      weight *= (trials - passes + 1) / (trials + 2);
      trials++;
    }
    total += weight;
  }
  return 1 / total;
}

function wilsonInterval(passes: number, trials: number): [number, number] {
  const pull = Z_95 ** 2;
  const centre = (passes + pull / 2) / (trials + pull);
  const reach = (Z_95 * Math.sqrt((passes * (trials - passes)) / trials + pull / 4)) / (trials + pull);
  return [passes === 0 ? 0 : centre - reach, passes === trials ? 1 : centre + reach];
}
