import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import type { Session } from "../../engine/session.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope } from "../scope.ts";
import { callSite } from "./call-site.ts";

const STDOUT_FD = 1;

/** Notes what the program prints. The stream itself is untouched, so a terminal stays a terminal. */
export function watchStdout(session: Session): void {
  function note(chunk: unknown, encoding: unknown): void {
    const scope = currentScope();
    // What a tool prints is left out, since replay skips the tool.
    const bytes = scope?.session === session && !scope.tool ? toBytes(chunk, encoding) : undefined;
    if (!bytes) return;
    session.scanSecrets();
    session.recorder?.stdout(bytes);
    session.player?.surroundings.printed(bytes);
  }

  onFirstUse("stdout", (stdout) => {
    wrapMethod(stdout, "write", (original) => {
      return function write(this: unknown, chunk: unknown, ...rest: unknown[]): unknown {
        note(chunk, rest[0]);
        return original.call(this, chunk, ...rest);
      };
    });
  });

  // Only the application's own writes: the stream makes these calls too, and a logger's lines hold the real time.
  for (const name of ["writeSync", "writeFileSync"] as const) {
    wrapMethod(fs, name, (original) => {
      return function wrapper(target: unknown, ...rest: unknown[]): unknown {
        const isStdout = target === STDOUT_FD || target === "/dev/stdout";
        const result = original(target, ...rest);
        if (isStdout && callSite(wrapper, "timer") !== undefined) note(rest[0], undefined);
        return result;
      };
    });
  }
  syncBuiltinESMExports();
}

/** Node creates these streams on first use, and creating one has effects of its own. */
export function onFirstUse<Name extends "stdin" | "stdout">(
  name: Name,
  patch: (stream: NodeJS.Process[Name]) => void,
): void {
  const descriptor = Object.getOwnPropertyDescriptor(process, name);
  let isPatched = false;
  Object.defineProperty(process, name, {
    ...descriptor,
    get(): unknown {
      const stream: NodeJS.Process[Name] = descriptor?.get?.call(process);
      if (!isPatched) {
        isPatched = true;
        patch(stream);
      }
      return stream;
    },
  });
}

function toBytes(chunk: unknown, encoding: unknown): Buffer | undefined {
  if (chunk instanceof Uint8Array) return Buffer.from(chunk);
  if (typeof chunk !== "string") return undefined;
  return Buffer.from(chunk, typeof encoding === "string" && Buffer.isEncoding(encoding) ? encoding : "utf8");
}
