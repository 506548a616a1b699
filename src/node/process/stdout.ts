import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import type { StdioReplay } from "../../engine/replay/stdio.ts";
import type { Run } from "../../engine/run.ts";
import { callSite } from "../call-site.ts";
import { onFirstUse, wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";

const STDOUT_FD = 1;

/**
 * Records what the program prints. The stream is not replaced, so the program still sees its terminal. Returns a
 * function for output that reaches stdout in another way.
 */
export function watchStdout(run: Run, replay: StdioReplay | undefined): (bytes: Uint8Array) => void {
  function note(chunk: unknown, encoding?: unknown): void {
    const scope = currentScope();
    // What a tool prints is left out, since replay skips the tool.
    const bytes = scope?.run === run && !scope.tool ? toBytes(chunk, encoding) : undefined;
    if (!bytes) return;
    run.scanSecrets();
    run.recorder?.stdout(bytes);
    replay?.printed(bytes);
  }

  onFirstUse(process, "stdout", (stdout) => {
    wrapMethod(stdout, "write", (original) => {
      return function write(this: unknown, chunk: unknown, ...rest: unknown[]): unknown {
        note(chunk, rest[0]);
        return original.call(this, chunk, ...rest);
      };
    });
  });

  // Only the application's own calls count: `process.stdout` makes them too, and a logger's lines hold the real time.
  for (const name of ["writeSync", "writeFileSync"] as const) {
    wrapMethod(fs, name, (original) => {
      return function wrapper(target: unknown, ...rest: unknown[]): unknown {
        const isStdout = target === STDOUT_FD || target === "/dev/stdout";
        const result = original(target, ...rest);
        if (isStdout && callSite(wrapper, "timer") !== undefined) note(rest[0]);
        return result;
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
