import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readRaw, readStep } from "../../src/analysis/step-detail.ts";
import { listRuns } from "../../src/services/inspect.ts";
import { Store } from "../../src/storage/store.ts";
import { createProject } from "../support/project.js";
import { serve } from "../support/server.js";

const AT_ONCE = 3;

/**
 * A program that kills itself dies with a result just in hand. One that its parent kills has run on meanwhile,
 * and dies at any instruction, in the middle of a write too.
 */
const moments = fc.record({
  step: fc.integer({ min: 1, max: 12 }),
  killer: fc.constantFrom("self", "parent"),
});

async function recordUntilKilled(project, name, { step, killer }, env) {
  const seenPath = project.path(`${name}.seen`);
  const { child, done } = project.start(process.execPath, ["--require", "retake/register", "doomed.cjs"], {
    env: { ...env, RETAKE_NAME: name, SEEN: seenPath, MOMENT: step, KILLER: killer },
  });
  child.stdout.once("data", () => child.kill("SIGKILL"));
  const { signal, stderr } = await done;
  expect(signal, stderr).toBe("SIGKILL");
  const seen = readFileSync(seenPath, "utf8").split("\n").slice(0, -1);
  expect(seen.length).toBeGreaterThanOrEqual(step);
  return seen;
}

function resultsOnTape(store, id, count) {
  const tape = store.open(id);
  try {
    return Array.from({ length: count }, (_, index) => {
      const { status, kind, result } = readStep(tape, index + 1);
      return { status, result: kind === "tool" ? result : readRaw(tape, index + 1).response.body.text };
    });
  } finally {
    tape.close();
  }
}

// 200 in all at full length, and else a fifth of that. `fetch` gets the fewest, since loading it costs a process more than all the rest.
test.for([
  { kind: "sync", seed: 1, kills: 75 },
  { kind: "async", seed: 2, kills: 75 },
  { kind: "fetch", seed: 3, kills: 15 },
  { kind: "http", seed: 4, kills: 35 },
])(
  "a kill loses no $kind step whose result was seen",
  { timeout: 300_000 },
  async ({ kind, seed, kills: atFullLength }) => {
    const kills = Number(process.env.RETAKE_TEST_REPEATS) > 1 ? atFullLength : atFullLength / 5;
    const project = createProject();
    project.copyProgram("faults/doomed.cjs", "doomed.cjs");
    const server = await serve(({ url }, response) => {
      response.write(`answer to ${url}, `);
      setImmediate(() => response.end("in two pieces"));
    });

    const waiting = [...fc.sample(moments, { seed, numRuns: kills }).entries()];
    const seenBy = new Map();
    async function work() {
      for (let next = waiting.pop(); next; next = waiting.pop()) {
        const name = `kill-${next[0]}`;
        seenBy.set(name, await recordUntilKilled(project, name, next[1], { KIND: kind, SERVER: server.url }));
      }
    }
    await Promise.all(Array.from({ length: AT_ONCE }, work));

    const runs = await listRuns({ dir: project.store });
    expect(runs).toHaveLength(kills);
    const store = new Store({ dir: project.store });
    for (const { id, name, status } of runs) {
      const seen = seenBy.get(name);
      expect(status, name).toBe("interrupted");
      expect(resultsOnTape(store, id, seen.length), name).toEqual(
        seen.map((result) => ({ status: "ok", result })),
      );
    }
  },
);
