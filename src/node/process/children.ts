import childProcess from "node:child_process";
import type { EventEmitter } from "node:events";
import { basename } from "node:path";
import workerThreads from "node:worker_threads";
import { isRecord } from "../../base/json.ts";
import { shared } from "../../base/shared.ts";
import type { Engine } from "../../engine/boundary.ts";
import type { Scope } from "../../engine/run.ts";
import { callSite } from "../call-site.ts";
import { isCompiler, WORKER_DATA_KEY } from "../launchers.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, unobserved } from "../scope.ts";
import { runningChildren } from "../system-clock.ts";

/** How a new worker or process becomes part of the run. */
export interface ChildLink {
  /** Identifies the child among those of this thread. */
  key: string;
  /** Whether the recording that is being replayed has a tape of the child. */
  hasTape: boolean;
  /** The environment for a process that the program would have given `env`. */
  envFor(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv;
  workerData: object;
}

/** Returns `undefined` in the run of a function, whose children are not linked to it. */
type Linker = (scope: Scope, label: string) => ChildLink | undefined;

const linking = shared("child-linker", () => ({ link: undefined as Linker | undefined }));

export function linkChildrenWith(link: Linker): void {
  linking.link = link;
}

interface Child extends ChildLink {
  scope: Scope;
}

/** The events by which a child wakes its parent. Replay emits them in recorded order. */
const WAKING_EVENTS = new Set<unknown>(["message", "exit", "close"]);

const SHELL = /^(ba|da|z)?sh$|^cmd(\.exe)?$/i;
const SHELL_OPERATOR = /[;|\n`]|&&|\$\(/;

/** Links worker threads and child Node processes to this run, and keeps other children from running on replay. */
export function watchChildren(): void {
  wrapMethod(childProcess.ChildProcess.prototype as unknown as { spawn: unknown }, "spawn", (original) => {
    return function spawn(this: EventEmitter, options: { args?: string[]; envPairs?: string[] }): unknown {
      const child = admitProcess(options.args ?? []);
      if (!child) return original.call(this, options);
      const pairs = (options.envPairs ?? []).map((pair) => pair.split(/=(.*)/s, 2) as [string, string]);
      const env = child.envFor(Object.fromEntries(pairs));
      if (!child.scope.tool) orderEvents(this, child.scope, child.key);
      return original.call(this, { ...options, envPairs: Object.entries(env).map((pair) => pair.join("=")) });
    };
  });

  for (const name of ["spawnSync", "execFileSync", "execSync"] as const) {
    wrapMethod(childProcess, name, (original) => (file: string, ...rest: unknown[]) => {
      const args = Array.isArray(rest[0]) ? (rest[0] as string[]) : [];
      const child = admitProcess(name === "execSync" ? ["sh", "-c", file] : [file, ...args]);
      if (!child) return original(file, ...rest);
      const given = rest.find(isRecord) ?? {};
      const options = {
        ...given,
        env: child.envFor((given.env as NodeJS.ProcessEnv) ?? process.env),
      };
      return name === "execSync" ? original(file, options) : original(file, args, options);
    });
  }

  workerThreads.Worker = new Proxy(workerThreads.Worker, {
    construct(Worker, args: [string | URL, workerThreads.WorkerOptions?], newTarget) {
      const scope = currentScope();
      const script = args[1]?.eval ? "eval" : basename(String(args[0]));
      const child = scope && admit(scope, `worker ${script}`, "worker");
      workerThreads.setEnvironmentData(WORKER_DATA_KEY, child?.workerData ?? "off");
      try {
        const worker: workerThreads.Worker = Reflect.construct(Worker, args, newTarget);
        if (!child) return worker;
        if (!child.scope.tool) orderEvents(worker, child.scope, child.key);
        // The worker's own tape holds what it prints.
        wrapMethod(
          worker.stdout,
          "emit",
          (emit) =>
            (...event: unknown[]) =>
              unobserved(() => emit.apply(worker.stdout, event)),
        );
        return worker;
      } finally {
        workerThreads.setEnvironmentData(WORKER_DATA_KEY, undefined as never);
      }
    },
  });
}

function admitProcess(command: string[]): Child | undefined {
  const scope = currentScope();
  if (!scope || isCompiler(command)) return undefined;
  const [file = "", ...args] = command;
  const line =
    SHELL.test(basename(file)) && /^(-\w*c|\/c)$/i.test(args.at(-2) ?? "") ? args.at(-1) : undefined;
  const words = line?.split(/\s+/) ?? command;
  // Arguments hold ports and temporary paths, so only the program and its script name a child.
  const [program = "", ...rest] = words.map((word) => basename(word.replace(/^["']|["']$/g, "")));
  const script = rest.find((word) => /\.([cm]?[jt]s|sh)$/.test(word));
  const label = scope.run.scrubber.redact(script ? `${program} ${script}` : program);
  const isShellScript = SHELL.test(program) || label.endsWith(".sh") || SHELL_OPERATOR.test(line ?? "");
  return admit(scope, label, isShellScript ? "shell script" : "program");
}

/** Throws where the child must not start. */
function admit(scope: Scope, label: string, kind: "worker" | "program" | "shell script"): Child | undefined {
  const link = linking.link?.(scope, label);
  const child = link && { ...link, scope };
  // A child with a tape is replayed. The tape of one command in a shell script does not cover the others.
  const isReplayed = link !== undefined && (kind === "worker" || (kind === "program" && link.hasTape));
  const name = link?.key ?? label;
  const target = kind === "shell script" ? `${name} (a shell script)` : name;
  if (isReplayed || !scope.blocked({ what: "process", target })) return child;
  throw new Error(`Retake's replay blocked the child ${label}`);
}

function orderEvents(child: EventEmitter, engine: Engine, key: string): void {
  runningChildren.add(child);
  let heldEvents = 0;
  // Node removes an exited worker's listeners, though its last events may still be waiting for their turn.
  wrapMethod(child, "removeAllListeners", (original) => {
    return function wrapper(...args: unknown[]): unknown {
      const isTooEarly = heldEvents > 0 && callSite(wrapper, "timer") === undefined;
      return isTooEarly ? child : original.apply(child, args);
    };
  });
  wrapMethod(child, "emit", (original) => (event: string, ...args: unknown[]) => {
    const emit = () => original.call(child, event, ...args);
    if (!WAKING_EVENTS.has(event)) return emit();
    // A child that could not be started closes without an exit.
    if (event !== "message") runningChildren.delete(child);
    function release(): void {
      heldEvents--;
      emit();
    }
    if (engine.wake({ type: "child", key: `${key} ${event}`, release }).isDue()) return emit();
    heldEvents++;
    return true;
  });
}
