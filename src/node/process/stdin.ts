import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { attempt } from "../../base/attempt.ts";
import type { StdioReplay } from "../../engine/replay/stdio.ts";
import type { Run, Step } from "../../engine/run.ts";
import type { PasswordKeys } from "../../engine/terminal/password.ts";
import { type Look, Terminal, terminalVariables } from "../../engine/terminal/terminal.ts";
import { onFirstUse, wrapMethod } from "../platform.ts";
import { currentScope, inScope, unobserved } from "../scope.ts";
import type { ImitatedTerminal } from "./imitated-terminal.ts";
import { settingsOf } from "./terminal-mode.ts";

/** Names a file in which a process tells the pseudo-terminal above it that it records the keys itself. */
export const READER_VARIABLE = "RETAKE_TERMINAL_READER";
const STDIN_FD = 0;
const LINE_FEED = 0x0a;
const ASTERISK = 0x2a;

/** What is known of a process's terminal: from its first use of standard input, and on replay from its start. */
export interface OwnTerminal {
  /** It is there from the start, since a prompt may be printed before the input is first used. */
  password: PasswordKeys;
  terminal?: Terminal;
  imitation?: ImitatedTerminal;
}

/** Records standard input as the program receives it, and feeds it back on replay. */
export function watchStdin(run: Run, replay: StdioReplay | undefined, own: OwnTerminal): void {
  onFirstUse(process, "stdin", (stdin) => {
    own.terminal ??= new Terminal(run, lookOf(stdin), own.password);
    watchStream(run, replay, stdin, own.terminal);
    if (replay) serve(replay, stdin, own.terminal, own.imitation);
  });
  watchSynchronousReads();
  syncBuiltinESMExports();
}

function lookOf(stdin: NodeJS.ReadStream): Look {
  const { isTTY, columns, rows } = process.stdout;
  const look = { stdinIsTty: stdin.isTTY === true, stdoutIsTty: isTTY === true, columns, rows };
  if (!look.stdinIsTty) return look;
  return { ...look, stderrIsTty: process.stderr.isTTY === true, variables: terminalVariables(process.env) };
}

function watchStream(
  run: Run,
  replay: StdioReplay | undefined,
  stdin: NodeJS.ReadStream,
  terminal: Terminal,
): void {
  // Input that a tool reads belongs to that tool, and is skipped with it.
  let readingTool: Step | undefined;
  stdin.on("newListener", (event) => {
    if (event !== "data" && event !== "readable") return;
    readingTool = currentScope()?.tool;
    const file = stdin.isTTY && process.env[READER_VARIABLE];
    if (file) unobserved(() => attempt(() => fs.writeFileSync(file, String(process.pid))));
    replay?.notify();
  });
  if (stdin.isTTY)
    process.stdout.on("resize", () => terminal.resized(process.stdout.columns, process.stdout.rows));

  wrapMethod(stdin, "push", (original) => {
    return function push(this: unknown, chunk: Buffer | null, ...rest: unknown[]): unknown {
      const tool = readingTool?.isOpen ? readingTool.n : undefined;
      if (chunk && stdin.isTTY) terminal.typed(chunk, stdin.isRaw ? "raw" : lineMode(replay), tool);
      else run.recorder?.stdin(chunk, tool);
      return inScope(run.root, () => original.call(this, chunk, ...rest));
    };
  });
}

/** Node cannot turn off the echo by itself, but a program may have `stty` do so. */
function lineMode(replay: StdioReplay | undefined): "line" | "hidden" {
  return !replay?.servesInput && settingsOf(STDIN_FD).mode === "hidden" ? "hidden" : "line";
}

/** The real input is left unread until the run goes live. */
function serve(
  recorded: StdioReplay,
  stdin: NodeJS.ReadStream,
  terminal: Terminal,
  imitation: ImitatedTerminal | undefined,
): void {
  let postponed: (() => void) | undefined;
  wrapMethod(stdin, "_read", (original) => {
    return function _read(this: unknown, size: number): void {
      if (recorded.servesInput) postponed = () => original.call(this, size);
      else original.call(this, size);
    };
  });
  const isListening = () => stdin.listenerCount("data") + stdin.listenerCount("readable") > 0;
  const push = (bytes: Buffer | null) => void stdin.push(bytes);
  const keyboard = imitation && {
    terminal,
    isListening,
    push,
    accepts: (mode: string) => mode !== "raw" || stdin.isRaw,
    isBusy: () => false,
    resize: (columns: number, rows: number) => imitation.resize(columns, rows),
  };
  function release(): void {
    const missed = terminal.handOver();
    if (missed.length > 0) unobserved(() => process.stdout.write(missed));
    imitation?.release();
    postponed?.();
  }
  recorded.attach({ isListening, push, release, keyboard: stdin.isTTY ? keyboard : undefined }, undefined);
}

function watchSynchronousReads(): void {
  function read<Value>(site: string, produce: () => Value): Value {
    const scope = currentScope();
    return scope ? scope.read(site, produce) : produce();
  }

  wrapMethod(fs, "readFileSync", (original) => (path: unknown, ...rest: unknown[]) => {
    const isStdin = path === STDIN_FD || path === "/dev/stdin";
    return isStdin ? read("stdin readFileSync", () => original(path, ...rest)) : original(path, ...rest);
  });

  wrapMethod(fs, "readSync", (original) => (fd: number, buffer: Uint8Array, ...rest: unknown[]) => {
    if (fd !== STDIN_FD || !(buffer instanceof Uint8Array)) return original(fd, buffer, ...rest);
    const offset = Number(
      (typeof rest[0] === "object" ? (rest[0] as fs.ReadSyncOptions)?.offset : rest[0]) ?? 0,
    );
    let password: Uint8Array | undefined;
    const bytes = read("stdin readSync", () => {
      const isHidden = process.getBuiltinModule("node:tty").isatty(fd) && settingsOf(fd).mode === "hidden";
      const input = buffer.subarray(offset, offset + Number(original(fd, buffer, ...rest)));
      if (isHidden) password = input;
      return isHidden ? input.map((byte) => (byte === LINE_FEED ? byte : ASTERISK)) : input;
    });
    if (!password) buffer.set(bytes, offset);
    return bytes.length;
  });
}
