// Measures Retake beside its peers, and prints the figures as Markdown. docs/benchmarks.md has the method.
import { execFileSync, execSync } from "node:child_process";
import { existsSync } from "node:fs";
import { cpus, loadavg, totalmem } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { fromRoot } from "./lib/processes.js";
import { figure, printTable } from "./lib/report.js";

/** The files of parts/, which run by default. */
const PARTS = ["recording", "context", "replay", "startup", "scale", "requests"];
const NEED_PEERS = ["recording", "context"];
/** Scripts beside this one. They take long, or need PostgreSQL or Chromium, so they run only when named. */
const SCRIPTS = ["blame", "catalog", "intake", "ui"];

const USAGE = `Usage: npm run bench -- [PART…] [options]

Parts run by default: ${PARTS.join(", ")}
Parts run when named: ${SCRIPTS.join(", ")}

  --against DIR        also record with the built checkout in DIR, side by side
  --calls N            only the history of 20, 200 or 1000 calls
  --rounds N           repeat each measure N times
  --node PATH          also measure start-up with this Node (repeatable)
  --trajectories DIR   also record the longest mini-SWE-agent runs in this folder`;

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      against: { type: "string" },
      calls: { type: "string" },
      rounds: { type: "string" },
      node: { type: "string", multiple: true, default: [] },
      trajectories: { type: "string", default: fromRoot("../shared/corpus/trajectories/mini-swe-agent") },
    },
  });
  const unknown = positionals.find((name) => ![...PARTS, ...SCRIPTS].includes(name));
  if (unknown) throw new Error(`There is no part "${unknown}"`);
  if (!/^(20|200|1000)$/.test(values.calls ?? "20")) throw new Error("--calls takes 20, 200 or 1000");
  if (!/^[1-9]\d*$/.test(values.rounds ?? "1")) throw new Error("--rounds takes a whole number from 1");
  return {
    parts: positionals.length > 0 ? positionals : PARTS,
    against: values.against && resolve(values.against),
    calls: values.calls && Number(values.calls),
    rounds: values.rounds && Number(values.rounds),
    nodes: [process.execPath, ...values.node],
    trajectories: values.trajectories,
  };
}

function installPeers() {
  // npm writes this file last, so an install that was cut short is done again.
  if (existsSync(fromRoot("bench/node_modules/.package-lock.json"))) return;
  console.error(
    "Installing the peers into bench/node_modules. SQLite may need compiling, which takes minutes.",
  );
  execSync("npm ci", { cwd: fromRoot("bench"), stdio: ["ignore", 2, 2] });
}

function runScript(path, ...args) {
  execFileSync(process.execPath, [fromRoot(path), ...args], { cwd: fromRoot(""), stdio: "inherit" });
}

let options;
try {
  options = readArguments();
} catch (error) {
  console.error(`${error.message}\n\n${USAGE}`);
  process.exit(2);
}

if (options.parts.some((name) => NEED_PEERS.includes(name))) installPeers();
runScript("scripts/build.js", ...(options.parts.includes("ui") ? [] : ["--quick"]));
const memory = `${figure(totalmem() / 2 ** 30)} GiB`;
console.log(
  `Node ${process.versions.node}, ${process.platform}, ${cpus().length} × ${cpus()[0].model}, ${memory}`,
);

const targets = [];
for (const name of options.parts) {
  const startedAt = performance.now();
  if (SCRIPTS.includes(name)) runScript(`bench/${name}.js`);
  else targets.push(...(await (await import(`./parts/${name}.js`)).run(options)));
  const seconds = figure((performance.now() - startedAt) / 1000);
  console.log(`\n(${name} took ${seconds} s, and ended at a load average of ${figure(loadavg()[0])})`);
}
if (targets.length > 0) printTable("Targets", targets);
