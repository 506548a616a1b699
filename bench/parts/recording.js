import { runAgents } from "../lib/agents.js";
import { inFolder } from "../lib/processes.js";
import { figure, median, printTable, spread, target } from "../lib/report.js";
import { madeUpWorkload, realWorkloads } from "../lib/workload.js";

/** A round of 1,000 calls sends 1.3 GB for each agent, so the long cases get few. */
const MADE_UP = [
  { calls: 20, streamed: false, rounds: 9 },
  { calls: 20, streamed: true, rounds: 9 },
  { calls: 200, streamed: false, rounds: 9 },
  { calls: 200, streamed: true, rounds: 5 },
  { calls: 1000, streamed: false, rounds: 3 },
  { calls: 1000, streamed: true, rounds: 2 },
];

/** The CPU that each recorder adds to a call, and the bytes that it leaves or sends. */
export async function run({ calls: only, rounds, trajectories, against }) {
  const madeUp = MADE_UP.filter(({ calls }) => !only || calls === only);
  const real = only ? [] : realWorkloads(trajectories, 2);
  const cases = [
    ...madeUp.map((one) => ({ ...one, workload: madeUpWorkload(one.calls) })),
    ...real.flatMap((workload) => [false, true].map((streamed) => ({ workload, streamed, rounds: 3 }))),
  ];
  const results = [];
  for (const one of cases)
    results.push({ ...one, ...(await measure({ ...one, against, rounds: rounds ?? one.rounds })) });

  const label = ({ workload, streamed }) => workload.name + (streamed ? ", streamed" : "");
  printTable(
    "CPU added to each call, in ms",
    results.map(({ cpu, ...one }) => ({
      History: label(one),
      Rounds: cpu.retake.length,
      "The agent itself": figure(median(cpu.none)),
      Retake: spread(cpu.retake),
      ...(against && { "The other build": spread(cpu.baseline), "Retake over it": spread(cpu.ratio) }),
      "A bare wrapper": spread(cpu.floor),
      OpenTelemetry: spread(cpu.otel),
      LangGraph: spread(cpu.checkpoints),
    })),
  );
  printTable(
    "Size of a finished run, in MB",
    results.map(({ bytes, ...one }) => ({
      History: label(one),
      Retake: figure(bytes.retake / 1e6),
      OpenTelemetry: figure(bytes.otel / 1e6),
      LangGraph: figure(bytes.checkpoints / 1e6),
    })),
  );
  return results.filter(({ streamed }) => !streamed).flatMap(targetsOf);
}

async function measure({ workload, streamed, rounds, against }) {
  const round = (agents) => inFolder((dir) => runAgents(agents, workload, { dir, streamed, against }));
  const agents = ["none", "retake", "otel", "floor", ...(against ? ["baseline"] : [])];
  const plain = [];
  while (plain.length < rounds) plain.push(await round(agents));
  // No target rests on LangGraph's CPU time, and its bytes do not vary.
  const graphs = [await round(["graph", "checkpoints"])];

  const perCall = (ms) => ms / workload.turns.length;
  const added = (results, name, base) => results.map((all) => perCall(all[name].cpuMs - all[base].cpuMs));
  const retake = added(plain, "retake", "none");
  const baseline = against ? added(plain, "baseline", "none") : [];
  return {
    cpu: {
      none: plain.map(({ none }) => perCall(none.cpuMs)),
      retake,
      baseline,
      ratio: baseline.map((ms, index) => retake[index] / ms),
      floor: added(plain, "floor", "none"),
      otel: added(plain, "otel", "none"),
      checkpoints: added(graphs, "checkpoints", "graph"),
    },
    bytes: {
      retake: plain[0].retake.bytes,
      otel: plain[0].otel.bytes,
      checkpoints: graphs[0].checkpoints.bytes,
    },
  };
}

function targetsOf({ calls, cpu, bytes }) {
  const cpuRatio = median(cpu.retake) / median(cpu.otel);
  if (calls === 1000) return [target("CPU per call over OpenTelemetry's, 1,000 calls", cpuRatio, 1 / 20)];
  if (calls !== 200) return [];
  return [
    target("CPU per call over OpenTelemetry's, 200 calls", cpuRatio, 1 / 10),
    target("Bytes over OpenTelemetry's, 200 calls", bytes.retake / bytes.otel, 1 / 200),
    target("Bytes over LangGraph's, 200 calls", bytes.retake / bytes.checkpoints, 1 / 8),
  ];
}
