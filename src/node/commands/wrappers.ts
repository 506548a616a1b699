import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { isRecord } from "../../base/json.ts";
import { shellLine } from "../../base/shell.ts";
import { readJsonObject } from "../../storage/store.ts";
import { foldersUpward, type Place, readStart, withPackageCommands } from "./executables.ts";

/** Programs that only start other commands, and how to read those from their arguments. */

export type Started = { place: Place } & ({ words: string[] } | { line: string });

/** Returns `undefined` for arguments that it does not understand. */
type Wrapper = (args: string[], place: Place) => Started[] | undefined;

const QUIET_FLAG =
  /^(-[sqy]|--(silent|quiet|yes|no|no-install|offline|if-present|no-color|color|loglevel=.*))$/;
const FOLDER_FLAG = /^(?:-C|--prefix|--dir|--cwd)(?:=(.*))?$/;
/** With this setting, npm gives a script other `NODE_OPTIONS` than it was given. */
const REPLACES_PRELOAD = /^\s*node-options\s*=(?!.*NODE_OPTIONS)/m;
const UV_FLAG = /^(-[qs]|--(quiet|script|frozen|locked|offline|active|all-extras|no-(sync|dev|project)))$/;
const UV_OPTION_WITH_VALUE = /^(-p|--(python|env-file|extra|group|package|project|with))$/;
const NPM_SCRIPT_COMMANDS = ["start", "stop", "test"];
/** pnpm and Yarn take these for their own commands, even where a script has the name. */
const MANAGER_COMMAND =
  /^(add|ci|create|deploy|dlx|i|init|install|link|pack|publish|remove|up|update|version)$/;

export const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    env: afterOptions(),
    "cross-env": afterOptions(),
    exec: afterOptions(),
    nohup: afterOptions(),
    time: afterOptions(/^-p$/),
    nice: afterOptions(/^-\d+$/, /^-n$/),
    timeout: (args, place) => (/^\d/.test(args[0] ?? "") ? [{ words: args.slice(1), place }] : undefined),
    corepack: afterOptions(),
    dotenv: afterOptions(/^(-o|--override|--no-expand)$/, /^-[ec]$/),
    dotenvx: ([action, ...args], place) =>
      action === "run" ? afterOptions(/^(-[qo]|--quiet|--overload)$/, /^-f$/)(args, place) : undefined,
    "env-cmd": afterOptions(/^--(silent|no-override|fallback)$/, /^(-[fe]|--file|--environments)$/),
    nodemon,
    concurrently: (args, place) =>
      withoutOptions(
        args,
        /^(-[krg]|--(kill-others(-on-fail)?|raw|group))$/,
        /^(-[ncs]|--names|--success)$/,
      )?.map((line) => ({ line: line.replace(/^(npm|pnpm|yarn):/, "$1 run "), place })),
    "run-s": runAll,
    "run-p": runAll,
    "npm-run-all": runAll,
    uv: uvRun,
    poetry: pythonManager,
    npx: packageCommand,
    npm: packageManager({ runsAnyName: false }),
    pnpm: packageManager({ runsAnyName: true }),
    yarn: packageManager({ runsAnyName: true }),
  } satisfies Record<string, Wrapper>),
);

/** The arguments after the leading options, or `undefined` where one of those is unknown. */
export function withoutOptions(args: string[], flag?: RegExp, withValue?: RegExp): string[] | undefined {
  const [first = "", ...rest] = args;
  if (first === "--") return rest;
  if (flag?.test(first)) return withoutOptions(rest, flag, withValue);
  if (withValue?.test(first)) return withoutOptions(rest.slice(1), flag, withValue);
  return first.startsWith("-") ? undefined : args;
}

function afterOptions(flag?: RegExp, withValue?: RegExp): Wrapper {
  return (args, place) => {
    const words = withoutOptions(args, flag, withValue);
    return words && [{ words, place }];
  };
}

function packageCommand(args: string[], place: Place): Started[] | undefined {
  return afterOptions(QUIET_FLAG)(args, withPackageCommands(place));
}

function pythonManager([action, ...words]: string[], { cwd, path }: Place): Started[] | undefined {
  if (action !== "run" || words[0]?.startsWith("-")) return undefined;
  const folders = foldersUpward(cwd).map((folder) => join(folder, ".venv", "bin"));
  return [{ words, place: { cwd, path: [...folders, path].join(delimiter), choosesPython: true } }];
}

function uvRun([action = "", ...args]: string[], place: Place): Started[] | undefined {
  const words = withoutOptions(args, UV_FLAG, UV_OPTION_WITH_VALUE);
  const module = args.findIndex((word) => /^(-m|--module)$/.test(word));
  if (!words) {
    const hasKnownOptions =
      module >= 0 && withoutOptions(args.slice(0, module), UV_FLAG, UV_OPTION_WITH_VALUE);
    return hasKnownOptions
      ? pythonManager([action, "python", "-m", ...args.slice(module + 1)], place)
      : undefined;
  }
  const options = args.slice(0, args.length - words.length);
  const isScript = words[0]?.endsWith(".py") || options.some((word) => /^(-s|--script)$/.test(word));
  return pythonManager([action, ...(isScript ? ["python"] : []), ...words], place);
}

function nodemon(args: string[], place: Place): Started[] | undefined {
  const manifest = readJsonObject(join(place.cwd, "package.json"));
  const settings = JSON.stringify([readJsonObject(join(place.cwd, "nodemon.json")), manifest?.nodemonConfig]);
  const startsOthers =
    /"(exec|execMap|events)":/.test(settings) || args.some((word) => /^(-x|--exec|--config)/.test(word));
  const hasScript = args.some((word) => /\.[cm]?[jt]s$/.test(word));
  return hasScript && !startsOthers ? [{ words: ["node", ...args], place }] : undefined;
}

function runAll(args: string[], place: Place): Started[] {
  const names = args.filter((word) => !/^(-[splnc]|--(serial|sequential|parallel|silent))$/.test(word));
  return names.map((name) => ({ line: `npm run ${name}`, place }));
}

function packageManager({ runsAnyName }: { runsAnyName: boolean }): Wrapper {
  return (args, { cwd, path }) => {
    const words: string[] = [];
    const place = { cwd, path };
    const unread = [...args];
    for (let word = unread.shift(); word !== undefined && word !== "--"; word = unread.shift()) {
      const folder = FOLDER_FLAG.exec(word);
      if (folder) place.cwd = resolve(cwd, folder[1] ?? unread.shift() ?? "");
      else if (!word.startsWith("-")) words.push(word);
      else if (!QUIET_FLAG.test(word)) return undefined;
      // npm reads options wherever they stand. The others pass on all that follows the script's name.
      if (runsAnyName && words.length === (/^run(-script)?$/.test(words[0] ?? "") ? 2 : 1)) break;
    }

    const [action = "", ...rest] = [...words, ...unread];
    if (action === "exec" || action === "x") return packageCommand(rest, place);
    if (action === "run" || action === "run-script") return packageScript(rest, place);
    if (NPM_SCRIPT_COMMANDS.includes(action)) return packageScript([action, ...rest], place);
    if (!runsAnyName || MANAGER_COMMAND.test(action)) return undefined;
    return packageScript([action, ...rest], place) ?? packageCommand([action, ...rest], place);
  };
}

/** A script of the nearest package, with those that run before and after it. */
export function packageScript([name = "", ...args]: string[], { cwd, path }: Place): Started[] | undefined {
  const root = foldersUpward(cwd).find((folder) => existsSync(join(folder, "package.json")));
  if (root === undefined || REPLACES_PRELOAD.test(readStart(join(root, ".npmrc")) ?? "")) return undefined;
  const listed = readJsonObject(join(root, "package.json"))?.scripts;
  const scripts: Record<string, unknown> = { start: "node server.js", ...(isRecord(listed) ? listed : {}) };
  const script = scripts[name];
  if (typeof script !== "string") return undefined;
  const place = withPackageCommands({ cwd: root, path });
  // The shell has expanded these arguments by now, so they can only be words.
  const passed = shellLine(args.map((word) => word.replaceAll("\0", "$")));
  const lines = [scripts[`pre${name}`], `${script} ${passed}`.trim(), scripts[`post${name}`]];
  return lines.filter((line) => typeof line === "string").map((line) => ({ line, place }));
}
