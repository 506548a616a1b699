import { realpathSync } from "node:fs";
import { basename, isAbsolute, resolve } from "node:path";
import { shellLine } from "../../base/shell.ts";
import { isCompiler, isLauncher } from "../launchers.ts";
import { findExecutable, MAX_SCRIPT_BYTES, type Place, readStart } from "./executables.ts";
import { commandsInLine, UNKNOWN } from "./shell-line.ts";
import { packageScript, type Started, WRAPPERS, withoutOptions } from "./wrappers.ts";

/** Reads a command, without running it, to tell whether all that it does passes through a Node process's boundaries. */

export interface FirstWall {
  /** Whether any part of the command is a Node program that loads the preload. */
  startsNode: boolean;
  /** Whether the preload alone covers the command. */
  isOnlyNode: boolean;
  /** The first part that no boundary would see, as text for a message. `undefined` where there is none. */
  uncovered: string | undefined;
}

type Part = { type: "node" } | { type: "uncovered"; text: string };

const NODE = /^(node(js)?|tsx)$/;
const SHELL = /^(ba|da|z)?sh$/;
const HARMLESS = /^(echo|printf|true|false|:|exit|set|sleep|pwd|test|\[|wait|cd)$/;
const ASSIGNMENT = /^[A-Za-z_]\w*=/;
/** An assignment that takes the preload or the spec away from the programs that follow. */
const DROPS_PRELOAD = new RegExp(`^(NODE_OPTIONS=(?!.*${UNKNOWN}NODE_OPTIONS)|RETAKE_(SPEC|LINK)=)`, "s");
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
  return {
    startsNode: parts.some(({ type }) => type === "node"),
    isOnlyNode: parts.length > 0 && parts.every(({ type }) => type === "node"),
    uncovered: parts.find((part) => part.type === "uncovered")?.text.replaceAll(UNKNOWN, "$"),
  };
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
  let folder = cwd;
  return commandsInLine(line)?.map(({ words, text, writesFile }) => {
    if (writesFile) return { type: "uncovered", text };
    if (words[0] === "cd") folder = resolve(folder, words[1] ?? UNKNOWN);
    return { words, place: { cwd: folder, path } };
  });
}

function readWords([file, ...args]: string[], place: Place): Reading {
  if (file === undefined) return [];
  if (DROPS_PRELOAD.test(file)) return undefined;
  if (ASSIGNMENT.test(file)) return readWords(args, place);
  if (file === "export") return args.some((word) => DROPS_PRELOAD.test(word)) ? undefined : [];
  if (HARMLESS.test(file)) return [];

  const name = programName(file);
  // A project's own script may have a wrapper's name.
  const isOwn = file !== basename(file) && !isAbsolute(file) && !file.includes("node_modules");
  const wrapper = isOwn ? undefined : WRAPPERS.get(name);
  if (wrapper) return wrapper(args, place);
  if (NODE.test(name)) return readNode(args, place);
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
  if (!isLauncher(path, [])) return [{ type: "node" }];
  if (isCompiler(path)) return [];
  // A launcher loads no boundaries, so what counts is what it starts.
  const name = /node_modules[\\/](?!\.bin)([^\\/]+)(?!.*node_modules)/.exec(path)?.[1] ?? "";
  const known = [programName(path), name].find((one) => WRAPPERS.has(one) || NODE.test(one));
  return known === undefined ? undefined : [{ words: [known, ...rest], place }];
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
    return isLauncher(file, []) || isLauncher(realpathSync(file), []) ? undefined : [{ type: "node" }];
  return isShell ? readShellScript(file, place) : undefined;
}
