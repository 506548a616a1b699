import childProcess from "node:child_process";
import type { EventEmitter } from "node:events";
import { basename } from "node:path";
import workerThreads from "node:worker_threads";
import { isRecord } from "../../base/json.ts";
import { isCompiler } from "../launchers.ts";
import { LINK_VARIABLE, type Link, PLAN_VARIABLE, type PlannedTape, withPreload } from "../plan.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, type Scope, unobserved } from "../scope.ts";
import { callSite } from "./call-site.ts";

/** What a thread needs to know to pass its run on to its children. */
export interface Family {
  /** The value of the plan's variable, and the preload's path. */
  plan: string;
  preload: string;
  ancestors: number[];
  /** The tapes of the children that this thread had in the recording being played. */
  children: PlannedTape[];
}

interface Child {
  scope: Scope;
  family: Family;
  key: string;
  link: Link;
}

/** The events by which a child wakes its parent. They are handed over in recorded order. */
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
      const env = childEnv(child, Object.fromEntries(pairs));
      orderEvents(this, child);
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
        env: childEnv(child, (given.env as NodeJS.ProcessEnv) ?? process.env),
      };
      return name === "execSync" ? original(file, options) : original(file, args, options);
    });
  }

  workerThreads.Worker = new Proxy(workerThreads.Worker, {
    construct(Worker, args: [string | URL, workerThreads.WorkerOptions?], newTarget) {
      const scope = currentScope();
      const script = args[1]?.eval ? "eval" : basename(String(args[0]));
      const child = scope && admit(scope, `worker ${script}`, "worker");
      workerThreads.setEnvironmentData(
        LINK_VARIABLE,
        child ? { plan: child.family.plan, link: child.link } : "off",
      );
      try {
        const worker: workerThreads.Worker = Reflect.construct(Worker, args, newTarget);
        if (!child) return worker;
        orderEvents(worker, child);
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
        workerThreads.setEnvironmentData(LINK_VARIABLE, undefined as never);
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
  const label = scope.session.scrubber.redact(script ? `${program} ${script}` : program);
  const isShellScript = SHELL.test(program) || label.endsWith(".sh") || SHELL_OPERATOR.test(line ?? "");
  return admit(scope, label, isShellScript ? "shell script" : "program");
}

/** Throws where the child must not start. `undefined` in a function's run, which has no children of its own. */
function admit(scope: Scope, label: string, kind: "worker" | "program" | "shell script"): Child | undefined {
  const { session, tool } = scope;
  const { family } = session.options;
  const child = family && link(family, scope, label);
  // A child that follows the run is replayed. Inside a tool, a child is part of what the tool does.
  const follows = child !== undefined && (kind === "worker" || Boolean(child.link.tapes?.length));
  const name = child?.key ?? label;
  // The tape of one command in a script does not stand in for the others.
  const isScript = kind === "shell script";
  if (tool || (follows && !isScript)) return child;
  if (session.allowUncaptured("process", isScript ? `${name} (a shell script)` : name)) return child;
  throw new Error(`Retake's replay blocked the child ${label}`);
}

function link(family: Family, scope: Scope, label: string): Child {
  const { session, tool } = scope;
  session.noteCrossing();
  const count = session.occurrence(scope, `child ${label}`);
  const key = count === 1 ? label : `${label} #${count}`;

  const recordedIn = tool?.recorded?.start.n;
  const tapes = family.children.filter(({ parent }) => parent?.key === key && parent.step === recordedIn);
  const isLive = session.player?.isLive ?? true;
  const parent = { run: session.run.runId, key, step: tool?.n };
  const ancestors = [...family.ancestors, process.pid];
  return {
    scope,
    family,
    key,
    link: { parent, tapes: isLive ? undefined : tapes.map(({ id }) => id), ancestors },
  };
}

function childEnv({ scope, family, link }: Child, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  // A tool that gives its child a clean environment, as MCP does, gets just that.
  if (scope.tool && env[PLAN_VARIABLE] === undefined && env !== process.env) return env;
  return {
    ...env,
    NODE_OPTIONS: withPreload(env.NODE_OPTIONS, family.preload),
    [PLAN_VARIABLE]: family.plan,
    [LINK_VARIABLE]: JSON.stringify(link),
  };
}

function orderEvents(child: EventEmitter, { scope, key }: Child): void {
  const { session, tool } = scope;
  if (tool) return;
  session.runningChildren++;
  let parkedEvents = 0;
  // Node takes an exited worker's listeners away, though its last events may still be waiting for their turn.
  wrapMethod(child, "removeAllListeners", (original) => {
    return function wrapper(...args: unknown[]): unknown {
      const isTooEarly = parkedEvents > 0 && callSite(wrapper, "timer") === undefined;
      return isTooEarly ? child : original.apply(child, args);
    };
  });
  wrapMethod(child, "emit", (original) => (event: string, ...args: unknown[]) => {
    if (!WAKING_EVENTS.has(event)) return original.call(child, event, ...args);
    if (event === "exit") session.runningChildren--;
    const wake = `${key} ${event}`;
    function emit(): unknown {
      session.woke(scope, "child", wake);
      return original.call(child, event, ...args);
    }
    if (!session.player?.surroundings.hasTurn(undefined, wake)) return emit();
    parkedEvents++;
    function onTurn(): void {
      parkedEvents--;
      emit();
    }
    session.player.surroundings.park(undefined, wake, { onTurn, hasHappened: true });
    return true;
  });
}
