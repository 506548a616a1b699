import { readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { databaseIn, runAgents } from "../lib/agents.js";
import { fromRoot, inFolder, program, runNode } from "../lib/processes.js";
import { interleaved, median, printTable, spread, target } from "../lib/report.js";
import { madeUpWorkload } from "../lib/workload.js";

const CALLS = [10, 50, 100, 150, 200];
const PASSES = 10;
/** The first is read by code that has not run before, as in `retake show --step`; the rest as by `retake ui`. */
const READS = [200, ...Array.from({ length: PASSES }, () => CALLS).flat()];

/** How long it takes to get from disk what the model saw at one call of 200. */
export function run({ rounds = 9 }) {
  return inFolder(async (dir) => {
    await runAgents(["retake", "checkpoints"], madeUpWorkload(200), { dir });
    const runs = join(dir, "store", "runs");
    const env = { READER: await bundleReader(dir) };
    const read = (reader, path) => () =>
      runNode([program("read-context.js"), reader, path, ...READS], { dir, env });
    const { retake, langgraph } = await interleaved(rounds, {
      retake: read("retake", join(runs, readdirSync(runs)[0])),
      langgraph: read("langgraph", databaseIn(dir)),
    });

    const times = (pick) => ({ retake: retake.map(pick), langgraph: langgraph.map(pick) });
    const laterReads = (readMs, call) => readMs.filter((_, index) => index > 0 && READS[index] === call);
    const reads = [
      { name: "200, first read of the process", ...times(({ readMs }) => readMs[0]) },
      ...CALLS.map((call) => ({
        name: String(call),
        ...times(({ readMs }) => median(laterReads(readMs, call))),
      })),
    ];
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
