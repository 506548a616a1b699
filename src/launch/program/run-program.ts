import { type Allowance, type Divergence, exitCodeOf, outcomeOf } from "../../base/divergence.ts";
import { EXIT } from "../../base/errors.ts";
import { journalSize } from "../../storage/journal.ts";
import { shipInBackground } from "../../storage/remote/shipping.ts";
import { adviceOnFailedTool } from "../actions.ts";
import type { PrivateFiles } from "../files/private-files.ts";
import { divergenceOf, type Invocation } from "../hints.ts";
import { newReportKey, REPORT_KEY_VARIABLE, reportedSecrets } from "../late-secrets.ts";
import { type Plan, planRun, type RunRequest } from "../plan.ts";
import { keepSignIn } from "../profiles/sign-in.ts";
import { baseUrlsIn } from "../proxy/base-urls.ts";
import { hadPythonClient } from "../python/had-client.ts";
import { recordedEnv, recordedTimeZone } from "../recorded-env.ts";
import { listedCredentials } from "../requests/credential-sources.ts";
import { storeStartup } from "../requests/plan-request.ts";
import { exitOfRequest, finishRequests, whenRequestIsOver } from "../requests/request-report.ts";
import { withPreload } from "../spec.ts";
import { sawOnlyCommands } from "../supervisor/no-request.ts";
import { isAlwaysSupervised, supervised } from "../supervisor/supervisor.ts";
import { noTemporaryFolder, WorkDir } from "../work-dir.ts";
import { discardRun, ensureTape, finishRun, rememberCommand, statusOf } from "./finish.ts";
import { replayLimits } from "./limits.ts";
import { dropUnneededFolder, setUpFiles } from "./program-files.ts";
import { readReports } from "./reports.ts";
import { type Exit, PRELOAD, type SpawnOptions, spawnProgram, statusAfter } from "./spawn.ts";
import { assertStartable, type Walls, wallsFor } from "./walls.ts";

export interface ProgramRequest extends RunRequest, Pick<SpawnOptions, "capture" | "signal"> {
  /** Told the new run's id, whose tape appears a moment later. */
  onStart?: ((runId: string) => void) | undefined;
  /** Told what the user should know, such as traffic that was not captured. */
  say?: ((message: string) => void) | undefined;
}

/** What `--report` writes. */
export interface Report {
  /** The run that was made or replayed, then those linked to it. */
  runs: string[];
  outcome: "completed" | "failed" | "interrupted" | "identical" | "diverged" | "refused";
  divergence: Divergence | null;
  /** Whether the program ran in the sandbox. */
  sandbox: boolean;
  /** Each difference from the recording that was let pass. */
  allowed: Allowance[];
}

export interface Launched extends Report {
  /** What the command line exits with. */
  exitCode: number;
  /** The signal that ended the program, where `exitCode` represents it. */
  signal?: NodeJS.Signals | undefined;
  /** The run's file changes are meant to be real, but were made in the sandbox. */
  appliesFiles?: boolean | undefined;
  /** For a server that was recorded, the runs of its requests, oldest first. `runs` then holds its start-up. */
  requests?: string[] | undefined;
  stdout?: string | undefined;
  stderr?: string | undefined;
}

/** How many of a server's last requests are checked for what their replay would refuse. */
const CHECKED_REQUESTS = 10;

/** Starts a program to record, replay, fork or resume it, and reports how that went once it has exited. */
export async function runProgram(request: ProgramRequest): Promise<Launched> {
  const plan = planRun(request, "program");
  const workDir = WorkDir.create();
  let walls: Walls | undefined;
  try {
    walls = await wallsFor(request, plan, workDir);
    const start = { store: request.store, plan, spec: walls.spec, workDir, env: request.env ?? process.env };
    const own = setUpFiles(start);
    const spec = { ...walls.spec, files: own.files };
    const saveSignIn = keepSignIn(spec, walls.sandbox, workDir);
    let ended: Ended | undefined;
    try {
      ended = await launch(request, plan, workDir, { ...walls, spec }, own);
    } finally {
      saveSignIn();
      dropUnneededFolder({ ...start, spec }, ended?.runs[0]);
    }
    // A launcher's child reports more than once, and each report repeats the earlier ones.
    const repeated = (workDir?.reports() ?? []).flatMap((report) => report.allowed);
    const reported = new Map(repeated.map((one) => [JSON.stringify(one), one])).values();
    const unseen = ended.outcome === "identical" ? [...uncomparedOutput(walls), ...unseenAgent(plan)] : [];
    const allowed = [...own.allowed, ...reported, ...unseen];
    return { ...ended, sandbox: walls.sandbox !== undefined, allowed, appliesFiles: spec.appliesFiles };
  } finally {
    walls?.sandbox?.close();
    workDir?.remove();
    plan.source?.tape.tape.close();
  }
}

/** A tape holds only what Node processes print, and what an agent in another language does. */
function uncomparedOutput({ uncovered }: Walls): Allowance[] {
  if (uncovered === undefined) return [];
  const message = `\`${uncovered}\` ran again, and what programs other than Node print or write is not compared`;
  return [{ reason: "not_compared", step: null, message }];
}

function unseenAgent({ source, spec }: Plan): Allowance[] {
  const unseen = source && spec.replay?.tapes.length === 1 && sawOnlyCommands(source.tape);
  return unseen ? [{ reason: "not_compared", step: null, message: unseen.problem }] : [];
}

type Ended = Omit<Launched, "sandbox" | "allowed">;

async function launch(
  request: ProgramRequest,
  plan: Plan,
  workDir: WorkDir | undefined,
  { sandbox, spec }: Walls,
  own: PrivateFiles,
): Promise<Ended> {
  const { store, action, say = () => {}, env = process.env } = request;
  const { provenance, source } = plan;
  const { record, replay } = spec;
  // A replay's spec lists its tapes, and may be too long for a variable.
  const specText = replay ? workDir?.writeSpec(spec) : JSON.stringify(spec);
  if (specText === undefined) throw noTemporaryFolder();
  assertStartable(provenance, env);
  // A variable that `--proxy` cannot redirect is reported before anything starts.
  if (spec.entry === "proxy" && !replay) baseUrlsIn(env);
  const command = supervised(own.command, spec.files.root, env, { always: isAlwaysSupervised(spec) });
  const reportKey = newReportKey();
  const childEnv = withPreload(
    { ...env, ...own.env, ...replayEnv(plan, env), [REPORT_KEY_VARIABLE]: reportKey },
    PRELOAD,
    specText,
  );

  const journalFrom = journalSize(store.journalPath);
  if (record) {
    rememberCommand(store, record.id, provenance);
    shipInBackground(store, record.id);
    request.onStart?.(record.id);
  } else {
    for (const { reason } of source?.tape.eventsOfType("gap") ?? [])
      say(`this recording is incomplete. ${reason}.`);
  }

  const requestId = replay?.startup && source?.tape.tape.header.id;
  const over = requestId && workDir ? whenRequestIsOver(workDir, requestId, say) : undefined;
  const ownExit = await spawnProgram(command, {
    ...request,
    cwd: own.files.root,
    prepare: own.prepare,
    env: childEnv,
    workDir,
    sandbox,
    kill: over?.signal,
  }).finally(over?.stop);
  const exit = requestId && workDir ? exitOfRequest(workDir, requestId, ownExit) : ownExit;
  const isServer = workDir?.isServer === true;

  if (record && !replay) ensureTape(store, record, exit, workDir, say);
  const secrets = workDir ? reportedSecrets(workDir, reportKey, childEnv) : [];
  const runs = record
    ? finishRun(store, record.id, exit, { journalFrom, secrets, say, isServer })
    : (replay?.tapes ?? []).map(({ id }) => id);
  if (record && runs.length > 0) storeStartup(store, replay?.startup ?? []);
  // A fork that stopped before its cut has no tape, but its children may.
  if (record && replay && runs.length === 0) discardRun(store, record.id, journalFrom);
  if (!source || !workDir) {
    const requests = isServer && record ? finishRequests(store, record.id, journalFrom) : undefined;
    const checked = [...runs, ...(requests?.slice(-CHECKED_REQUESTS) ?? [])];
    for (const limit of new Set(checked.flatMap((id) => replayLimits(store, id, journalFrom)))) say(limit);
    return { ...exited(runs, exit), requests };
  }

  const { mismatch, endedAtKill } = readReports(workDir, spec, source.tape, exit);
  const { stdout, stderr, stoppedBy } = exit;
  // What a stopped program had yet to do is no divergence. A fork that is past its cut ends as its program does.
  if (stoppedBy && (mismatch || !record)) {
    const exitCode = statusAfter(stoppedBy);
    return { runs, outcome: "interrupted", divergence: null, exitCode, signal: stoppedBy, stdout, stderr };
  }
  if (mismatch) {
    const divergence = divergenceOf(mismatch, invocationOf(request, plan));
    return {
      runs,
      outcome: outcomeOf(divergence),
      divergence,
      exitCode: exitCodeOf(divergence),
      stdout,
      stderr,
    };
  }
  if (endedAtKill) say("the recorded program was killed at this point, so the replay ends here too.");
  if (!record) return { runs, outcome: "identical", divergence: null, exitCode: EXIT.done, stdout, stderr };
  const advice = action.type === "resume" && statusOf(exit) === "failed" && adviceOnFailedTool(source.tape);
  if (advice) say(advice);
  return exited(runs, exit);
}

/** A fork's own processes set its dummy keys, once `--env-file` and tooling have had the chance to set real ones. */
function replayEnv({ spec, source }: Plan, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  if (!source) return {};
  const recorded = spec.record
    ? recordedTimeZone(source.tape)
    : recordedEnv(source.tape, env, { mayGoLive: false });
  return { ...recorded, ...listedCredentials(source.tape.eventsOfType("credential")) };
}

function exited(runs: string[], exit: Exit): Ended {
  const { code, signal, stdout, stderr } = exit;
  return { runs, outcome: statusOf(exit), divergence: null, exitCode: code, signal, stdout, stderr };
}

/** A hint names the run as the user did, except that a tape in the store goes by its id and not its path. */
function invocationOf({ action, command }: ProgramRequest, { spec, source }: Plan): Invocation {
  const named = "run" in action ? action.run : "";
  const stored =
    source?.isInStore && source.tape.tape.label === named ? source.tape.tape.header.id : undefined;
  return {
    entry: spec.entry,
    run: stored ?? named,
    command,
    isPython: source && hadPythonClient(source.tape),
    isRequest: spec.replay?.startup !== undefined,
  };
}
