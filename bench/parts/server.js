import { serveModel } from "../lib/model.js";
import { agentEnv, inFolder, program, runNode } from "../lib/processes.js";
import { figure, printTable, target } from "../lib/report.js";
import { madeUpWorkload } from "../lib/workload.js";

const RUNS = 10_000;
/** What counts as flat: compiled code and the connection pool still move a little. */
const FLAT = 1.1;

/** The memory of a server that records each request as a run. */
export function run() {
  return inFolder(async (dir) => {
    const workload = madeUpWorkload(1);
    const model = await serveModel(workload);
    const env = { ...agentEnv(dir, workload, model), RUNS };
    const { memory } = await runNode(["--expose-gc", program("server.js")], { dir, env }).finally(
      model.close,
    );
    printTable(
      "Memory of a recording server, in MB after garbage collection",
      memory.map(({ runs, heapUsed, rss }) => ({
        Runs: figure(runs),
        Heap: figure(heapUsed / 1e6),
        Resident: figure(rss / 1e6),
      })),
    );
    const growth = memory.at(-1).heapUsed / memory[0].heapUsed;
    return [target("A server's heap after 10,000 runs over that after 1,000", growth, FLAT)];
  });
}
