import { warnOnce } from "../../base/warn.ts";
import { SERVED_CLOCK_SITE } from "../../engine/replay/volatile/served-clock.ts";
import type { Scope } from "../../engine/run.ts";
import type { FirstWall } from "../../node/commands/first-wall.ts";
import { isPythonTooling, TOOLING_PATTERNS } from "../../node/commands/python.ts";
import { filesOf } from "../../node/files/run-files.ts";
import { familyOf, type ServedProgram } from "../../node/process/family.ts";
import { host } from "../../sdk/host.ts";
import { decodeValue, encodeValue } from "../../tape/values.ts";
import { withoutProxy } from "../proxy/env.ts";
import type { Proxy as ProgramProxy } from "../proxy/proxy.ts";
import { type FilesSpec, withoutPreload } from "../spec.ts";
import { AGENT_MARKER_VARIABLE } from "../supervisor/node-below.ts";
import type { WorkDir } from "../work-dir.ts";
import { openChannel } from "./channel.ts";
import { Connections } from "./connections.ts";
import { Dialler } from "./dialler.ts";
import { withClient, withoutClient } from "./env.ts";
import { CLIENT_SITE } from "./had-client.ts";
import { type Message, REFUSED, type Reply } from "./messages.ts";
import { withShims } from "./shims.ts";
import { PythonSteps } from "./steps.ts";
import { PythonWall } from "./wall.ts";

export interface PythonOptions {
  /** The scope of the program's own code. It is not asked for unless a Python process joins. */
  scope(): Scope;
  proxy: ProgramProxy;
  /** What the command itself is known to start. */
  wall: FirstWall;
  cwd: string;
  /** Whether the command has called a model through its proxy variables. */
  hasCalledModel(): boolean;
  followsTape: boolean;
  files: FilesSpec;
  preload: string;
  workDir: WorkDir | undefined;
}

/** Offers the client to every Python process of a command, and closes the proxy with it. */
export function servePython(options: PythonOptions): ServedProgram & { block(): () => void } {
  const { proxy, followsTape, cwd } = options;
  const { startsPython, dropsClient } = options.wall;
  let program: PythonProgram | undefined;

  /** Python that another program starts after its first model call is a tool of that agent. */
  const isToolOfAgent = () => !startsPython && options.hasCalledModel();

  function isDeclined(message: Message): boolean {
    if (message.op === "unsupported") return !startsPython;
    if (message.op !== "hello") return false;
    return isPythonTooling(message.argv) || isToolOfAgent();
  }

  const channel = openChannel((message) => {
    if (isDeclined(message)) return undefined;
    program ??= new PythonProgram(options);
    return program.answer(message);
  });
  const withoutShims = withClient(proxy.env, channel.address, followsTape);
  const env = startsPython && dropsClient ? withShims(withoutShims, channel.address, cwd) : withoutShims;
  return {
    env,
    block: () => channel.block(isToolOfAgent() ? {} : welcomeToLeave(env, options.preload)),
    ownOutput: () => program?.ownOutput(),
    close() {
      channel.close();
      program?.close();
      proxy.close();
    },
  };
}

/** The environment that a process is to show its program, and the one with which a child joins the run. */
function environmentsFor(given: NodeJS.ProcessEnv, preload: string) {
  const { [AGENT_MARKER_VARIABLE]: _marker, ...joins } = withoutPreload(given, preload);
  return { env: withoutClient(withoutProxy(joins)), joins };
}

/** `python/retake/_welcome.py` reads it. `given` is the command's environment, which a script may yet add to. */
function welcomeToLeave(given: NodeJS.ProcessEnv, preload: string): object {
  const changesTo = (wanted: NodeJS.ProcessEnv) =>
    Object.fromEntries(
      Object.keys({ ...given, ...wanted })
        .filter((name) => given[name] !== wanted[name])
        .map((name) => [name, [given[name], wanted[name]]]),
    );
  const { env, joins } = environmentsFor(given, preload);
  return { env: changesTo(env), joins: changesTo(joins), tooling: TOOLING_PATTERNS };
}

function unsupported(python: string): string {
  return `Retake's client, which needs Python 3.10 or later, did not load in ${python}. Only requests that follow the proxy variables are recorded, and a replay needs the sandbox.`;
}

/** The boundary for the Python processes of one command: it turns their messages into the engine's operations. */
class PythonProgram {
  readonly #options: PythonOptions;
  readonly #steps = new PythonSteps();
  readonly #wall: PythonWall;
  readonly #dialler = new Dialler();
  readonly #connections: Connections;
  readonly #printed: Buffer[] = [];

  constructor(options: PythonOptions) {
    this.#options = options;
    this.#wall = new PythonWall(options.files);
    this.#connections = new Connections(options.proxy, this.#dialler);
  }

  /** Without a step there is nothing to leave out, and the command's whole stdout is the better record. */
  ownOutput(): Buffer | undefined {
    return this.#steps.hasBegun ? Buffer.concat(this.#printed) : undefined;
  }

  close(): void {
    this.#connections.close();
    this.#dialler.close();
  }

  answer(message: Message): Reply | Promise<Reply> {
    const scope = this.#steps.scope(message.scope) ?? this.#options.scope();
    const { run } = scope;
    switch (message.op) {
      case "hello":
        // A tape of format 1 holds only a Python program's requests.
        return run.strategy.tapeFormat === 1 ? undefined : this.#welcome(scope, message.env);
      case "unsupported": {
        if (!run.strategy.followsTape) return void warnOnce(unsupported(message.reason));
        const attempt = { what: "process", target: message.reason } as const;
        return this.#wall.blocks(scope, attempt) ? REFUSED : undefined;
      }
      case "attempt":
        return this.#wall.blocks(scope, message) ? REFUSED : undefined;
      case "write":
        return this.#wall.blocksWrite(scope, message.path, message.kind) ? REFUSED : undefined;
      case "append":
        return { isRepeated: this.#wall.repeatsAppend(scope, message.path) };
      case "proxy":
        return this.#connections.port().then((port) => ({ port, root: this.#options.proxy.root() }));
      case "reach":
        return this.#dialler.reach(scope, message).then((code) => ({ code }));
      case "connection":
        return void this.#connections.assign(message.port, message.to, scope);

      case "read":
        return void scope.read(message.site, () => decodeValue(message.value));
      case "upcoming":
        return { values: scope.upcoming(message.site).map((value) => encodeValue(value ?? null)) };
      case "print":
        return void this.#printed.push(Buffer.from(message.latin1, "latin1"));
      case "variable":
        return void run.scanSecrets({ env: { [message.name]: message.value } });
      case "key":
        return void run.noteKey(decodeValue(message.key) as Buffer);
      case "own code":
        return void this.#options.workDir?.noteOwnCode();

      case "call":
        return this.#steps.call(scope, message);
      case "end":
        this.#wall.toolEnds(this.#steps.scope(message.step) ?? scope);
        return this.#steps.end(message);
      case "command":
        return this.#steps.command(scope, message);
      case "command end":
        return this.#steps.endCommand(message);

      case "adapter":
        return void host.adapters.add(message.via);
      case "tools":
        for (const name of message.names)
          host.wrappedTools.set(
            name,
            message.runsAgain ? { replay: "run" } : { ...host.wrappedTools.get(name) },
          );
        return { stepCount: run.stepCount };
      case "account": {
        const { via, tools, reason } = message;
        return void scope.annotate({ type: "accounted", via, tools, reason });
      }
    }
  }

  #welcome(scope: Scope, env: NodeJS.ProcessEnv): Reply {
    const { run } = scope;
    scope.read(CLIENT_SITE, () => true);
    if (this.#options.wall.isOnlyPython && !scope.tool) scope.read(SERVED_CLOCK_SITE, () => true);
    run.scanSecrets({ env });
    return {
      ...environmentsFor(env, this.#options.preload),
      isContained: familyOf(run)?.isContained === true,
      hasRealFiles: filesOf(scope)?.becomesReal === true,
    };
  }
}
