import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { Socket } from "node:net";
import { attempt } from "../../base/attempt.ts";
import type { CommandExit } from "../../engine/kinds/process.ts";
import type { Scope } from "../../engine/run.ts";
import { realClearTimeout, realSetTimeout } from "../../node/platform.ts";
import type { Relay, Start } from "../../node/process/family.ts";
import { inScope, unobserved } from "../../node/scope.ts";

const { O_RDWR, O_WRONLY, O_NONBLOCK } = fs.constants;
const REOPEN_MS = 20;

/**
 * Gives a program that is not Node this process's piped or redirected input, which is so recorded and served like
 * any Node program's. The pipe is a named one, since Node's own are sockets, on which opening `/dev/stdin` fails.
 */
export class PipeRelay implements Relay {
  readonly hasStdout = false;
  readonly #scope: Scope;
  readonly #path: string;
  readonly #reader: number;
  readonly #writer: Socket;
  #reopening: NodeJS.Timeout | undefined;
  #isClosed = false;

  /** Call it outside any recorded scope. `path` is free for the pipe. */
  constructor(scope: Scope, path: string) {
    execFileSync("mkfifo", [path], { env: { PATH: `/usr/bin:/bin:${process.env.PATH}` }, stdio: "ignore" });
    // With both ends held, opening either one does not block.
    const both = fs.openSync(path, O_RDWR);
    this.#scope = scope;
    this.#path = path;
    this.#reader = fs.openSync(path, "r");
    this.#writer = new Socket({ fd: fs.openSync(path, O_WRONLY), readable: false });
    this.#writer.on("error", () => {}).on("close", () => this.#reopen());
    fs.closeSync(both);
  }

  prepare(start: Start): Start {
    return { ...start, stdio: start.stdio.with(0, this.#reader) };
  }

  started(): void {
    fs.closeSync(this.#reader);
    inScope(this.#scope, () =>
      process.stdin.on("error", this.#end).on("end", this.#end).pipe(this.#writer, { end: false }),
    );
  }

  close(exit: CommandExit): CommandExit {
    this.#isClosed = true;
    if (this.#reopening) realClearTimeout(this.#reopening);
    process.stdin.off("error", this.#end).off("end", this.#end).unpipe(this.#writer).pause();
    this.#writer.destroy();
    return exit;
  }

  output(): [] {
    return [];
  }

  readonly #end = (): void => void this.#writer.write("", () => this.#writer.destroy());

  /** On Linux, opening `/dev/stdin` waits for a writer, also when all the input has been written. */
  #reopen(): void {
    if (this.#isClosed) return;
    unobserved(() => {
      attempt(() => fs.closeSync(fs.openSync(this.#path, O_WRONLY | O_NONBLOCK)));
      this.#reopening = realSetTimeout(() => this.#reopen(), REOPEN_MS).unref();
    });
  }
}
