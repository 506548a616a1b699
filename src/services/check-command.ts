import { spawn } from "node:child_process";
import { RetakeError } from "../base/errors.ts";
import { commandInView, type ShellCommand } from "../launch/files/private-command.ts";
import type { FolderWrites } from "../launch/files/write-entries.ts";
import { noTemporaryFolder, WorkDir } from "../launch/work-dir.ts";
import type { Store } from "../storage/store.ts";

/** A shell's exit codes for a command that it cannot execute, or cannot find. */
const NOT_RUNNABLE = [126, 127];

export interface Checked {
  run: string;
  stdout: string;
  exitCode: number;
}

export interface CheckOptions {
  store: Store;
  /** What the check finds in place of the real working folder. */
  view?: FolderWrites | undefined;
  env?: NodeJS.ProcessEnv | undefined;
  signal?: AbortSignal | undefined;
}

export interface CheckResult {
  passed: boolean;
  /** What the check printed, on either stream. */
  output: string;
  /** The signal that ended it, if any. */
  signal: NodeJS.Signals | null;
}

/** Runs the user's check on a run. Recorded text goes to its standard input, and never into the command line. */
export async function runCheck(check: string, checked: Checked, options: CheckOptions): Promise<CheckResult> {
  const { view, store } = options;
  if (!view) return run(check, { file: check, args: [], shell: true, cwd: process.cwd() }, checked, options);
  const workDir = WorkDir.create();
  if (!workDir) throw noTemporaryFolder();
  try {
    const command = commandInView(check, view, { scratch: workDir.path, store: store.dir });
    return await run(check, command, checked, options).finally(command.finish);
  } finally {
    workDir.remove();
  }
}

function run(
  check: string,
  command: ShellCommand,
  checked: Checked,
  options: CheckOptions,
): Promise<CheckResult> {
  const { file, args, shell, cwd } = command;
  const env = {
    ...process.env,
    ...options.env,
    RETAKE_RUN: checked.run,
    RETAKE_EXIT_CODE: String(checked.exitCode),
    RETAKE_DIR: options.store.dir,
  };
  const child = spawn(file, args, { shell, cwd, env, signal: options.signal });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      output += text;
    });
  }
  // A check may exit before it has read all its input, as `grep -q` does.
  child.stdin.on("error", () => {});
  child.stdin.end(checked.stdout);

  return new Promise((resolve, reject) => {
    child.on("error", (error) =>
      options.signal?.aborted ? resolve({ passed: false, output, signal: "SIGTERM" }) : reject(error),
    );
    child.on("close", (code, signal) => {
      if (code !== null && NOT_RUNNABLE.includes(code)) reject(new CheckNotRunnable(check, output));
      else resolve({ passed: code === 0, output, signal });
    });
  });
}

/** Ends a search or a suite at once, since such a check would fail every run. */
export class CheckNotRunnable extends RetakeError {
  constructor(check: string, output: string) {
    super("bad_usage", `The check \`${check}\` could not be run: ${output.trim()}`, {
      hint: "--check takes a shell command that reads a run's stdout, and exits 0 if the run is good.",
    });
  }
}
