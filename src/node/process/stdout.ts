import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import type { StdioReplay } from "../../engine/replay/stdio.ts";
import type { Run } from "../../engine/run.ts";
import { callSite } from "../call-site.ts";
import { onFirstUse, wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";
import type { OwnTerminal } from "./stdin.ts";

const STDOUT_FD = 1;

/**
 * Records what the program prints. The stream is not replaced, so the program still sees its terminal. Returns a
 * function for output that reaches stdout in another way.
 */
export function watchStdout(
  run: Run,
  replay: StdioReplay | undefined,
  own: OwnTerminal,
): (bytes: Uint8Array) => void {
  function noteShown(chunk: unknown): void {
    if (typeof chunk === "string" || chunk instanceof Uint8Array) own.password.shown(chunk);
  }

  function note(chunk: unknown, encoding?: unknown): void {
    noteShown(chunk);
    const scope = currentScope();
    // What a tool prints is left out, since replay skips the tool.
    const bytes = scope?.run === run && !scope.tool ? toBytes(chunk, encoding) : undefined;
    if (!bytes) return;
    run.scanSecrets();
    const { terminal } = own;
    const lines = terminal?.isInteractive ? terminal.printed(bytes) : undefined;
    if (terminal?.isScreen && terminal.hasStdout) return;
    // A replay types the password at once, so it must not wait for the mask of each key.
    const isMask = own.password.isHoldingKeys && lines?.length === 0;
    // Any other print that ends no line is recorded too, since input and results wait for it.
    if (!isMask) run.recorder?.stdout(lines && terminal?.hasStdout ? Buffer.from(lines.join("")) : bytes);
    replay?.printed(bytes);
  }

  /** The bytes to write in place of `chunk`, where a replay keeps some of them from the user's terminal. */
  function filtered(chunk: unknown, encoding?: unknown): Buffer | undefined {
    const bytes = own.terminal?.isIntercepted ? toBytes(chunk, encoding) : undefined;
    return bytes && own.terminal?.filtered(bytes);
  }

  let isWriting = false;
  onFirstUse(process, "stdout", (stdout) => {
    wrapMethod(stdout, "write", (original) => {
      return function write(this: unknown, chunk: unknown, ...rest: unknown[]): unknown {
        note(chunk, rest[0]);
        isWriting = true;
        try {
          return original.call(this, filtered(chunk, rest[0]) ?? chunk, ...rest);
        } finally {
          isWriting = false;
        }
      };
    });
  });

  // A prompt for a password may go to stderr.
  onFirstUse(process, "stderr", (stderr) => {
    if (!stderr.isTTY) return;
    wrapMethod(stderr, "write", (original) => {
      return function write(this: unknown, chunk: unknown, ...rest: unknown[]): unknown {
        noteShown(chunk);
        return original.call(this, chunk, ...rest);
      };
    });
  });

  // Only the application's own calls count: `process.stdout` makes them too, and a logger's lines hold the real time.
  for (const name of ["writeSync", "writeFileSync"] as const) {
    wrapMethod(fs, name, (original) => {
      return function wrapper(target: unknown, ...rest: unknown[]): unknown {
        const isStdout = target === STDOUT_FD || target === "/dev/stdout";
        const shown = isStdout && !isWriting && rest.length === 1 ? filtered(rest[0]) : undefined;
        const result = shown ? original(target, shown) : original(target, ...rest);
        if (isStdout && callSite(wrapper, "timer") !== undefined) note(rest[0]);
        return shown && result !== undefined ? toBytes(rest[0], undefined)?.length : result;
      };
    });
  }
  syncBuiltinESMExports();
  return note;
}

function toBytes(chunk: unknown, encoding: unknown): Buffer | undefined {
  if (chunk instanceof Uint8Array) return Buffer.from(chunk);
  if (typeof chunk !== "string") return undefined;
  return Buffer.from(chunk, typeof encoding === "string" && Buffer.isEncoding(encoding) ? encoding : "utf8");
}
