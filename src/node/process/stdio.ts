import fs from "node:fs";
import { isMainThread } from "node:worker_threads";
import { attempt } from "../../base/attempt.ts";
import type { StdioReplay } from "../../engine/replay/stdio.ts";
import type { Run } from "../../engine/run.ts";
import { PasswordKeys } from "../../engine/terminal/password.ts";
import { restoreVariables, Terminal } from "../../engine/terminal/terminal.ts";
import { unobserved } from "../scope.ts";
import { beforeExitAtOnce } from "./exit.ts";
import { ImitatedTerminal } from "./imitated-terminal.ts";
import { type OwnTerminal, watchStdin } from "./stdin.ts";
import { watchStdout } from "./stdout.ts";

export interface Stdio {
  /** Counts bytes that reach stdout in another way as printed. */
  printed(bytes: Uint8Array): void;
  /** The process is about to exit. */
  end(): void;
}

/** Records a process's standard streams, and on replay serves and compares them. */
export function watchStdio(run: Run, replay: StdioReplay | undefined): Stdio {
  const recorded = isMainThread ? replay?.terminalOf(undefined) : undefined;
  const look = recorded?.pty ? undefined : recorded;
  const password = new PasswordKeys(run.scrubber.secrets);
  const own: OwnTerminal = look
    ? { password, imitation: new ImitatedTerminal(look), terminal: new Terminal(run, look, password) }
    : { password };
  if (look?.stdinIsTty) {
    const isOnTerminal = fs.fstatSync(1).isCharacterDevice();
    restoreVariables(process.env, look);
    beforeExitAtOnce.add(
      () => isOnTerminal && unobserved(() => attempt(() => fs.writeSync(1, own.terminal?.reset() ?? ""))),
    );
  }
  if (isMainThread) watchStdin(run, replay, own);
  const printed = watchStdout(run, replay, own);
  function end(): void {
    const lastLine = own.terminal?.lastLine();
    if (lastLine) run.recorder?.stdout(Buffer.from(lastLine));
  }
  return { printed, end };
}
