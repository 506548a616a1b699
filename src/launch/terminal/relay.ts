import { fstatSync } from "node:fs";
import { basename, dirname } from "node:path";
import { isatty } from "node:tty";
import { attempt } from "../../base/attempt.ts";
import { messageOf } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import type { StdioReplay } from "../../engine/replay/stdio.ts";
import { findExecutable } from "../../node/commands/executables.ts";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import type { ProgramToRelay, Relay } from "../../node/process/family.ts";
import { unobserved } from "../../node/scope.ts";
import { packageOf } from "../../node/tooling.ts";
import type { Profile } from "../../storage/profile.ts";
import { isKnownAgent, terminalArguments } from "../profiles/profiles.ts";
import type { WorkDir } from "../work-dir.ts";
import { recordInput, restOfInputFile } from "./file-input.ts";
import { PipeRelay } from "./pipe-relay.ts";
import { TerminalRelay } from "./terminal-relay.ts";
import { currentLook, hasKeyboard } from "./user-terminal.ts";

/** Chooses how the input of a program that is not Node gets onto the tape, and back to the program. */

const SYSTEM_FOLDER = /^(\/usr)?\/s?bin$/;
const NO_PTY_HINT = "Retake has one for Linux with glibc and for macOS, among its optional packages.";

/** For a program that was recorded with `/dev/null` as its input, and must not wait on the user's. */
const NO_INPUT: Relay = {
  hasStdout: false,
  prepare: (start) => ({ ...start, stdio: start.stdio.with(0, "ignore") }),
  started() {},
  close: (exit) => exit,
  output: () => [],
};

/** What the relaying process knows of its run. */
interface Relaying {
  workDir: WorkDir | undefined;
  replay: StdioReplay | undefined;
  profiles: readonly Profile[] | undefined;
}

export function relayInput(
  program: ProgramToRelay,
  { workDir, replay, profiles }: Relaying,
): Relay | undefined {
  const { scope, inherited } = program;
  if (!inherited[0] || !workDir) return undefined;
  const served = !scope.run.strategy.isLive && replay?.serves(scope.tool) ? replay : undefined;
  const current = () =>
    unobserved(() => (takesInput(program, scope.tool?.n, profiles) ? inputKind() : "none"));
  const kind = scope.read("standard input", () => (served ? "none" : current()));
  if (kind === "empty" && served) return NO_INPUT;
  if (kind === "empty" || kind === "none") return undefined;

  const file = kind === "pipe" && !served ? unobserved(restOfInputFile) : undefined;
  if (file) return void recordInput(scope, file);

  const recorded = served?.terminalOf(scope.tool);
  if (served && kind === "terminal" && !recorded)
    return void served.refuse(
      "What was typed is not on the tape, since it was recorded with no pseudo-terminal",
    );
  return unobserved(() => {
    try {
      if (kind === "pipe") return new PipeRelay(scope, workDir.newScratchPath());
      const look = recorded ?? currentLook(inherited, program.env);
      const extraArguments = terminalArguments(program.command[0] ?? "", profiles);
      return new TerminalRelay({
        scope,
        look,
        extraArguments,
        replay: served,
        readerFile: workDir.newScratchPath(),
      });
    } catch (error) {
      const what = kind === "pipe" ? "named pipe" : "pseudo-terminal";
      const problem = `there is no ${what} here (${messageOf(error).split("\n")[0]})`;
      const hint = kind === "pipe" ? "" : ` ${NO_PTY_HINT}`;
      if (served) served.refuse(`The program's input cannot be replayed, since ${problem}.${hint}`);
      else scope.run.recorder?.write({ type: "gap", reason: `Its input was not recorded, since ${problem}` });
      warnOnce(`the program's input is not recorded, since ${problem}.${hint}`);
      return undefined;
    }
  });
}

/**
 * A relay reads input whether or not the program does. So among a Node program's commands it is only for one that
 * may be the agent that it launches: a package's own program, or a first command that is not one of the system's.
 * What is read from a pipe is lost to the Node program, so there the command must be known to be its agent.
 */
export function takesInput(
  { command, cwd, env }: Pick<ProgramToRelay, "command" | "cwd" | "env">,
  step: number | undefined,
  profiles: readonly Profile[] | undefined,
): boolean {
  const file = findExecutable(command[0] ?? "", { cwd, path: env.PATH ?? "" });
  // A Node program records its own input.
  if (file === undefined || firstWallOf(command, cwd, env).startsNode) return false;
  if (step === undefined) return true;
  if (inputKind() === "pipe" && !restOfInputFile())
    return isKnownAgent(file, profiles) || isOfLaunchedPackage(file);
  if (packageOf(file) !== "") return true;
  return step === 1 && (!SYSTEM_FOLDER.test(dirname(file)) || basename(file).startsWith("python"));
}

/** A package's binaries are in that package, or in one that is named after it, such as `NAME-linux-x64`. */
function isOfLaunchedPackage(file: string): boolean {
  const launched = packageOf(process.argv[1] ?? "");
  return launched !== "" && `${packageOf(file)}-`.startsWith(`${launched}-`);
}

function inputKind(): "terminal" | "pipe" | "empty" | "none" {
  if (hasKeyboard()) return "terminal";
  const stats = process.platform === "win32" ? undefined : attempt(() => fstatSync(0));
  if (stats?.isCharacterDevice() && !isatty(0)) return "empty";
  return stats && (stats.isFIFO() || stats.isSocket() || stats.isFile()) ? "pipe" : "none";
}
