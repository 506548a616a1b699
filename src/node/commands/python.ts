import { existsSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { foldersUpward } from "./executables.ts";
import { UNKNOWN } from "./shell-line.ts";

/** What decides whether a Python process loads Retake's client, which is its first wall. */

/** Holds `probe`, or `record:` or `replay:` and the channel's address. `python/sitecustomize.py` reads it. */
export const CHANNEL_VARIABLE = "RETAKE_PYTHON";
/** The value of `PYTHONDONTWRITEBYTECODE` that holds only until the client has loaded. */
export const NO_BYTECODE = "retake";

export const PYTHON = /^python(\d(\.\d+)?t?)?$/;
/** Python programs that only start another, which is the one to join the run. */
const TASK_RUNNER = /^(poetry|pipenv|pdm|hatch|pipx|tox|nox|conda)$/;
/** Where `uv run` builds the project before it starts the program. */
const BUILD_ENVIRONMENT = /\/builds-v\d+\/\.tmp\w+\/bin\//;
/** For a client that has to tell by itself whether it is tooling. */
export const TOOLING_PATTERNS = { interpreter: BUILD_ENVIRONMENT.source, script: TASK_RUNNER.source };
const PROBE_EXIT_CODE = 42;
const PROBE_TIMEOUT_MS = 20_000;

const probed = new Map<string, boolean>();

/** The package's `python` folder. */
export function clientFolder(): string {
  const folders = foldersUpward(dirname(fileURLToPath(import.meta.url))).map((one) => join(one, "python"));
  return folders.find((folder) => existsSync(join(folder, "sitecustomize.py"))) ?? "";
}

/** The interpreter's own one-letter options, and the script that follows them. */
function parse(args: readonly string[]): { letters: string; script: string | undefined } {
  let letters = "";
  for (let index = 0; index < args.length; index++) {
    const [word = "", flags = "", takesValue, value] =
      /^-([^-cmWX]*)([cmWX])?(.*)/s.exec(args[index] ?? "") ?? [];
    if (word === "" || word === "-") return { letters, script: args[index] };
    letters += flags;
    if (takesValue === "c" || takesValue === "m") break;
    if ((takesValue && value === "") || word === "--check-hash-based-pycs") index++;
  }
  return { letters, script: undefined };
}

/** `argv` starts with the interpreter. */
export function isPythonTooling(argv: readonly string[]): boolean {
  return (
    BUILD_ENVIRONMENT.test(argv[0] ?? "") || TASK_RUNNER.test(basename(parse(argv.slice(1)).script ?? ""))
  );
}

/** `-I`, `-E` and `-S` keep `sitecustomize` from loading. The client needs a Unix socket, which Windows lacks. */
export function admitsClient(args: readonly string[]): boolean {
  return (
    process.platform !== "win32" && !/[IES]/.test(parse(args).letters) && !isPythonTooling(["", ...args])
  );
}

/** Whether an assignment takes the client away from the programs that follow, or puts another module in its place. */
export function dropsClient(word: string, cwd: string): boolean {
  const [name, value = ""] = word.split(/=(.*)/s);
  if (name !== "PYTHONPATH") return name === CHANNEL_VARIABLE;
  const own = value.indexOf(`${UNKNOWN}PYTHONPATH`);
  const earlier = value.slice(0, own).split(delimiter).filter(Boolean);
  return own < 0 || earlier.some((folder) => existsSync(resolve(cwd, folder, "sitecustomize.py")));
}

/** Starts the interpreter with no program, to see that it is new enough and really loads the client. */
export function loadsClient(interpreter: string, cwd: string, env: NodeJS.ProcessEnv): boolean {
  const key = JSON.stringify([interpreter, cwd]);
  const probe = () =>
    process.getBuiltinModule("node:child_process").spawnSync(interpreter, ["-c", ""], {
      cwd,
      env: { ...env, PYTHONPATH: clientFolder(), PYTHONDONTWRITEBYTECODE: "1", [CHANNEL_VARIABLE]: "probe" },
      stdio: "ignore",
      timeout: PROBE_TIMEOUT_MS,
    }).status === PROBE_EXIT_CODE;
  const loads = probed.get(key) ?? probe();
  probed.set(key, loads);
  return loads;
}
