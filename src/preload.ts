// Loaded into every Node process of a recorded or replayed program, by the CLI or as `retake/register`.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { getEnvironmentData, isMainThread } from "node:worker_threads";
import { newRunId } from "./events/ids.ts";
import { installFrameworkHooks } from "./frameworks/index.ts";
import { wrapCapturedFetch } from "./runtime/boundaries/undici.ts";
import { isLauncher } from "./runtime/launchers.ts";
import { LINK_VARIABLE, type Link, PLAN_VARIABLE, type Plan, readPlan } from "./runtime/plan.ts";
import { ProcessRun } from "./runtime/process-run.ts";
import { processScope, unobserved } from "./runtime/scope.ts";
import { loadConfig } from "./store/config.ts";
import { gitCommit } from "./store/git.ts";
import { shipInBackground } from "./store/remote/shipping.ts";
import { Store } from "./store/store.ts";
import { storedCommand } from "./tape/credentials.ts";
import { Scrubber } from "./tape/scrubber.ts";

const preload = fileURLToPath(import.meta.url);

/** What the launcher or the parent thread has said. `undefined` for a thread that is none of our business. */
function instructions(): { planText: string; link: Link | undefined } | undefined {
  if (!isMainThread) {
    // Node's own loader thread never gets here: see the banner in scripts/build.js.
    const told = getEnvironmentData(LINK_VARIABLE) as { plan: string; link: Link } | string | undefined;
    return typeof told === "object" ? { planText: told.plan, link: told.link } : undefined;
  }
  const script = process.argv[1];
  if (isLauncher(script, process.execArgv) || script === join(dirname(preload), "cli.js")) return undefined;
  const link = process.env[LINK_VARIABLE];
  return {
    planText: process.env[PLAN_VARIABLE] ?? JSON.stringify(planWithoutLauncher()),
    link: link === undefined ? undefined : (JSON.parse(link) as Link),
  };
}

function planWithoutLauncher(): Plan {
  const { redact, ignoreFields } = loadConfig();
  const scrubber = new Scrubber({ patterns: redact });
  scrubber.secrets.scan(process.env);
  return {
    store: new Store().dir,
    redact,
    record: {
      id: newRunId(),
      name: process.env.RETAKE_NAME ?? null,
      tags: process.env.RETAKE_TAGS?.split(",").filter(Boolean) ?? [],
      command: storedCommand(["node", ...process.argv.slice(1)], scrubber),
      gitCommit: gitCommit(process.cwd()),
      ignoreFields,
      timeZone: null,
    },
  };
}

function isPrecededByModules(): boolean {
  const imports = [...process.execArgv, process.env.NODE_OPTIONS].join(" ").match(/--import\b/g) ?? [];
  const followsImports = process.env[PLAN_VARIABLE] === undefined && imports.length > 1;
  return followsImports || Object.keys(createRequire(preload).cache).length > 1;
}

const told = processScope() ? undefined : instructions();
if (told) {
  installFrameworkHooks();
  // Only a module that ran before this one can hold the unwrapped `fetch`.
  if (isPrecededByModules()) wrapCapturedFetch();
  const plan = readPlan(told.planText);
  new ProcessRun({ ...told, plan, preload });
  const ownRun = plan.launcher === undefined && !told.link ? plan.record?.id : undefined;
  if (ownRun) unobserved(() => shipInBackground(new Store({ dir: plan.store }), ownRun));
}
