import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { serveModel } from "../lib/model.js";
import { agentEnv, bytesIn, CLI, inFolder, program, runNode } from "../lib/processes.js";
import { figure, interleaved, median, printTable, target } from "../lib/report.js";
import { madeUpWorkload } from "../lib/workload.js";

/** The first size gives each command's fixed cost, which is taken off the other two. */
const CALLS = [1, 200, 2000];
const RUNS = [100, 1000];

/** How the commands grow with ten times the steps in a run, and ten times the runs in a store. */
export async function run({ rounds = 3 }) {
  const [fixed, ...bySteps] = await atEach(CALLS, (dir, calls) => withSteps(dir, calls, rounds));
  const steps = compare(...bySteps.map((commands) => lessFixedCost(commands, fixed)));
  const runs = compare(...(await atEach(RUNS, (dir, count) => withRuns(dir, count, rounds))));
  print(`From ${2 * CALLS[1]} to ${2 * CALLS[2]} recorded steps, less the cost of a run of 2`, steps);
  print(`From ${RUNS[0]} to ${RUNS[1]} runs in the store`, runs);

  const growth = ({ small, large }, field) => large[field] / small[field];
  const worst = (field) =>
    Math.max(...[...steps, ...runs].map((row) => growth(row, field) / growth(row, "dataMb")));
  return [
    target("Growth of CPU time over that of input and output, at the worst command", worst("cpuMs"), 1),
    target("Growth of memory over that of input and output, at the worst command", worst("peakMb"), 1),
  ];
}

async function atEach(sizes, measure) {
  const results = [];
  for (const size of sizes) results.push(await inFolder((dir) => measure(dir, size)));
  return results;
}

function lessFixedCost(commands, fixed) {
  return Object.fromEntries(
    Object.entries(commands).map(([name, { cpuMs, peakMb, dataMb }]) => [
      name,
      { cpuMs: cpuMs - fixed[name].cpuMs, peakMb: peakMb - fixed[name].peakMb, dataMb },
    ]),
  );
}

function compare(small, large) {
  return Object.keys(small).map((name) => ({ name, small: small[name], large: large[name] }));
}

function print(title, rows) {
  const change = ({ small, large }, field) => `${figure(small[field])} → ${figure(large[field])}`;
  printTable(
    title,
    rows.map((row) => ({
      Command: `\`${row.name}\``,
      "CPU, ms": change(row, "cpuMs"),
      "Peak memory, MB": change(row, "peakMb"),
      "Input and output, MB": change(row, "dataMb"),
    })),
  );
}

/** Two recordings that differ in their last tool result. */
async function withSteps(dir, calls, rounds) {
  const workload = madeUpWorkload(calls, { resultLength: 100 });
  const model = await serveModel(workload);
  try {
    const env = { ...agentEnv(dir, workload, model), AGENT: "retake" };
    await runNode([CLI, "record", "--name", "a", "--", process.execPath, program("agent.js")], { dir, env });
    await runNode([CLI, "fork", "a", "--name", "b", "--at", 2 * calls, "--result", '"other"'], { dir, env });
  } finally {
    model.close();
  }
  await runNode([CLI, "export", "a", "-o", "a.retake"], { dir });
  await runNode([CLI, "export", "a", "--format", "atif", "-o", "a.json"], { dir });
  const sizeOf = (name) => statSync(join(dir, name)).size;
  const tapeBytes = sizeOf("a.retake");
  return measureCommands(dir, rounds, {
    show: { args: ["show", "a"], inputBytes: tapeBytes },
    diff: { args: ["diff", "a", "b"], inputBytes: 2 * tapeBytes, exitCode: 3 },
    "export --format atif": { args: ["export", "a", "--format", "atif"], inputBytes: tapeBytes },
    import: { args: ["import", "a.json"], inputBytes: sizeOf("a.json"), isInNewStore: true },
  });
}

async function withRuns(dir, count, rounds) {
  const folder = join(dir, "chats");
  mkdirSync(folder);
  for (const [index, { args, result }] of madeUpWorkload(count).turns.entries()) {
    const messages = [
      { role: "user", content: result },
      { role: "assistant", content: args.command },
    ];
    writeFileSync(join(folder, `${index}.json`), JSON.stringify(messages));
  }
  const files = readdirSync(folder).map((name) => join("chats", name));
  const [a, b] = JSON.parse((await runNode([CLI, "import", "--json", ...files], { dir })).stdout);
  const inputBytes = bytesIn(join(dir, "store", "runs"));
  return measureCommands(dir, rounds, {
    show: { args: ["show", a.id], inputBytes },
    diff: { args: ["diff", a.id, b.id], inputBytes, exitCode: 3 },
    "export --format atif": { args: ["export", a.id, "--format", "atif"], inputBytes },
    "import (of them all)": { args: ["import", ...files], inputBytes: bytesIn(folder), isInNewStore: true },
  });
}

async function measureCommands(dir, rounds, commands) {
  async function measure({ args, inputBytes, exitCode, isInNewStore }) {
    const scratch = join(dir, "new-store");
    rmSync(scratch, { recursive: true, force: true });
    const env = isInNewStore ? { RETAKE_DIR: scratch } : {};
    const probed = ["--require", program("report-usage.cjs"), CLI, ...args];
    const { cpuMs, peakMb, stdout } = await runNode(probed, { dir, env, exitCode });
    return { cpuMs, peakMb, dataMb: (inputBytes + Buffer.byteLength(stdout)) / 1e6 };
  }

  const measures = Object.entries(commands).map(([name, command]) => [name, () => measure(command)]);
  const results = Object.entries(await interleaved(rounds, Object.fromEntries(measures)));
  const medians = (all) =>
    Object.fromEntries(Object.keys(all[0]).map((field) => [field, median(all.map((one) => one[field]))]));
  return Object.fromEntries(results.map(([name, all]) => [name, medians(all)]));
}
