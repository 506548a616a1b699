import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { constants as os } from "node:os";
import { dirname } from "node:path";
import { EXIT, RetakeError } from "../base/errors.ts";
import { plural } from "../base/format.ts";
import type { Json } from "../base/json.ts";
import { shellLine } from "../base/shell.ts";
import {
  type ForkRequest,
  forkProgram,
  type Launched,
  type Report,
  recordProgram,
  replayProgram,
  resumeProgram,
} from "../services/execute.ts";
import { type FoundRun, findRun, readHeader } from "../storage/find-run.ts";
import { finishShipping } from "../storage/remote/shipping.ts";
import { Store } from "../storage/store.ts";
import { uiLink } from "../storage/ui-link.ts";
import { responseIn } from "../tape/request-events.ts";
import { printAllowed, printDivergence } from "./print/divergence.ts";
import { inert, say, warn } from "./terminal.ts";

/** The actions of `record`, `replay`, `fork` and `resume`. They speak on stderr only. */

interface Flags {
  name?: string;
  tag?: string[];
  policy?: string;
  proxy?: boolean;
  redact?: string[];
  ignoreField?: string[];
  ignoreFile?: string[];
  files?: "today" | "recorded";
  report?: string;
  runTools?: boolean;
  ignoreStdout?: boolean;
  realtime?: boolean;
  result?: { value: Json };
  rerun?: boolean;
}

interface ForkFlags extends Flags {
  at: number | "divergence";
  live?: ForkRequest["live"];
  fail?: string;
  model?: string;
  system?: string;
  times?: number;
}

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const MIRRORED_SIGNALS: string[] = [...STOP_SIGNALS, "SIGKILL"];

export async function record(command: string[], flags: Flags): Promise<void> {
  const options = launchOptions(command, flags);
  const redact = Object.fromEntries(
    (flags.redact ?? []).map((source, index) => [`pattern-${index + 1}`, source]),
  );
  const launched = await reported(flags, () => recordProgram({ ...options, tags: flags.tag, redact }));
  const [id] = launched.runs;
  const { requests } = launched;
  if (requests) {
    say(`recorded ${plural(requests.length, "request")} that called a model. See them: retake list`);
  } else if (id) {
    const where = uiLink(options.store, { run: id }) ?? `retake show ${id}`;
    say(`recorded ${id}${ending(launched)}. See it: ${where}`);
  }
  exitAs(launched);
}

export async function replay(run: string, command: string[], flags: Flags): Promise<void> {
  const options = launchOptions(command, flags);
  async function replayOnce(): Promise<Launched> {
    const launched = await replayProgram({ ...options, run });
    const [id = run] = launched.runs;
    printAllowed(launched.allowed);
    if (launched.divergence) printDivergence(options.store, launched.divergence, id);
    else if (launched.outcome === "interrupted")
      say(`the replay of ${id} was interrupted by ${launched.signal}.`);
    else say(`the replay of ${id} is identical.`);
    return launched;
  }
  exitAs(await reported(flags, replayOnce));
}

export async function fork(run: string, command: string[], flags: ForkFlags): Promise<void> {
  const { at, live, fail, model, system, times } = flags;
  const options = { ...launchOptions(command, flags), at, live, fail, model, system };
  // Pinned, since `last` and a name come to mean the first fork once it is made.
  const parent = findRun(options.store, run);
  async function forkOnce(): Promise<Launched> {
    const launched = announce("forked", options, parent, await forkProgram({ ...options, run: parent.path }));
    const [id] = launched.runs;
    if (id && live !== "all" && !flags.runTools) await offerFiles(options.store, id);
    return launched;
  }
  exitAs(await reported(flags, times === undefined ? forkOnce : () => repeat(times, forkOnce)));
}

export async function resume(run: string, command: string[], flags: Flags): Promise<void> {
  const options = launchOptions(command, flags);
  const parent = findRun(options.store, run);
  const resumeOnce = async () =>
    announce("resumed", options, parent, await resumeProgram({ ...options, run: parent.path }));
  exitAs(await reported(flags, resumeOnce));
}

/** A signal to this process ends the whole batch, whatever the program that is running makes of it. */
async function repeat(times: number, forkOnce: () => Promise<Launched>): Promise<Launched> {
  const runs: string[] = [];
  let sandbox = true;
  let allowed: Report["allowed"] = [];
  let received: NodeJS.Signals | undefined;
  function note(signal: NodeJS.Signals): void {
    received = signal;
  }
  for (const signal of STOP_SIGNALS) process.on(signal, note);
  try {
    for (let trial = 1; trial <= times; trial++) {
      say(`fork ${trial} of ${times}`);
      const launched = await forkOnce();
      runs.push(...launched.runs.slice(0, 1));
      sandbox &&= launched.sandbox;
      ({ allowed } = launched);
      if (launched.divergence) return { ...launched, runs, sandbox };
      // On Ctrl-C, the program may be seen to end before this process has handled its own signal.
      const signal = launched.signal === "SIGINT" ? launched.signal : received;
      if (signal)
        return {
          runs,
          outcome: "interrupted",
          divergence: null,
          sandbox,
          allowed,
          exitCode: 128 + os.signals[signal],
          signal,
        };
    }
    return { runs, outcome: "completed", divergence: null, sandbox, allowed, exitCode: EXIT.done };
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, note);
  }
}

function launchOptions(
  command: string[],
  { result, ignoreField, ignoreFile, redact: _sources, ...flags }: Flags,
) {
  return {
    ...flags,
    store: new Store(),
    command,
    result: result?.value,
    ignoreFields: ignoreField,
    ignoreFiles: ignoreFile,
    say: warn,
  };
}

/** Writes the `--report` file, also for a refusal that came before the program was started. */
async function reported({ report }: Flags, launch: () => Promise<Launched>): Promise<Launched> {
  if (!report) return launch();
  const write = ({ runs, outcome, divergence, sandbox, allowed }: Report) =>
    writeFileSync(report, `${JSON.stringify({ runs, outcome, divergence, sandbox, allowed }, null, 2)}\n`);
  // Found out now, rather than after the run has been paid for.
  if (!canWrite(report)) {
    throw new RetakeError("bad_usage", `Cannot write the report to ${report}`, {
      hint: "Give --report the path of a file, in a folder that exists and that you may write to.",
    });
  }
  try {
    const launched = await launch();
    write(launched);
    return launched;
  } catch (error) {
    if (error instanceof RetakeError && error.code === "refused")
      write({ runs: [], outcome: "refused", divergence: null, sandbox: false, allowed: [] });
    throw error;
  }
}

function canWrite(file: string): boolean {
  try {
    const existing = statSync(file, { throwIfNoEntry: false });
    accessSync(existing ? file : dirname(file), constants.W_OK);
    return !existing?.isDirectory();
  } catch {
    return false;
  }
}

function announce(
  verb: "forked" | "resumed",
  { store }: { store: Store },
  parent: FoundRun,
  launched: Launched,
): Launched {
  const run = parent.id ?? parent.path;
  const [id] = launched.runs;
  printAllowed(launched.allowed);
  if (launched.divergence) printDivergence(store, launched.divergence, readHeader(parent.path).id);
  if (id) {
    printResponse(store, id);
    const link = parent.id && uiLink(store, { run: parent.id, comparedWith: id });
    say(`${verb} ${id}${ending(launched)}. Compare: ${link ?? shellLine(["retake", "diff", run, id])}`);
  } else if (launched.outcome === "interrupted") {
    say(`interrupted by ${launched.signal} before anything ran live, so no run was made.`);
  }
  const { applied } = launched;
  if (applied?.count) say(`applied its changes to ${plural(applied.count, "file")} in ${applied.folder}`);
  else if (applied) say(`${applied.folder} has its files already.`);
  return launched;
}

/** The response to a forked request went to nobody, and is what its user wants to see. */
function printResponse(store: Store, id: string): void {
  if (readHeader(store.tapePath(id)).process?.entry !== "request") return;
  const tape = store.open(id);
  try {
    const output = [...tape.events()].find((event) => event.type === "run.output");
    const { status, body } = (output && responseIn(output)) ?? {};
    if (body?.text) process.stdout.write(`${inert(body.text).trimEnd()}\n`);
    say(status ? `the server answered with status ${status}.` : "the server gave no response.");
  } finally {
    tape.close();
  }
}

/** A fork's changes were private, and are gone from its view by now. */
async function offerFiles(store: Store, id: string): Promise<void> {
  const { ChangedFiles } = await import("../services/files.ts");
  const { size } = new Set(new ChangedFiles(store, id).list().map(({ path }) => path));
  if (size === 0) return;
  say(
    `it changed ${plural(size, "file")} in a private view. See them: retake files ${id} --patch. Keep them: retake files ${id} --apply`,
  );
}

function ending({ outcome, exitCode, signal }: Launched): string {
  if (outcome === "completed") return "";
  if (outcome === "failed") return ` (failed with exit code ${exitCode})`;
  return signal ? ` (interrupted by ${signal})` : ` (${outcome})`;
}

/** A program that a signal ended is mirrored by the same signal, so that shells and supervisors see no difference. */
function exitAs({ exitCode, signal }: Launched): void {
  process.exitCode = exitCode;
  if (!signal || !MIRRORED_SIGNALS.includes(signal)) return;
  finishShipping();
  process.kill(process.pid, signal);
}
