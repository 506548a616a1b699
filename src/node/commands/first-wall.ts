import { existsSync, realpathSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, resolve } from "node:path";
import { shellLine } from "../../base/shell.ts";
import { isCompiler, isTooling } from "../tooling.ts";
import { findExecutable, MAX_SCRIPT_BYTES, type Place, readStart } from "./executables.ts";
import { admitsClient, dropsClient, loadsClient, PYTHON } from "./python.ts";
import { commandsInLine, UNKNOWN } from "./shell-line.ts";
import { packageScript, type Started, WRAPPERS, withoutOptions } from "./wrappers.ts";

/** Reads a command, without running it, to tell whether all that it does passes through the boundaries of Node or Python. */

export interface FirstWall {
  /** Whether any part of the command is a Node program that loads the preload. */
  startsNode: boolean;
  /** Whether any part of the command is a Python program that should load the client. */
  startsPython: boolean;
  /** Whether the preload alone covers the command. */
  isOnlyNode: boolean;
  /** Whether the client alone covers the command, if its interpreters load it. */
  isOnlyPython: boolean;
  /** Whether a part of the command replaces the variables that load the client. */
  dropsClient: boolean;
  /**
   * The first part that no boundary would see, as text for a message. `undefined` where there is none. Reading this
   * starts each Python interpreter once, with no program.
   */
  readonly uncovered: string | undefined;
}

type Part =
  | { type: "node" }
  /** `interpreter` is unknown where a package manager chooses it. One that is too old then stops itself. */
  | { type: "python"; interpreter: string | undefined; cwd: string }
  | { type: "uncovered" | "drops client"; text: string };

const NODE = /^(node(js)?|tsx)$/;
const SHELL = /^(ba|da|z)?sh$/;
const HARMLESS = /^(echo|printf|true|false|:|exit|set|sleep|pwd|test|\[|wait|cd)$/;
const ASSIGNMENT = /^[A-Za-z_]\w*=/;
/** An assignment that takes the preload or the spec away from the programs that follow. */
const DROPS_PRELOAD = new RegExp(`^(NODE_OPTIONS=(?!.*${UNKNOWN}NODE_OPTIONS)|RETAKE_(SPEC|LINK)=)`, "s");
/** A command that lets a file of variables replace those that are set, PYTHONPATH among them. */
const OVERRIDES_VARIABLES = /^(env-cmd(?!.* --no-override)|dotenvx? (.* )?(-o|--overload|--override) )/;
/** How the scripts of pyenv, asdf and mise start the Python that they have chosen. */
const PYTHON_SHIM = /^exec "?(\S*\/)?(pyenv|asdf|mise)"? (exec|x) /m;
/** How pip's console scripts start an interpreter whose path is too long for a first line. */
const PYTHON_BY_SHELL = /^'{3}exec' ["']?(\/[^"'$\n]+?)["']? "\$0" "\$@"$/m;
/** How pnpm's and Yarn's shell scripts in `.bin` start a package's Node program. */
const NODE_SHIM = /^\s*exec node +"\$basedir\//m;
/** Scripts may call each other in a circle. */
const MAX_COMMANDS = 500;

/** Call it outside any recorded scope, since it reads files. What it cannot read counts as uncovered. */
export function firstWallOf(command: readonly string[], cwd: string, env: NodeJS.ProcessEnv): FirstWall {
  const parts: Part[] = [];
  const pending: Started[] = [{ words: [...command], place: { cwd, path: env.PATH ?? env.Path ?? "" } }];
  for (let count = 0, next = pending.shift(); next; next = pending.shift()) {
    const found = ++count > MAX_COMMANDS ? undefined : read(next);
    if (!found) parts.push({ type: "uncovered", text: "line" in next ? next.line : shellLine(next.words) });
    parts.push(...(found ?? []).filter((item) => "type" in item));
    pending.unshift(...(found ?? []).filter((item) => "place" in item));
  }
  const programs = parts.filter(({ type }) => type !== "drops client");
  return {
    startsNode: parts.some(({ type }) => type === "node"),
    startsPython: parts.some(({ type }) => type === "python"),
    isOnlyNode: programs.length > 0 && programs.every(({ type }) => type === "node"),
    isOnlyPython: parts.length > 0 && parts.every(({ type }) => type === "python"),
    dropsClient: parts.some(({ type }) => type === "drops client"),
    get uncovered() {
      return firstUncovered(parts, env)?.replaceAll(UNKNOWN, "$");
    },
  };
}

function firstUncovered(parts: Part[], env: NodeJS.ProcessEnv): string | undefined {
  const pythons = parts.filter((part) => part.type === "python");
  for (const part of parts) {
    if (part.type === "uncovered" || (part.type === "drops client" && pythons.length > 0)) return part.text;
  }
  return pythons.find(({ interpreter, cwd }) => interpreter && !loadsClient(interpreter, cwd, env))
    ?.interpreter;
}

/** What a command is or starts, or `undefined` where that is unknown. */
type Reading = (Part | Started)[] | undefined;

function read(started: Started): Reading {
  try {
    return "line" in started
      ? readLine(started.line, started.place)
      : readWords(started.words, started.place);
  } catch {
    // A file that the command names could not be read.
    return undefined;
  }
}

function readLine(line: string, { cwd, path }: Place): Reading {
  let [folder, searched] = [cwd, path];
  return commandsInLine(line)?.map(({ words, text, writesFile }) => {
    if (writesFile) return { type: "uncovered", text };
    if (words[0] === "cd") folder = resolve(folder, words[1] ?? UNKNOWN);
    const activated = /^(source|\.)$/.test(words[0] ?? "") && environmentOf(resolve(folder, words[1] ?? ""));
    if (activated) searched = [activated, searched].join(delimiter);
    return { words: activated ? [] : words, place: { cwd: folder, path: searched } };
  });
}

/** The folder of commands that `file` puts on the path, if it is the script that activates a virtual environment. */
function environmentOf(file: string): string | undefined {
  const isActivation = basename(file) === "activate" && existsSync(resolve(file, "../../pyvenv.cfg"));
  return isActivation ? dirname(file) : undefined;
}

function readWords([file, ...args]: string[], place: Place): Reading {
  if (file === undefined) return [];
  if (DROPS_PRELOAD.test(file)) return undefined;
  if (dropsClient(file, place.cwd))
    return [
      { type: "drops client", text: file },
      { words: args, place },
    ];
  if (ASSIGNMENT.test(file)) return readWords(args, place);
  if (file === "export") {
    if (args.some((word) => DROPS_PRELOAD.test(word))) return undefined;
    return args
      .filter((word) => dropsClient(word, place.cwd))
      .map((text) => ({ type: "drops client", text }));
  }
  if (HARMLESS.test(file)) return [];

  const name = programName(file);
  // A project's own script may have a wrapper's name.
  const isOwn = file !== basename(file) && !isAbsolute(file) && !file.includes("node_modules");
  const wrapper = isOwn ? undefined : WRAPPERS.get(name);
  if (wrapper) {
    const started = wrapper(args, place);
    const overrides = started && OVERRIDES_VARIABLES.test([name, ...args].join(" "));
    return overrides ? [{ type: "drops client", text: name }, ...started] : started;
  }
  if (NODE.test(name)) return readNode(args, place);
  if (PYTHON.test(name)) return readPython(file, args, place);
  if (SHELL.test(name)) return readShell(args, place);
  if (name === "cmd") return readCmd(args, place);
  const executable = findExecutable(file, place);
  if (executable !== undefined && isCompiler(executable)) return [];
  return executable === undefined ? undefined : readExecutable(executable, place);
}

function programName(file: string): string {
  return basename(file).replace(/(-cli|-[\d.]+)?\.(exe|cmd|[cm]?js)$/i, "");
}

function readNode(args: string[], place: Place): Reading {
  const words = withoutOptions(args, /^-(?!(-run|r|-require|-import)$|-run=)/, /^(-r|--require|--import)$/);
  if (!words) {
    const split = args.flatMap((word) => word.split(/(?<=^--run)=/));
    return packageScript(split.slice(split.indexOf("--run") + 1), place);
  }
  const [script = "", ...rest] = words;
  const path = resolve(place.cwd, script);
  if (!isTooling(path, [])) return [{ type: "node" }];
  if (isCompiler(path)) return [];
  // Tooling loads no boundaries, so what counts is what it starts.
  const name = /node_modules[\\/](?!\.bin)([^\\/]+)(?!.*node_modules)/.exec(path)?.[1] ?? "";
  const known = [programName(path), name].find((one) => WRAPPERS.has(one) || NODE.test(one));
  return known === undefined ? undefined : [{ words: [known, ...rest], place }];
}

function readPython(file: string, args: string[], place: Place): Reading {
  if (!admitsClient(args)) return undefined;
  if (place.choosesPython && file === basename(file))
    return [{ type: "python", interpreter: undefined, cwd: place.cwd }];
  const interpreter = findExecutable(file, place);
  const start = interpreter && readStart(interpreter);
  if (!interpreter || !start) return undefined;
  // Any other script may add options, or do more than start Python.
  const isInterpreter = !start.startsWith("#!") || PYTHON_SHIM.test(start);
  return isInterpreter ? [{ type: "python", interpreter, cwd: place.cwd }] : undefined;
}

function readShell(args: string[], place: Place): Reading {
  const [first = "", second] = args.filter((word) => !/^-[eux]+$/.test(word));
  if (/^-[eux]*c$/.test(first)) return second === undefined ? undefined : [{ line: second, place }];
  return first.startsWith("-") ? undefined : readShellScript(resolve(place.cwd, first), place);
}

/** The shell of Windows reads a line as a POSIX one does only where it has none of these characters. */
function readCmd(args: string[], place: Place): Reading {
  const line = args.at(-1)?.replace(/^"(.*)"$/s, "$1") ?? "";
  const isPlain = /^\/c$/i.test(args.at(-2) ?? "") && !/['^%#;]/.test(line);
  return isPlain ? [{ line: line.replaceAll("\\", "/"), place }] : undefined;
}

function readShellScript(file: string, place: Place): Reading {
  const line = readStart(file);
  if (line === undefined || Buffer.byteLength(line) >= MAX_SCRIPT_BYTES) return undefined;
  return commandsInLine(line) && [{ line, place }];
}

function readExecutable(file: string, place: Place): Reading {
  const start = readStart(file) ?? "";
  const interpreter = basename(/^#!\s*(?:\S*\/env\s+(?:-S\s*)?)?(\S+)/.exec(start)?.[1] ?? "");
  const isShell = SHELL.test(interpreter);
  if (NODE.test(interpreter) || (isShell && NODE_SHIM.test(start)))
    return isTooling(file, []) || isTooling(realpathSync(file), []) ? undefined : [{ type: "node" }];
  const python = isShell ? PYTHON_BY_SHELL.exec(start)?.[1] : undefined;
  if (python) return [{ words: [python, file], place }];
  if (isShell) return readShellScript(file, place);
  const firstLine = /^#!\s*(?:\S*\/env\s+(?:-S\s*)?)?(.*)/.exec(start)?.[1]?.trim().split(/\s+/) ?? [];
  return PYTHON.test(interpreter) || interpreter === "uv"
    ? [{ words: [...firstLine, file], place }]
    : undefined;
}
