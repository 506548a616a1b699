import { existsSync } from "node:fs";
import { basename, isAbsolute, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { realPath } from "./working-folder.ts";

/** Tells whether a program's code comes from its working folder. If not, as with a coding agent, the folder is its input. */

const CODE_FILE = /\.([cm]?[jt]sx?|py|rb|sh)$/;
const SCRIPT_RUNNER = /^(npm|pnpm|yarn|bun|deno|make|just|go|cargo|dotnet|mvn|gradle)(\.\w+)?$/;
const INSTALLED = /(^|\/)(node_modules|\.venv)\//;

/** The file of the folder's own that `command` starts, by its path in the folder. */
export function ownScript(command: readonly string[], root: string): string | undefined {
  const isScript = (word: string, index: number) =>
    CODE_FILE.test(word) || (index === 0 && /^\.\.?[\\/]/.test(word));
  const script = command.find((word, index) => isScript(word, index) && existsSync(resolve(root, word)));
  return script === undefined ? undefined : ownPath(resolve(root, script), root);
}

/** Whether the command alone shows that the program's code is the folder's own. */
export function startsOwnCode(command: readonly string[], root: string): boolean {
  return SCRIPT_RUNNER.test(basename(command[0] ?? "")) || ownScript(command, root) !== undefined;
}

/** Whether this thread has compiled a file of the folder's own, through any loader. */
export function hasLoadedOwnCode(root: string): boolean {
  const session = new (process.getBuiltinModule("node:inspector").Session)();
  const urls: string[] = [];
  session.connect();
  // A debugger that is switched on is told of each script at once.
  session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url));
  session.post("Debugger.enable");
  session.disconnect();
  const paths = urls.map((url) => (url.startsWith("file:") ? fileURLToPath(url) : url));
  return paths.some((path) => path.startsWith(root) && ownPath(path, root) !== undefined);
}

function ownPath(file: string, root: string): string | undefined {
  const path = relative(realPath(root), realPath(file)).replaceAll(sep, "/");
  return isAbsolute(path) || path.startsWith("../") || INSTALLED.test(path) ? undefined : path;
}
