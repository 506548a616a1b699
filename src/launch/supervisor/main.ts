// The supervisor: the Node program that starts a command which is not wholly Node, and whose run holds that command's
// steps. Recording, replay and forks then need no special case for other languages. Built as dist/supervisor.js.
import type { SpawnOptions } from "node:child_process";
import spawn from "cross-spawn";
import { EXIT } from "../../base/errors.ts";
import { filesOf } from "../../node/files/run-files.ts";
import { nextTurn } from "../../node/platform.ts";
import { familyOf } from "../../node/process/family.ts";
import { RedirectCapture } from "../../node/process/redirects.ts";
import { inScope, processScope, unobserved } from "../../node/scope.ts";
import { runningChildren } from "../../node/system-clock.ts";
import { blockUntilIdle, processTree, signalAll } from "../program/process-tree.ts";
import { cannotStart, FORWARDED_SIGNALS } from "../program/spawn.ts";
import { withRootsInVariable } from "../proxy/curl.ts";
import { readSpec, SPEC_VARIABLE } from "../spec.ts";
import { WorkDir } from "../work-dir.ts";

const STDOUT = 1;
/** How long a replayed signal waits for a command that stays busy. */
const MAX_CATCH_UP_MS = 500;
/** A closed socket takes a turn of the event loop to report it, and so does each layer above: TLS, HTTP/2, a stream. */
const MAX_CLOSING_TURNS = 16;

const { command, env } = unobserved(() => withRootsInVariable(process.argv.slice(2), process.env));
const [file = ""] = command;
const scope = processScope();
const family = scope && familyOf(scope.run);
if (!scope || !family) throw new Error("Only `retake` starts its supervisor");
const workDir = unobserved(() => readSpec(process.env[SPEC_VARIABLE] ?? "")).controller?.workDir;

const program = family.serve({ scope: () => scope, command, cwd: process.cwd(), env });
const redirects = new Map([[STDOUT, STDOUT]]);
let tried: RedirectCapture | undefined;
const isPiped = scope.read("proxy pipes stdout", () => {
  tried = new RedirectCapture(redirects);
  return tried.replacements.has(STDOUT);
});
// A program that was recorded with a pipe gets one again, also on a terminal.
const capture = tried ?? new RedirectCapture(isPiped ? redirects : new Map(), { capturesTerminal: true });
const relay = family.relayInput({
  scope,
  command,
  cwd: process.cwd(),
  env: program.env,
  inherited: [true, true, true],
});
const onExit = filesOf(scope)?.beforeCommand(scope);
const plain = {
  command,
  env: program.env,
  stdio: ["inherit", capture.replacements.get(STDOUT) ?? "inherit", "inherit"],
};
const {
  command: [started = "", ...args],
  ...options
} = relay?.prepare(plain) ?? plain;
const child = unobserved(() => spawn(started, args, options as SpawnOptions));
unobserved(() => relay?.started(child.pid));
capture.release();
runningChildren.add(child);

/**
 * A signal that the controller did not pass on was sent to the whole process group. So the command has it already,
 * unless it is on a terminal of its own, or the signal comes from the tape.
 */
const forward = (signal: NodeJS.Signals) => {
  const isForCommand = workDir === undefined || new WorkDir(workDir).takeForwarded(signal);
  const wasForCommand = scope.read(`${signal} is for the command`, () => isForCommand);
  const { isLive } = scope.run.strategy;
  // The command may have yet to take its last result, or to set its handler. A shell also ignores Ctrl-C if its
  // own command ends well in that moment.
  if (!isLive) unobserved(() => blockUntilIdle(child.pid, MAX_CATCH_UP_MS));
  if (relay?.kill) relay.kill(signal);
  else if (isLive ? isForCommand : wasForCommand) unobserved(() => child.kill(signal));
  else if (!isLive && runningChildren.has(child)) unobserved(() => signalAll(processTree(child.pid), signal));
};
for (const signal of FORWARDED_SIGNALS) process.on(signal, forward);

child.on("error", (error) => {
  const { message, hint } = cannotStart(file, undefined, error);
  process.stderr.write(`retake: ${message}\n${hint}\n`);
  process.exit(EXIT.badInput);
});

child.on("exit", async (ownCode, ownSignal) => {
  const exit = { code: ownCode, signal: ownSignal };
  const { code, signal } = relay?.close(exit) ?? exit;
  runningChildren.delete(child);
  await capture.settled();
  onExit?.();
  program.close();
  // The command's open calls get their ends when their sockets report that they are closed.
  for (let turn = 0; turn < MAX_CLOSING_TURNS && scope.run.openSteps.size > 0; turn++) await nextTurn();
  for (const name of FORWARDED_SIGNALS) process.off(name, forward);
  if (signal) {
    // A signal runs no exit handler, and a replay has yet to report.
    if (!scope.run.recorder) family.end();
    return void unobserved(() => process.kill(process.pid, signal));
  }
  const own = relay?.drewScreen ? undefined : program.ownOutput?.();
  const output = own ? [{ bytes: own }] : relay?.hasStdout ? relay.output() : capture.output();
  for (const { bytes } of output) inScope(scope, () => family.printed(bytes));
  if (!own && !isPiped && !relay?.hasStdout) family.printedUnseen();
  process.exitCode = code ?? EXIT.ownFault;
});
