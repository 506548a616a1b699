import { CLI, inFolder, PRELOAD, runNode } from "../lib/processes.js";
import { figure, interleaved, median, printTable, spread, target } from "../lib/report.js";

/** How many times `node -e 0` each may take, by Node's major version. */
const LIMITS = { 20: { preload: 4 }, 24: { preload: 2, list: 5 } };

/** Start-up, with this Node and each other one that was named. */
export async function run({ nodes, rounds = 15 }) {
  const results = [];
  for (const node of nodes) results.push(await inFolder((dir) => measure(dir, node, rounds)));

  const ratio = (times, name) => median(times[name]) / median(times.bare);
  const shown = (times, name) => `${spread(times[name])}, ${figure(ratio(times, name))}×`;
  printTable(
    "Start-up, in ms",
    results.map(({ version, times }) => ({
      Node: version,
      "`node -e 0`": spread(times.bare),
      "With the preload": shown(times, "preload"),
      "`retake list`": shown(times, "list"),
      "`retake record -- node -e 0`": spread(times.record),
    })),
  );
  return results.flatMap(({ version, times }) =>
    Object.entries(LIMITS[Number.parseInt(version, 10)] ?? {}).map(([name, limit]) => {
      const what = name === "list" ? "`retake list`" : "the preload";
      return target(`Start-up of ${what} over \`node -e 0\`, Node ${version}`, ratio(times, name), limit);
    }),
  );
}

async function measure(dir, node, rounds) {
  const time = async (...args) => (await runNode(args, { dir, node })).wallMs;
  const record = () => time(CLI, "record", "--", node, "-e", "0");
  const list = () => time(CLI, "list");
  const { record: recordTimes } = await interleaved(rounds, { record });
  // The first `list` builds the index.
  await list();
  const times = await interleaved(rounds, {
    bare: () => time("-e", "0"),
    preload: () => time("--require", PRELOAD, "-e", "0"),
    list,
  });
  const { stdout } = await runNode(["-p", "process.versions.node"], { dir, node });
  return { version: stdout.trim(), times: { ...times, record: recordTimes } };
}
