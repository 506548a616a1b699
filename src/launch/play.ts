import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { EXIT, RetakeError } from "../base/errors.ts";
import { type Divergence, missing, outcomeOf } from "../engine/replay/divergence.ts";
import { recordedEnv, recordedTimeZone } from "../engine/replay/recorded-env.ts";
import { type NewRun, type Plan, type ThreadReport, WORK_FILES } from "../node/plan.ts";
import { type Exit, type Launched, runProgram, underGate, withWorkDir } from "./program.ts";
import { behindProxy } from "./proxy.ts";
import type { Stage, StageOptions } from "./stage.ts";

export interface Played {
  exit: Exit;
  /** How the program differed from the tapes, as its threads reported. */
  divergence: Divergence | undefined;
  /** The program was ended at the point where the recorded one had been killed. */
  playedOut: boolean;
}

/** Runs the program against the stage's tapes. With `record`, it makes a new run as it goes. */
export function playProgram(
  stage: Stage,
  options: StageOptions,
  play: Omit<NonNullable<Plan["play"]>, "tapes">,
  record?: NewRun,
): Promise<Played> {
  const { script, tapes, provenance, ignoreFields } = stage;
  const { store, runTools, env = process.env } = options;
  const proxy = script.tape.header.process?.entry === "proxy";
  const command = proxy ? behindProxy(provenance.command, env) : provenance.command;
  return withWorkDir(async (workDir) => {
    if (!workDir) {
      throw new RetakeError("unavailable", "No temporary folder could be made", {
        hint: "Free some space, or set TMPDIR.",
      });
    }
    const mayGoLive = play.cut.kind !== "none";
    const plan: Plan = {
      store: store.dir,
      launcher: process.pid,
      workDir,
      record,
      play: { ...play, tapes, runTools, ignoreFields },
      policy: record && provenance.policy,
      redact: provenance.redact,
      proxy,
    };
    const planPath = join(workDir, WORK_FILES.plan);
    writeFileSync(planPath, JSON.stringify(plan));

    // A fork's own processes set its dummies, once `--env-file` and launchers have had their turn to set real keys.
    const recorded = mayGoLive ? recordedTimeZone(script) : recordedEnv(script, env, { mayGoLive });
    const staged = underGate({ ...env, ...recorded }, planPath);
    const exit = await runProgram(command, { ...options, cwd: provenance.cwd, env: staged }, workDir);
    return { exit, ...readReports(stage, workDir, { needsEveryTape: !mayGoLive }) };
  });
}

export function stoppedBy(divergence: Divergence, runs: string[], { stdout, stderr }: Exit): Launched {
  const outcome = outcomeOf(divergence);
  return {
    runs,
    outcome,
    divergence,
    exitCode: outcome === "refused" ? EXIT.refused : EXIT.different,
    stdout,
    stderr,
  };
}

function readReports(
  { script, tapes }: Stage,
  workDir: string,
  { needsEveryTape }: { needsEveryTape: boolean },
) {
  const files = readdirSync(workDir).sort();
  const reports = files
    .filter((name) => name.startsWith(WORK_FILES.report))
    .map((name) => JSON.parse(readFileSync(join(workDir, name), "utf8")) as ThreadReport);

  function reportOf(id: string): ThreadReport | undefined {
    const candidates = reports.filter(({ tape }) => tape === id);
    return candidates.find(({ tentative }) => !tentative) ?? candidates.at(-1);
  }
  function attributed(report: ThreadReport | undefined): Divergence | undefined {
    const key = tapes.slice(1).find(({ id }) => id === report?.tape)?.parent?.key;
    if (!report?.divergence || key === undefined) return report?.divergence ?? undefined;
    return { ...report.divergence, message: `${report.divergence.message} (in ${key}, run ${report.tape})` };
  }
  function unplayed(): Divergence | undefined {
    const [firstStep] = script.steps.values();
    if (!root && firstStep)
      return missing(firstStep, "was killed, or started no Node process that made this call");
    if (!needsEveryTape) return undefined;
    const isPlayed = (id: string) => files.includes(WORK_FILES.claim + id) || reportOf(id) !== undefined;
    // A child that a tool started is skipped with that tool, and so are its own children.
    const absent = tapes
      .slice(1)
      .find(({ id, parent }) => parent && parent.step === undefined && isPlayed(parent.run) && !isPlayed(id));
    if (!absent) return undefined;
    const message = `The program never started ${absent.script ?? absent.parent?.key}, which is recorded as run ${absent.id}`;
    return {
      step: null,
      reason: "missing",
      message,
      hint: "If the change is intended, record the run again.",
    };
  }

  const root = reportOf(script.tape.header.id);
  const found = [reports.find(({ halted }) => halted), ...tapes.map(({ id }) => reportOf(id))].map(
    attributed,
  );
  const divergence = found.find(Boolean) ?? (needsEveryTape ? unplayed() : undefined);
  return { divergence, playedOut: root?.playedOut ?? false };
}
