// How often `retake blame`, at its defaults, names a step that was planted in a run of 30.
// Usage: node bench/blame.js [RUNS] [FIRST_SEED]
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CLI = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const PROGRAM = fileURLToPath(new URL("../test/programs/experiments/planted.js", import.meta.url));
const STEPS = 30;
const RUNS = Number(process.argv[2] ?? 50);
const FIRST_SEED = Number(process.argv[3] ?? 0);

function blamePlanted(seed, chance) {
  const planted = (createHash("sha256").update(`step:${seed}`).digest().readUInt32BE() % STEPS) + 1;
  const cwd = mkdtempSync(join(tmpdir(), "retake-bench-"));
  const env = {
    ...process.env,
    RETAKE_DIR: join(cwd, "store"),
    STEPS,
    BAD: planted,
    CHANCE: chance,
    SEED: seed,
  };
  const retake = (...args) => execFileSync(process.execPath, [CLI, ...args], { cwd, env, stdio: "pipe" });
  try {
    retake("record", "--", process.execPath, PROGRAM);
    const { step, trials } = JSON.parse(
      retake("blame", "last", "--check", "grep -q GOOD", "--yes", "--json"),
    );
    console.error(`seed ${seed}: planted ${planted}, named ${step}, in ${trials.length} forks`);
    return { planted, step, forks: trials.length };
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

const results = Array.from({ length: RUNS }, (_, index) => blamePlanted(FIRST_SEED + index, 0.7));
const named = results.filter(({ planted, step }) => step === planted).length;
const forks = results.reduce((sum, result) => sum + result.forks, 0) / RUNS;
console.log(`Named the planted step in ${named} of ${RUNS} runs, with ${forks.toFixed(1)} forks on average`);
console.log(`Where no fork can pass, named: ${blamePlanted(FIRST_SEED, 0).step ?? "none"}`);
