import { basename, resolve } from "node:path";
import type { NamedCall } from "../../engine/boundary.ts";
import type { CommandArgs } from "../../engine/kinds/process.ts";
import type { Scope } from "../../engine/run.ts";
import { callerFiles, isOwnFile } from "../call-site.ts";
import { findExecutable } from "../commands/executables.ts";
import { firstWallOf } from "../commands/first-wall.ts";
import { runsOnlyPlainTools } from "../commands/plain-tools.ts";
import { filesOf } from "../files/run-files.ts";
import { unobserved } from "../scope.ts";
import { isCompiler } from "../tooling.ts";
import { type ChildLink, type Family, familyOf, type ProgramToServe, type Relay } from "./family.ts";

/** What Node passes on once it has checked the arguments of `spawn`, `exec` or one of their relatives. */
export interface SpawnOptions {
  file: string;
  /** The first is the name that the process is given for itself. */
  args?: string[] | undefined;
  cwd?: string | null | undefined;
  envPairs?: string[] | undefined;
  stdio?: unknown;
  detached?: boolean | undefined;
}

type Serve<Served> = (family: Family, program: ProgramToServe) => Served | undefined;

interface Begun<Served> {
  overrides: Pick<SpawnOptions, "cwd" | "envPairs">;
  onExit(): void;
  served: Served | undefined;
}

const SHELL = /^(ba|da|z)?sh$|^cmd(\.exe)?$/i;
const COMPILER_NAME = /(^|[\\/])(esbuild|tsc|tsgo|swc)(\.exe)?$/;
/** The first command of a shell line, after any change of folder and any variables. */
const FIRST_COMMAND = /^\s*(?:cd\s[^;&|]*(?:&&|;)\s*)?(?:\w+=\S*\s+)*([^;&|<>\n]+)/;
const SCRIPT = /\.([cm]?[jt]s|sh)$/;
const SUBCOMMAND = /^[a-z][a-z-]{0,19}$/;
/** Above every id that a system gives out, so that it names no real process. */
let lastMadeUpPid = 2 ** 30;

/** A command that the program is about to start, and what the run does with it. */
export class Command {
  readonly scope: Scope;
  /** Tells it from the other children of its scope. */
  readonly key: string;
  /** False for a command that just runs: part of a tool, or a child that is followed only by its own tape. */
  readonly isStep: boolean;
  readonly #options: SpawnOptions;
  readonly #line: string | undefined;
  readonly #name: string;
  readonly #link: ChildLink | undefined;

  /** `undefined` outside a run, and for a compiler. Throws where the command must not start. */
  static admit(scope: Scope | undefined, options: SpawnOptions, hasIpc: boolean): Command | undefined {
    return scope && !isCompilerService(scope, options) ? new Command(scope, options, hasIpc) : undefined;
  }

  private constructor(scope: Scope, options: SpawnOptions, hasIpc: boolean) {
    const { run } = scope;
    const { file, args = [] } = withTextArguments(options);
    const isShell = SHELL.test(basename(file)) && /^(-\w*c|\/c)$/i.test(args.at(-2) ?? "");
    const line = isShell ? args.at(-1) : undefined;
    const words = line?.trim().split(/\s+/) ?? [file, ...args.slice(1)];
    // Arguments hold ports and temporary paths, so only the program and its script name a child.
    const [program = "", ...rest] = words.map(fileName);
    const script = rest.find((word) => SCRIPT.test(word));
    const label = run.scrubber.redact(script ? `${program} ${script}` : program);
    const family = familyOf(run);

    this.scope = scope;
    this.key = childKey(scope, label);
    this.#options = options;
    this.#line = line;
    this.#name = shortName(line?.match(FIRST_COMMAND)?.[1]?.split(/\s+/) ?? words);
    this.#link = family?.link(scope, this.key, { hasIpc, hasStdout: sharesStdout(options) });
    const { hasTape } = this;
    const runsAgain = hasTape || this.#link?.recordedAgent !== undefined;
    const isInTool = (scope.tool !== undefined && !scope.tool.isCommand) || family?.isInTool === true;
    this.isStep = !isInTool && !hasIpc && run.strategy.expectsNewKinds(hasTape ? this.key : undefined);

    // The tape of one command in a shell line does not cover the others.
    const uncovered = runsAgain && !family?.isContained ? uncoveredPartOf(options) : undefined;
    const target = uncovered ?? this.key;
    if ((runsAgain ? uncovered !== undefined : !this.isStep) && scope.blocked({ what: "process", target })) {
      throw new Error(`Retake's replay blocked the child ${label}`);
    }
  }

  get hasTape(): boolean {
    return this.#link?.hasTape === true;
  }

  get recordedAgent(): ChildLink["recordedAgent"] {
    return this.#link?.recordedAgent;
  }

  /** The environment in which a Node process of the command joins the run. */
  get linkedEnv(): NodeJS.ProcessEnv | undefined {
    return this.#link?.envFor(envOf(this.#options));
  }

  call(extra: Pick<CommandArgs, "sync" | "input"> = {}): NamedCall {
    const { file, args = [], cwd } = withTextArguments(this.#options);
    const words = [file === process.execPath ? "node" : file, ...args.slice(1)];
    const command = this.#line
      ? this.#withRecordedPids(this.#line)
      : words.map((word) => this.#withRecordedPids(word));
    return {
      kind: "process",
      name: this.#name,
      args: { command, ...(cwd && { cwd }), ...extra } satisfies CommandArgs,
      child: this.key,
      replay: this.hasTape || this.recordedAgent ? "run" : "serve",
      isAsync: !extra.sync,
    };
  }

  /** A command such as `ps -p PID` may name this process or its parent, whose ids differ in each run. */
  #withRecordedPids(text: string): string {
    const own = [String(process.pid), String(process.ppid)];
    return text.replace(/\b\d+\b/g, (number) =>
      own.includes(number)
        ? this.scope.read(`process id ${own.indexOf(number)} in ${this.key}`, () => number)
        : number,
    );
  }

  /**
   * Call this just before the command really starts, and `onExit` once it has ended. `serve` answers the
   * requests of a program that is not Node.
   */
  begin<Served extends { env: NodeJS.ProcessEnv }>(scope = this.scope, serve?: Serve<Served>): Begun<Served> {
    const files = filesOf(scope);
    const onExit = files?.beforeCommand(scope) ?? (() => {});
    const { cwd, envPairs } = this.#options;
    const linked = this.linkedEnv;
    const served = linked && serve && this.#serve(scope, linked, serve);
    const env = served?.env ?? linked;
    const overrides = {
      // The folder may exist only in the view, which the system does not see.
      cwd: cwd && (files?.view?.locate(cwd) ?? cwd),
      envPairs: env ? pairsOf(env) : envPairs,
    };
    return { overrides, onExit, served };
  }

  /** A detached command may outlive this process, and would then lose its network with the proxy. */
  #serve<Served>(scope: Scope, env: NodeJS.ProcessEnv, serve: Serve<Served>): Served | undefined {
    const { file, detached } = this.#options;
    const { command, cwd } = this.#program;
    if (detached || runsOnlyPlainTools(file, this.#line)) return undefined;
    if (unobserved(() => firstWallOf(command, cwd, env).isOnlyNode)) return undefined;
    const family = familyOf(scope.run);
    return family && serve(family, { scope: () => scope, command, cwd, env, link: this.#link });
  }

  /** For a command that is served. `inherited` says which standard streams it shares with this process. */
  relayInput(scope: Scope, inherited: readonly boolean[]): Relay | undefined {
    return familyOf(scope.run)?.relayInput({ scope, ...this.#program, env: envOf(this.#options), inherited });
  }

  get #program(): { command: string[]; cwd: string } {
    const { file, args = [], cwd } = withTextArguments(this.#options);
    return { command: [file, ...args.slice(1)], cwd: resolve(cwd ?? "") };
  }

  /** The id that the program is given: the real one, or else the recorded one. */
  pid(real: number | undefined): number {
    const read = this.scope.read(`pid of ${this.#name}`, () => real ?? ++lastMadeUpPid);
    return real ?? read;
  }
}

/**
 * A compiler that its own package starts, as esbuild does for a loader. Whether it starts depends on a cache,
 * so it is no step. One that the program runs may write files, and is a step wherever the tape has steps.
 */
function isCompilerService(scope: Scope, options: SpawnOptions): boolean {
  const { file, args = [], cwd } = withTextArguments(options);
  const script = /^node(\.exe)?$/.test(basename(file)) ? args[1] : undefined;
  if (!COMPILER_NAME.test(script ?? file)) return false;
  const caller = callerFiles(isCompilerService).find((one) => !one.startsWith("node:") && !isOwnFile(one));
  return unobserved(() => {
    const place = { cwd: resolve(cwd ?? ""), path: envOf(options).PATH ?? "" };
    const path = script ? resolve(place.cwd, script) : findExecutable(file, place);
    return isCompiler(path ?? "") && (isCompiler(caller ?? "") || !scope.run.strategy.expectsNewKinds());
  });
}

/** An entry of `stdio` is a word, a descriptor, or an object that has one. */
function sharesStdout({ stdio }: SpawnOptions): boolean {
  const entry = Array.isArray(stdio) ? stdio[1] : undefined;
  return entry === "inherit" || (entry?.fd ?? entry) === 1;
}

function uncoveredPartOf(options: SpawnOptions): string | undefined {
  const { file, args = [], cwd } = withTextArguments(options);
  return unobserved(
    () => firstWallOf([file, ...args.slice(1)], resolve(cwd ?? ""), envOf(options)).uncovered,
  );
}

/** On Windows a name may begin with an equals sign. */
export function envOf({ envPairs = [] }: Pick<SpawnOptions, "envPairs">): NodeJS.ProcessEnv {
  return Object.fromEntries(envPairs.map((pair) => pair.split(/(?<!^)=(.*)/s, 2)));
}

export function pairsOf(env: NodeJS.ProcessEnv): string[] {
  return Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`));
}

/** The program with its subcommand or script, as in `git status`. */
function shortName([program = "", ...args]: string[]): string {
  const detail = SUBCOMMAND.test(args[0] ?? "")
    ? args[0]
    : args.map(fileName).find((arg) => SCRIPT.test(arg));
  return `${fileName(program)} ${detail ?? ""}`.trim();
}

function fileName(word: string): string {
  return basename(word.replace(/^["']|["']$/g, ""));
}

export function childKey(scope: Scope, label: string): string {
  const count = scope.count(`child ${label}`);
  return count === 1 ? label : `${label} #${count}`;
}

/** libuv's negative number for an error code such as `ENOENT`. */
export function errnoOf(code: unknown): number {
  const errors = [...process.getBuiltinModule("node:util").getSystemErrorMap()];
  return errors.find(([, [name]]) => name === code)?.[0] ?? errnoOf("EINVAL");
}

export function signalName(signal: number): string | undefined {
  const { signals } = process.getBuiltinModule("node:os").constants;
  return Object.entries(signals).find(([, number]) => number === signal)?.[0];
}

export function signalNumber(name: string): number {
  return process.getBuiltinModule("node:os").constants.signals[name as NodeJS.Signals];
}

export function codeOf(errno: number): string {
  return process.getBuiltinModule("node:util").getSystemErrorName(errno);
}

/** What a step ends with when its command could not be started. */
export function startError(file: string, errno: number): Error {
  const code = codeOf(errno);
  const error = Object.assign(new Error(`spawn ${file} ${code}`), { code });
  delete error.stack;
  return error;
}

/** Text is stored and matched as text. */
export function asMessage(bytes: Uint8Array): string | Buffer {
  const buffer = Buffer.from(bytes);
  return process.getBuiltinModule("node:buffer").isUtf8(buffer) ? buffer.toString() : buffer;
}

/** Node takes any value as an argument, such as a number. */
function withTextArguments(options: SpawnOptions): SpawnOptions {
  return { ...options, args: options.args?.map(String) };
}
