import { serveModel } from "../lib/model.js";
import { agentEnv, CLI, inFolder, program, runNode } from "../lib/processes.js";
import { interleaved, median, printTable, spread, target } from "../lib/report.js";
import { madeUpWorkload } from "../lib/workload.js";

const CASES = [
  { calls: 20, streamed: false, rounds: 15 },
  { calls: 20, streamed: true, rounds: 15 },
  { calls: 200, streamed: false, rounds: 15 },
  { calls: 200, streamed: true, rounds: 15 },
  { calls: 1000, streamed: false, rounds: 3 },
  { calls: 1000, streamed: true, rounds: 2 },
];

/** The whole `retake replay` command, against the same program unrecorded and a model that answers at once. */
export async function run({ calls: only, rounds }) {
  const results = [];
  for (const one of CASES.filter(({ calls }) => !only || calls === only)) {
    const name = `${one.calls} calls${one.streamed ? ", streamed" : ""}`;
    results.push({
      name,
      ...(await inFolder((dir) => measure(dir, { ...one, rounds: rounds ?? one.rounds }))),
    });
  }
  printTable(
    "Replay, in ms from start to exit",
    results.map(({ name, replay, live }) => ({
      History: name,
      "`retake replay`": spread(replay),
      "Unrecorded, on loopback": spread(live),
    })),
  );
  return results.map(({ name, replay, live }) =>
    target(`Replay over a loopback run, ${name}`, median(replay) / median(live), 1),
  );
}

async function measure(dir, { calls, streamed, rounds }) {
  const workload = madeUpWorkload(calls);
  const model = await serveModel(workload, { streamed });
  const env = { ...agentEnv(dir, workload, model, { streamed }), AGENT: "retake" };
  const time = async (...args) => (await runNode(args, { dir, env })).wallMs;
  try {
    await time(CLI, "record", "--", process.execPath, program("agent.js"));
    return await interleaved(rounds, {
      replay: () => time(CLI, "replay", "last"),
      live: () => time(program("agent.js")),
    });
  } finally {
    model.close();
  }
}
