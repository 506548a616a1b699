import { ChildProcess } from "node:child_process";
import { Worker } from "node:worker_threads";
import { callerFiles } from "../call-site.ts";
import { wrapMethod } from "../platform.ts";
import { familyOf } from "../process/family.ts";
import { currentScope, unobserved } from "../scope.ts";
import { isCompiler, packageOf } from "../tooling.ts";

/** pino writes its logs through this package's worker. */
const LOG_TRANSPORT = "thread-stream";

/** A function's workers and children follow no tape, so its replay must not give work to one that is already running. */
export function install(): void {
  guard(Worker.prototype, "postMessage", "a worker thread");

  // Node gives `send` to each child as it starts.
  wrapMethod(ChildProcess.prototype as unknown as { spawn: unknown }, "spawn", (original) => {
    return function spawn(this: ChildProcess, options: unknown): unknown {
      const result = original.call(this, options);
      guardChild(this);
      return result;
    };
  });
  const handles: unknown[] = Reflect.get(process, "_getActiveHandles")();
  for (const handle of handles) if (handle instanceof ChildProcess) guardChild(handle);
}

function guardChild(child: ChildProcess): void {
  if ("send" in child) guard(child, "send", "a child process");
}

function guard<Owner extends object>(owner: Owner, method: keyof Owner & string, target: string): void {
  wrapMethod(owner, method, (original) => {
    return function wrapper(this: Owner, ...args: unknown[]): unknown {
      const scope = currentScope();
      const isAsked = scope && !familyOf(scope.run) && !unobserved(() => isTooling(callerFiles(wrapper)));
      if (!isAsked || !scope.blocked({ what: "message", target })) return original.apply(this, args);
      throw new Error(`Retake's replay blocked a message to ${target}`);
    };
  });
}

/** Node's module hooks, compilers and loggers talk to threads of their own. */
function isTooling([caller = ""]: string[]): boolean {
  return (
    caller.startsWith("node:internal/modules/") || isCompiler(caller) || packageOf(caller) === LOG_TRANSPORT
  );
}
