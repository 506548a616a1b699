// Loaded into every Node process and thread of a recorded or replayed program, by the CLI or as `retake/register`.
// It only decides whether this one is part of the run, so that tooling and Node's loader thread load no more.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { getEnvironmentData, isMainThread, parentPort } from "node:worker_threads";
import type * as JoinRun from "./join-run.ts";
import { LAUNCHER_VARIABLE, LINK_VARIABLE, type Link, SPEC_VARIABLE } from "./launch/spec.ts";
import { isPartOfAgent } from "./launch/supervisor/node-below.ts";
import { isTooling, nextToolingRole, WORKER_DATA_KEY } from "./node/tooling.ts";

const path = fileURLToPath(import.meta.url);
const load = createRequire(path);

/** `undefined` for a thread that is not part of the run. */
function instructions(): JoinRun.Instructions | undefined {
  if (!isMainThread) {
    // Node's module loader thread has no parent port, but inherits the data of the worker that started it.
    const data = parentPort ? getEnvironmentData(WORKER_DATA_KEY) : undefined;
    return typeof data === "object" ? (data as JoinRun.Instructions) : undefined;
  }
  const script = process.argv[1];
  if (isTooling(script, process.execArgv) || script === join(dirname(path), "cli.js")) return undefined;
  const role = nextToolingRole(process.argv);
  if (role === "launcher") prepareDevServer();
  if (role || isPartOfAgent()) return undefined;
  const link = process.env[LINK_VARIABLE];
  return {
    specText: process.env[SPEC_VARIABLE],
    link: link === undefined ? undefined : (JSON.parse(link) as Link),
  };
}

function prepareDevServer(): void {
  // It would be killed 100 ms after Ctrl-C, before it had finished its tapes.
  process.env.NEXT_EXIT_TIMEOUT_MS ??= "5000";
  if (process.env[SPEC_VARIABLE] === undefined)
    process.env[LAUNCHER_VARIABLE] = JSON.stringify(process.argv.slice(1));
}

function isFirstModule(): boolean {
  const imports = [...process.execArgv, process.env.NODE_OPTIONS].join(" ").match(/--import\b/g) ?? [];
  const followsImports = process.env[SPEC_VARIABLE] === undefined && imports.length > 1;
  return !followsImports && Object.keys(load.cache).length <= 1;
}

const told = instructions();
if (told) {
  const isFirst = isFirstModule();
  (load("./join-run.cjs") as typeof JoinRun).joinRun(told, { path, isFirst });
}
