import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { DEFAULT_TIMES, expectedForks, nextMove, probesOf } from "../../../src/services/blame/search.ts";

const roll = (key) => createHash("sha256").update(key).digest().readUInt32BE() / 2 ** 32;

/** Runs a search to its end. `passes(step, trialsSoFar)` stands for a fork and its check. */
function search(steps, passes, times = DEFAULT_TIMES) {
  const trials = [];
  for (;;) {
    const move = nextMove({ steps, times }, trials);
    if (move.kind !== "fork") return { ...move, trials };
    if (move.step < 1 || move.step > steps) throw new Error(`There is no step ${move.step}`);
    trials.push({ step: move.step, passed: passes(move.step, trials) });
  }
}

function plantedSearches({ runs, steps, chance }) {
  return Array.from({ length: runs }, (_, seed) => {
    const planted = 1 + Math.floor(roll(`step ${seed}`) * steps);
    const passes = (step, trials) => step <= planted && roll(`${seed} ${trials.length}`) < chance;
    return { planted, ...search(steps, passes) };
  });
}

test("a planted step that recovers 7 times in 10 is named, at about the estimated number of forks", () => {
  const results = plantedSearches({ runs: 500, steps: 30, chance: 0.7 });
  const named = results.filter(({ kind, step, planted }) => kind === "found" && step === planted);
  expect(named.length).toBeGreaterThanOrEqual(490);
  const meanForks = results.reduce((sum, { trials }) => sum + trials.length, 0) / results.length;
  expect(Math.abs(meanForks - expectedForks({ steps: 30, times: DEFAULT_TIMES }))).toBeLessThan(4);
});

test("where passes are rare, it names the right step or none", () => {
  const results = plantedSearches({ runs: 300, steps: 30, chance: 0.25 });
  const found = results.filter(({ kind }) => kind === "found");
  expect(found.length).toBeGreaterThan(150);
  expect(found.filter(({ step, planted }) => step !== planted).length).toBeLessThanOrEqual(2);
});

test.each([1, 2, 3, 8, 30])("each of %i steps can be named, whatever --times is", (steps) => {
  for (let planted = 1; planted <= steps; planted++) {
    for (const times of [1, 3, 10]) {
      expect(search(steps, (step) => step <= planted, times)).toMatchObject({ kind: "found", step: planted });
    }
  }
});

test("the number of steps probed grows with the logarithm of the run", () => {
  const { step, trials } = search(4096, (at) => at <= 1234);
  expect(step).toBe(1234);
  expect(probesOf(trials).length).toBeLessThanOrEqual(13);
});

test("the search continues above a good step that first failed by bad luck", () => {
  const isUnlucky = (step, trials) => step === 16 && trials.filter((trial) => trial.step === 16).length < 4;
  const result = search(30, (step, trials) => step <= 22 && !isUnlucky(step, trials));
  expect(result).toMatchObject({ kind: "found", step: 22 });
});

test("only step 1 is tried when nothing passes from there", () => {
  const hopeless = search(30, () => false);
  expect(hopeless.kind).toBe("never_good");
  expect(probesOf(hopeless.trials).map(({ step }) => step)).toEqual([1]);
});

test("no step is named when one pass never repeats", () => {
  expect(search(30, (_, trials) => trials.length === 0).kind).toBe("inconclusive");
});

test("intervals are Wilson's", () => {
  const trials = Array.from({ length: 10 }, (_, index) => [
    { step: 1, passed: index < 7 },
    { step: 2, passed: false },
  ]);
  expect(probesOf(trials.flat()).map(({ interval }) => interval)).toEqual([
    [expect.closeTo(0.3968, 3), expect.closeTo(0.8922, 3)],
    [0, expect.closeTo(0.2775, 3)],
  ]);
});
