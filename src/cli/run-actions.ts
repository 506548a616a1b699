import { accessSync, constants, existsSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { EXIT, RetakeError } from "../events/errors.ts";
import type { Json } from "../events/json.ts";
import type { Launched, Report } from "../launch/program.ts";
import type { Divergence } from "../runtime/playback/divergence.ts";
import { findRun, readHeader } from "../store/find-run.ts";
import { finishShipping } from "../store/remote/shipping.ts";
import { Store } from "../store/store.ts";
import { uiLink } from "../store/ui-link.ts";
import { inert, paintFor, say, sayError, warn } from "./terminal.ts";

/** The actions of `record`, `replay`, `fork` and `resume`. They speak on stderr only. */

interface Flags {
  name?: string;
  tag?: string[];
  policy?: string;
  proxy?: boolean;
  redact?: string[];
  ignoreField?: string[];
  report?: string;
  runTools?: boolean;
  ignoreStdout?: boolean;
  realtime?: boolean;
  result?: { value: Json };
  rerun?: boolean;
}

interface ForkFlags extends Flags {
  at: number | "divergence";
  fail?: string;
  model?: string;
  system?: string;
  times?: number;
}

const MIRRORED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"];

export async function record(command: string[], flags: Flags): Promise<void> {
  const { recordProgram } = await import("../launch/record.ts");
  const options = launchOptions(command, flags);
  const redact = Object.fromEntries(
    (flags.redact ?? []).map((source, index) => [`pattern-${index + 1}`, source]),
  );
  const launched = await reported(flags, () => recordProgram({ ...options, tags: flags.tag, redact }));
  const [id] = launched.runs;
  if (id)
    say(
      `recorded ${id}${ending(launched)}. See it: ${uiLink(options.store, { run: id }) ?? `retake show ${id}`}`,
    );
  exitAs(launched);
}

export async function replay(run: string, command: string[], flags: Flags): Promise<void> {
  const { replayProgram } = await import("../launch/replay.ts");
  const options = launchOptions(command, flags);
  const launched = await reported(flags, () => replayProgram({ ...options, run }));
  const [id = run] = launched.runs;
  if (launched.divergence) printDivergence(options.store, launched.divergence, run, id);
  else say(`the replay of ${id} is identical.`);
  exitAs(launched);
}

export async function fork(run: string, command: string[], flags: ForkFlags): Promise<void> {
  const { forkProgram } = await import("../launch/fork.ts");
  const { at, fail, model, system, times } = flags;
  const options = { ...launchOptions(command, flags), at, fail, model, system };
  // Pinned, since `last` and a name come to mean the first fork once it is made.
  const { path } = findRun(options.store, run);
  const forkOnce = async () => announce(options.store, path, await forkProgram({ ...options, run: path }));
  if (times === undefined) return exitAs(await reported(flags, forkOnce));

  const batch = await reported(flags, async () => {
    const runs: string[] = [];
    for (let trial = 1; trial <= times; trial++) {
      say(`fork ${trial} of ${times}`);
      const launched = await forkOnce();
      runs.push(...launched.runs.slice(0, 1));
      if (launched.divergence || launched.signal === "SIGINT") return { ...launched, runs };
    }
    return { runs, outcome: "completed", divergence: null, exitCode: EXIT.done };
  });
  exitAs(batch);
}

export async function resume(run: string, command: string[], flags: Flags): Promise<void> {
  const { resumeProgram } = await import("../launch/fork.ts");
  const options = launchOptions(command, flags);
  const { path } = findRun(options.store, run);
  const resumeOnce = async () =>
    announce(options.store, path, await resumeProgram({ ...options, run: path }));
  exitAs(await reported(flags, resumeOnce));
}

function launchOptions(command: string[], { result, ignoreField, redact: _sources, ...flags }: Flags) {
  return {
    ...flags,
    store: new Store(),
    command,
    result: result?.value,
    ignoreFields: ignoreField,
    say: warn,
  };
}

/** Writes the `--report` file, also for a refusal that came before the program was started. */
async function reported(flags: Flags, launch: () => Promise<Launched>): Promise<Launched> {
  function write({ runs, outcome, divergence }: Report): void {
    if (flags.report)
      writeFileSync(flags.report, `${JSON.stringify({ runs, outcome, divergence }, null, 2)}\n`);
  }
  // Found out now, rather than after the run has been paid for.
  if (flags.report)
    accessSync(existsSync(flags.report) ? flags.report : dirname(flags.report), constants.W_OK);
  try {
    const launched = await launch();
    write(launched);
    return launched;
  } catch (error) {
    if (error instanceof RetakeError && error.code === "refused")
      write({ runs: [], outcome: "refused", divergence: null });
    throw error;
  }
}

function announce(store: Store, parentPath: string, launched: Launched): Launched {
  const parent = readHeader(parentPath).id;
  const [id] = launched.runs;
  if (launched.divergence) printDivergence(store, launched.divergence, parent, parent);
  if (id) {
    const where = uiLink(store, { run: parent, comparedWith: id }) ?? `retake diff ${parent} ${id}`;
    say(`forked ${id}${ending(launched)}. Compare: ${where}`);
  }
  return launched;
}

function ending({ outcome, exitCode, signal }: Launched): string {
  if (outcome === "completed") return "";
  return outcome === "failed" ? ` (failed with exit code ${exitCode})` : ` (${signal ?? outcome})`;
}

export function printDivergence(
  store: Store,
  { message, diff, hint, step }: Divergence,
  run: string,
  id: string,
): void {
  const paint = paintFor(process.stderr);
  const colours: Record<string, (text: string) => string> = {
    "-": paint.red,
    "+": paint.green,
    " ": paint.dim,
  };
  sayError(message);
  for (const line of diff ? inert(diff).split("\n") : []) {
    process.stderr.write(`  ${(colours[line.charAt(0)] ?? paint.bold)(line)}\n`);
  }
  process.stderr.write(`${inert(hint.replaceAll(" RUN", () => ` ${run}`))}\n`);
  const link = step === null ? undefined : uiLink(store, { run: id, step });
  if (link) say(`see the step: ${link}`);
}

/** A program that a signal ended is mirrored by the same signal, so that shells and supervisors see no difference. */
function exitAs({ exitCode, signal }: Launched): void {
  process.exitCode = exitCode;
  if (!signal || !MIRRORED_SIGNALS.includes(signal)) return;
  finishShipping();
  process.kill(process.pid, signal);
}
