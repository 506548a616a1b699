// What the preload goes on to load in a thread that is part of a run.
import { newRunId } from "./base/ids.ts";
import { wrapCapturedFetch } from "./node/boundaries/undici.ts";
import { installFrameworkHooks } from "./node/frameworks/index.ts";
import { type Link, type Plan, readPlan } from "./node/plan.ts";
import { ProcessRun } from "./node/process-run.ts";
import { processScope, unobserved } from "./node/scope.ts";
import { storedCommand } from "./redaction/credentials.ts";
import { Scrubber } from "./redaction/scrubber.ts";
import { loadConfig } from "./storage/config.ts";
import { gitCommit } from "./storage/git.ts";
import { shipInBackground } from "./storage/remote/shipping.ts";
import { Store } from "./storage/store.ts";

export interface Instructions {
  /** Absent where no launcher started the program. */
  planText: string | undefined;
  link: Link | undefined;
}

interface Place {
  preload: string;
  /** Whether other modules ran before the preload. */
  isPreceded: boolean;
}

export function joinRun(told: Instructions, { preload, isPreceded }: Place): void {
  if (processScope()) return;
  const { planText = JSON.stringify(planWithoutLauncher()), link } = told;
  installFrameworkHooks({ isFirst: !isPreceded });
  // Only a module that ran before the preload can hold the unwrapped `fetch`.
  if (isPreceded) wrapCapturedFetch();
  const plan = readPlan(planText);
  new ProcessRun({ plan, planText, link, preload });
  const ownRun = plan.launcher === undefined && !link ? plan.record?.id : undefined;
  if (ownRun) unobserved(() => shipInBackground(new Store({ dir: plan.store }), ownRun));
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
