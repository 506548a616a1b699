// The supervisor: the Node program that starts a command which is not wholly Node, and whose run holds that command's
// steps. Recording, replay and forks then need no special case for other languages. Built as dist/supervisor.js.
import spawn from "cross-spawn";
import { EXIT } from "../../base/errors.ts";
import { filesOf } from "../../node/files/run-files.ts";
import { familyOf } from "../../node/process/family.ts";
import { RedirectCapture } from "../../node/process/redirects.ts";
import { inScope, processScope, unobserved } from "../../node/scope.ts";
import { runningChildren } from "../../node/system-clock.ts";
import { cannotStart, FORWARDED_SIGNALS } from "../program/spawn.ts";
import { readSpec, SPEC_VARIABLE } from "../spec.ts";
import { WorkDir } from "../work-dir.ts";

const STDOUT = 1;

const command = process.argv.slice(2);
const [file = "", ...args] = command;
const scope = processScope();
const family = scope && familyOf(scope.run);
if (!scope || !family) throw new Error("Only `retake` starts its supervisor");
const workDir = unobserved(() => readSpec(process.env[SPEC_VARIABLE] ?? "")).launcher?.workDir;

const program = family.serve({ scope: () => scope, command, cwd: process.cwd(), env: process.env });
const capture = new RedirectCapture(new Map([[STDOUT, STDOUT]]));
// A terminal is left to the program, so what it printed there is not on the tape.
const isRecorded = scope.read("proxy pipes stdout", () => capture.replacements.has(STDOUT));
const onExit = filesOf(scope)?.beforeCommand(scope);
const stdout = capture.replacements.get(STDOUT) ?? "inherit";
const child = unobserved(() =>
  spawn(file, args, { env: program.env, stdio: ["inherit", stdout, "inherit"] }),
);
capture.release();
runningChildren.add(child);

/** A signal that the launcher did not pass on was sent to the whole process group, so the command has it already. */
const forward = (signal: NodeJS.Signals) => {
  const isForCommand = workDir === undefined || new WorkDir(workDir).takeForwarded(signal);
  if (isForCommand || !scope.run.strategy.isLive) unobserved(() => child.kill(signal));
};
for (const signal of FORWARDED_SIGNALS) process.on(signal, forward);

child.on("error", (error) => {
  const { message, hint } = cannotStart(file, undefined, error);
  process.stderr.write(`retake: ${message}\n${hint}\n`);
  process.exit(EXIT.badInput);
});

child.on("exit", async (code, signal) => {
  runningChildren.delete(child);
  for (const name of FORWARDED_SIGNALS) process.off(name, forward);
  await capture.settled();
  onExit?.();
  program.close();
  if (signal) return void unobserved(() => process.kill(process.pid, signal));
  const own = program.ownOutput?.();
  const output = own ? [{ bytes: own }] : isRecorded ? capture.output() : [];
  for (const { bytes } of output) inScope(scope, () => family.printed(bytes));
  process.exitCode = code ?? EXIT.ownFault;
});
