import { RetakeError } from "../base/errors.ts";
import { Script } from "../engine/replay/script.ts";
import { ToolLedger } from "../engine/replay/unaccounted.ts";
import type { Plan } from "../node/plan.ts";
import { loadConfig } from "../storage/config.ts";
import { journalSize } from "../storage/journal.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import type { Provenance } from "../storage/provenance.ts";
import { shipInBackground } from "../storage/remote/shipping.ts";
import type { Store } from "../storage/store.ts";
import { ensureTape, finishRun, planNewRun, rememberHowItStarted, statusOf } from "./new-run.ts";
import { checkedPolicyPath } from "./policy-file.ts";
import { type Launch, type Launched, runProgram, underGate, withWorkDir } from "./program.ts";
import { behindProxy } from "./proxy.ts";

export interface RecordOptions extends Launch {
  store: Store;
  command: string[];
  name?: string | undefined;
  tags?: string[] | undefined;
  policy?: string | undefined;
  proxy?: boolean | undefined;
  /** Regular expressions by name, on top of the project's. */
  redact?: Record<string, string> | undefined;
  ignoreFields?: string[] | undefined;
}

/** Checking a longer tape for what replay will refuse would hold up the command's exit. */
const MAX_CHECKED_BYTES = 100_000_000;

export async function recordProgram(options: RecordOptions): Promise<Launched> {
  const { store, command, name, tags, proxy, cwd = process.cwd(), env = process.env } = options;
  if (proxy && options.policy !== undefined) {
    throw new RetakeError("bad_usage", "A policy cannot hold back the tools of a program behind the proxy", {
      hint: "Leave out --policy, or --proxy if the program runs on Node.",
    });
  }
  const started = proxy ? behindProxy(command, env) : command;
  const config = loadConfig(cwd);
  const policy = options.policy === undefined ? undefined : checkedPolicyPath(options.policy, cwd);
  const redact = { ...config.redact, ...options.redact };
  const provenance: Provenance = { command, cwd, policy, redact };
  const ignoreFields = [...(config.ignoreFields ?? []), ...(options.ignoreFields ?? [])];
  const run = planNewRun(provenance, { name, tags, ...(ignoreFields.length > 0 && { ignoreFields }) }, env);

  return withWorkDir(async (workDir) => {
    const plan: Plan = {
      store: store.dir,
      launcher: process.pid,
      workDir,
      record: run,
      policy,
      redact,
      proxy,
    };
    const journalFrom = journalSize(store.journalPath);
    rememberHowItStarted(store, run.id, provenance);
    shipInBackground(store, run.id);
    options.onStart?.(run.id);
    const exit = await runProgram(
      started,
      { ...options, env: underGate(env, JSON.stringify(plan)) },
      workDir,
    );

    ensureTape(store, run, exit, workDir, options);
    const runs = finishRun(store, run.id, exit, journalFrom, options);
    for (const id of runs) for (const limit of replayLimits(store, id, journalFrom)) options.say?.(limit);
    const { code, ...streams } = exit;
    return { runs, outcome: statusOf(exit), divergence: null, exitCode: code, ...streams };
  });
}

/** What replaying this run will refuse, so that the user hears of it while it is still easy to fix. */
function replayLimits(store: Store, id: string, journalFrom: number): string[] {
  let script: Script;
  try {
    const tape = store.open(id);
    if (tape.bytes.size > MAX_CHECKED_BYTES || tape.header.parent?.step !== undefined) {
      tape.close();
      return [];
    }
    script = new Script(tape);
  } catch {
    return [];
  }

  const limits: string[] = [];
  const tools = new ToolLedger(script).uncapturedTools();
  script.tape.close();
  if (tools.length > 0) {
    const limit = `the model asked for tools whose execution was not captured (${tools.join(", ")}), so replay needs --run-tools.`;
    const fix = `To skip them on replay, wrap each as \`tool(${JSON.stringify(tools[0])}, fn)\`.`;
    limits.push(script.tape.header.process?.entry === "proxy" ? limit : `${limit} ${fix}`);
  }
  const recordedChildren = linkedRuns(store, id, { journalFrom }).map(({ parent }) => parent?.key);
  const uncaptured = script
    .eventsOfType("uncaptured")
    .filter(({ what, target }) => what !== "process" || !recordedChildren.includes(target))
    .map(({ what, target }) => `${UNCAPTURED_NAMES[what]} ${target}`);
  if (uncaptured.length > 0) {
    limits.push(`not captured: ${uncaptured.join("; ")}. Replay blocks these, unless given --run-tools.`);
  }
  return limits;
}

const UNCAPTURED_NAMES = {
  websocket: "WebSocket to",
  http2: "HTTP/2 connection to",
  socket: "socket to",
  process: "child process",
};
