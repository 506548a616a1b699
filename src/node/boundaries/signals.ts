import { ChildProcess } from "node:child_process";
import { wrapMethod } from "../platform.ts";
import { errnoOf, signalName } from "../process/command.ts";
import { familyOf, processesOf } from "../process/family.ts";
import { currentScope } from "../scope.ts";

/** `process.kill` checks its arguments and calls this, which returns 0 or a negative error number. */
const killable = process as NodeJS.Process & { _kill(pid: number, signal: number): number };

/** A signal to a child goes to its step. One to a process outside the run is blocked while a tape is followed. */
export function install(): void {
  // A function's run may find a child that was started before it.
  wrapMethod(ChildProcess.prototype, "kill", (original) => {
    return function kill(this: ChildProcess, signal?: string | number): unknown {
      const { pid, exitCode, signalCode } = this;
      const scope = currentScope();
      const isRunning = pid !== undefined && exitCode === null && signalCode === null;
      const isOutside = scope && isRunning && !familyOf(scope.run) && !processesOf(scope.run).has(pid);
      const target = `${signal ?? "SIGTERM"} to process ${pid}`;
      return isOutside && signal !== 0 && scope.blocked({ what: "signal", target })
        ? false
        : original.call(this, signal);
    };
  });

  wrapMethod(killable, "_kill", (original) => (given: number | string, signal: number) => {
    const scope = currentScope();
    const pid = Number(given);
    const send = () => original.call(process, pid, signal) as number;
    if (scope && familyOf(scope.run) && suspendsItself(pid, signal)) {
      // The shell takes the terminal back only once Retake has stopped too. A replay has the tape's SIGCONT next.
      return scope.run.strategy.isLive ? original.call(process, 0, signal) : 0;
    }
    if (!scope || pid === process.pid) return send();

    const { run } = scope;
    const known = processesOf(run).get(Math.abs(pid));
    // Signal 0 only asks whether the process exists. An id may differ in a fork, so a child's site has none.
    if (signal === 0) {
      const ask = typeof known === "function" ? () => known(0, pid < 0) : send;
      return scope.read(known ? "child exists" : `process ${pid} exists`, ask);
    }
    // A group may outlive its first process, which only the recording could see.
    if (typeof known === "function" || known === "real") {
      const result = known === "real" ? send() : known(signal, pid < 0);
      return pid < 0 ? scope.read("signal to a group", () => result) : result;
    }

    if ((known && run.strategy.followsTape) || familyOf(run)?.ancestors.includes(pid)) return send();
    const target = `${signalName(signal) ?? signal} to process ${pid}`;
    return scope.blocked({ what: "signal", target }) ? errnoOf("EPERM") : send();
  });
}

/** A program that reads raw keys does this on Ctrl-Z. */
function suspendsItself(pid: number, signal: number): boolean {
  const isOwnJob = pid === 0 || Math.abs(pid) === process.pid;
  const suspends = isOwnJob && /^SIG(TSTP|STOP)$/.test(signalName(signal) ?? "");
  return suspends && process.getBuiltinModule("node:tty").isatty(0);
}
