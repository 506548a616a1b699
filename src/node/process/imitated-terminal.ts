import type { Look } from "../../engine/terminal/terminal.ts";
import { onFirstUse, wrapMethod } from "../platform.ts";

/** Makes this process's streams look as they did when it was recorded, whatever they are now. */
export class ImitatedTerminal {
  readonly #look: Look;
  readonly #outputs: NodeJS.WriteStream[] = [];
  /** What gives each real terminal back to the program. */
  readonly #releases: (() => void)[] = [];
  #isReleased = false;

  constructor(look: Look) {
    const isTty = [look.stdinIsTty, look.stdoutIsTty, look.stderrIsTty];
    this.#look = { ...look };
    onFirstUse(process, "stdin", (stdin) => this.#imitateInput(stdin));
    onFirstUse(process, "stdout", (stdout) => this.#imitateOutput(stdout, look.stdoutIsTty));
    if (look.stderrIsTty) onFirstUse(process, "stderr", (stderr) => this.#imitateOutput(stderr, true));
    wrapMethod(
      process.getBuiltinModule("node:tty"),
      "isatty",
      (isatty) => (fd: number) => isTty[fd] ?? isatty(fd),
    );
  }

  resize(columns: number, rows: number): void {
    Object.assign(this.#look, { columns, rows });
    for (const output of this.#outputs) Object.assign(output, { columns, rows }).emit("resize");
    process.emit("SIGWINCH", "SIGWINCH");
  }

  /** A person takes over, so the real terminal gets the program's mode, and the program the real size. */
  release(): void {
    this.#isReleased = true;
    for (const release of this.#releases.splice(0)) release();
  }

  #imitateInput(stdin: NodeJS.ReadStream): void {
    const setRealMode = stdin.isTTY ? stdin.setRawMode.bind(stdin) : undefined;
    Object.assign(stdin, {
      isTTY: this.#look.stdinIsTty || undefined,
      isRaw: false,
      setRawMode: (isRaw: boolean) =>
        (this.#isReleased && setRealMode?.(isRaw)) || Object.assign(stdin, { isRaw }),
    });
    // A file has neither.
    stdin.ref ??= () => stdin;
    stdin.unref ??= () => stdin;
    this.#releases.push(() => stdin.isRaw && setRealMode?.(true));
  }

  #imitateOutput(output: NodeJS.WriteStream, isTty: boolean): void {
    const { columns, rows } = this.#look;
    const { prototype } = process.getBuiltinModule("node:tty").WriteStream;
    const { cursorTo, moveCursor, clearLine, clearScreenDown, getWindowSize, getColorDepth, hasColors } =
      prototype;
    if (output.isTTY && isTty) {
      if (this.#isReleased) return;
      // Node calls this on SIGWINCH.
      const real = output as typeof output & { _refreshSize?(): void };
      real._refreshSize = () => {};
      this.#releases.push(
        () => delete real._refreshSize && Reflect.get(prototype, "_refreshSize").call(real),
      );
    }
    Object.assign(output, { isTTY: isTty || undefined, columns, rows });
    if (!isTty) return;
    Object.assign(output, {
      cursorTo,
      moveCursor,
      clearLine,
      clearScreenDown,
      getWindowSize,
      getColorDepth,
      hasColors,
    });
    this.#outputs.push(output);
  }
}
