// Loaded into every Node process and thread of a recorded or replayed program, by the CLI or as `retake/register`.
// It only decides whether this one is part of the run, so that launchers and Node's loader thread load no more.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { getEnvironmentData, isMainThread, parentPort } from "node:worker_threads";
import type * as JoinRun from "./join-run.ts";
import { startBundle } from "./node/code-cache.ts";
import { isLauncher } from "./node/launchers.ts";
import { LINK_VARIABLE, type Link, PLAN_VARIABLE } from "./node/plan.ts";

const preload = fileURLToPath(import.meta.url);
const load = createRequire(preload);

/** What the launcher or the parent thread has said. `undefined` for a thread that is none of our business. */
function instructions(): JoinRun.Instructions | undefined {
  if (!isMainThread) {
    // Node's own module loader thread has no parent port, but inherits what the worker that started it was told.
    if (!parentPort) return undefined;
    const told = getEnvironmentData(LINK_VARIABLE) as { plan: string; link: Link } | string | undefined;
    return typeof told === "object" ? { planText: told.plan, link: told.link } : undefined;
  }
  const script = process.argv[1];
  if (isLauncher(script, process.execArgv) || script === join(dirname(preload), "cli.js")) return undefined;
  const link = process.env[LINK_VARIABLE];
  return {
    planText: process.env[PLAN_VARIABLE],
    link: link === undefined ? undefined : (JSON.parse(link) as Link),
  };
}

function isPrecededByModules(): boolean {
  const imports = [...process.execArgv, process.env.NODE_OPTIONS].join(" ").match(/--import\b/g) ?? [];
  const followsImports = process.env[PLAN_VARIABLE] === undefined && imports.length > 1;
  return followsImports || Object.keys(load.cache).length > 1;
}

const told = instructions();
if (told) {
  const place = { preload, isPreceded: isPrecededByModules() };
  startBundle<typeof JoinRun>(join(dirname(preload), "join-run.cjs"), ({ joinRun }) => joinRun(told, place));
}
