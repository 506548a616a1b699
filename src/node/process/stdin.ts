import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import type { StdioReplay } from "../../engine/replay/stdio.ts";
import type { Run, Step } from "../../engine/run.ts";
import type { TerminalEvent } from "../../tape/events.ts";
import { onFirstUse, wrapMethod } from "../platform.ts";
import { currentScope, inScope } from "../scope.ts";

const STDIN_FD = 0;

/** Records standard input as the program receives it, and feeds it back on replay. */
export function watchStdin(run: Run, replay: StdioReplay | undefined): void {
  onFirstUse(process, "stdin", (stdin) => watchStream(run, replay, stdin));
  watchSynchronousReads();
  syncBuiltinESMExports();
}

function watchStream(run: Run, replay: StdioReplay | undefined, stdin: NodeJS.ReadStream): void {
  const { recorder } = run;
  const terminal = replay?.terminal;
  if (terminal && !recorder) restoreTerminal(terminal, stdin);
  const { isTTY, columns } = process.stdout;
  recorder?.write({
    type: "terminal",
    stdinIsTty: stdin.isTTY === true,
    stdoutIsTty: isTTY === true,
    columns,
  });

  // Input that a tool reads belongs to that tool, and is skipped with it.
  let readingTool: Step | undefined;
  stdin.on("newListener", (event) => {
    if (event !== "data" && event !== "readable") return;
    readingTool = currentScope()?.tool;
    replay?.notify();
  });

  wrapMethod(stdin, "push", (original) => {
    return function push(this: unknown, chunk: Uint8Array | null, ...rest: unknown[]): unknown {
      const tool = readingTool?.isOpen ? readingTool : undefined;
      recorder?.stdin(chunk, tool?.n);
      return inScope(run.root, () => original.call(this, chunk, ...rest));
    };
  });
  if (replay) serve(replay, stdin);
}

/** The real input is left unread until the run goes live. */
function serve(recorded: StdioReplay, stdin: NodeJS.ReadStream): void {
  let postponed: (() => void) | undefined;
  wrapMethod(stdin, "_read", (original) => {
    return function _read(this: unknown, size: number): void {
      if (recorded.servesInput) postponed = () => original.call(this, size);
      else original.call(this, size);
    };
  });
  recorded.input = {
    isListening: () => stdin.listenerCount("data") + stdin.listenerCount("readable") > 0,
    push: (bytes) => stdin.push(bytes),
    release: () => postponed?.(),
  };
}

/** `readline` echoes and redraws only on a terminal, so the streams must report what they did when recorded. */
function restoreTerminal(
  { stdinIsTty, stdoutIsTty, columns }: TerminalEvent,
  stdin: NodeJS.ReadStream,
): void {
  Object.assign(stdin, { isTTY: stdinIsTty || undefined, setRawMode: () => stdin });
  if (stdoutIsTty && !process.stdout.isTTY) {
    const { WriteStream } = process.getBuiltinModule("node:tty");
    const { cursorTo, moveCursor, clearLine, clearScreenDown } = WriteStream.prototype;
    Object.assign(process.stdout, { cursorTo, moveCursor, clearLine, clearScreenDown });
  }
  Object.assign(process.stdout, { isTTY: stdoutIsTty || undefined, columns });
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
    const bytes = read("stdin readSync", () => {
      return buffer.subarray(offset, offset + Number(original(fd, buffer, ...rest)));
    });
    buffer.set(bytes, offset);
    return bytes.length;
  });
}
