import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { serveModel } from "./model.js";
import { agentEnv, bytesIn, PRELOAD, program, runNode } from "./processes.js";

export const databaseIn = (dir) => join(dir, "graph", "checkpoints.db");

const AGENTS = {
  none: () => ({ args: [program("agent.js")] }),
  floor: () => ({ args: [program("agent.js")] }),
  // With no launcher the process compresses its own tape, so that cost is measured too.
  retake: (dir) => ({
    args: ["--require", PRELOAD, program("agent.js")],
    bytes: () => bytesIn(join(dir, "store")),
  }),
  baseline: (dir, _model, checkout) => ({
    args: ["--require", join(checkout, "dist/preload.cjs"), program("agent.js")],
    env: { BASELINE: checkout, RETAKE_DIR: join(dir, "baseline") },
  }),
  otel: (_dir, model) => ({ args: [program("agent.js")], bytes: () => model.otlpBytes }),
  graph: () => ({ args: [program("graph-agent.js")] }),
  checkpoints: (dir) => ({
    args: [program("graph-agent.js")],
    env: { DATABASE: databaseIn(dir) },
    bytes: () => bytesIn(join(dir, "graph")),
  }),
};

/** Takes the named agents through `workload` side by side. Gives `{ cpuMs, bytes }` for each, by name. */
export async function runAgents(agents, workload, { dir, streamed, against }) {
  const model = await serveModel(workload, { agents, streamed });
  const shared = { ...agentEnv(dir, workload, model, { streamed }), METER: "1" };
  mkdirSync(join(dir, "graph"), { recursive: true });

  async function run(name) {
    const { args, env, bytes } = AGENTS[name](dir, model, against);
    const { cpuMs } = await runNode(args, { dir, env: { ...shared, ...env, AGENT: name } });
    model.hasLeft(name);
    return [name, { cpuMs, bytes: bytes?.() }];
  }

  try {
    return Object.fromEntries(await Promise.all(agents.map(run)));
  } finally {
    model.close();
  }
}
