import { readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { databaseIn, runAgents } from "../lib/agents.js";
import { fromRoot, inFolder, program, runNode } from "../lib/processes.js";
import { interleaved, median, printTable, spread, target } from "../lib/report.js";
import { madeUpWorkload } from "../lib/workload.js";

/** In the order read. The first is read by code that has not run before, as in `retake show --step`. */
const CALLS = [200, 10, 50, 100, 150, 200];

/** How long it takes to get from disk what the model saw at one call of 200. */
export function run({ rounds = 9 }) {
  return inFolder(async (dir) => {
    await runAgents(["retake", "checkpoints"], madeUpWorkload(200), { dir });
    const runs = join(dir, "store", "runs");
    const env = { READER: await bundleReader(dir) };
    const read = (reader, path) => () =>
      runNode([program("read-context.js"), reader, path, ...CALLS], { dir, env });
    const { retake, langgraph } = await interleaved(rounds, {
      retake: read("retake", join(runs, readdirSync(runs)[0])),
      langgraph: read("langgraph", databaseIn(dir)),
    });

    const reads = CALLS.map((call, index) => ({
      name: index === 0 ? `${call}, first read of the process` : String(call),
      retake: retake.map(({ readMs }) => readMs[index]),
      langgraph: langgraph.map(({ readMs }) => readMs[index]),
    }));
    printTable(
      "Reading the context of one call of 200 from disk, in ms",
      reads.map((one) => ({ Call: one.name, Retake: spread(one.retake), LangGraph: spread(one.langgraph) })),
    );
    const worst = Math.max(...reads.map((one) => median(one.retake) / median(one.langgraph)));
    return [target("Time to read a context over `getState`'s, at the worst call", worst, 1 / 5)];
  });
}

/** The function behind `show --step` and the web page is not exported, so it is bundled as the package is. */
async function bundleReader(dir) {
  const outfile = join(dir, "reader.mjs");
  const contents =
    'export { readContext } from "./inspect/context.ts"; export { Tape } from "./tape/tape.ts";';
  const stdin = { contents, resolveDir: fromRoot("src") };
  await build({ stdin, outfile, bundle: true, platform: "node", format: "esm" });
  return pathToFileURL(outfile).href;
}
