import { spawn } from "@lydell/node-pty";
import { onTestFinished } from "vitest";
import { BASE_ENV } from "./project.js";

const CURSOR_QUERY = "\x1b[6n";

/** Runs a command in a project on a real pseudo-terminal, which says that its cursor is in row 7. */
export function onTerminal(project, [file, ...args], env = {}) {
  const pty = spawn(file, args, {
    cwd: project.dir,
    env: { ...BASE_ENV, RETAKE_DIR: project.store, ...env },
    cols: 91,
    rows: 33,
  });
  onTestFinished(() => pty.kill("SIGKILL"));
  let seenUpTo = 0;
  let onOutput = () => {};
  const terminal = {
    output: "",
    exited: new Promise((resolve) => pty.onExit(({ exitCode }) => resolve(exitCode))),
    type: (keys) => pty.write(keys),
    resize: (columns, rows) => pty.resize(columns, rows),

    /** Resolves once `text` is shown, after what the last call waited for. */
    shows: (text) =>
      new Promise((resolve, reject) => {
        onOutput = () => {
          const at = terminal.output.indexOf(text, seenUpTo);
          if (at < 0) return;
          [seenUpTo, onOutput] = [at + text.length, () => {}];
          resolve();
        };
        onOutput();
        terminal.exited.then(() => reject(new Error(`"${text}" was never shown in:\n${terminal.output}`)));
      }),
  };
  pty.onData((text) => {
    terminal.output += text;
    if (text.includes(CURSOR_QUERY)) pty.write("\x1b[7;1R");
    onOutput();
  });
  return terminal;
}
