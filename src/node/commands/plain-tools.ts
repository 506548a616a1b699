import { basename } from "node:path";

/** Programs that are never an agent. They are spared the proxy, which takes time to open. */
const PLAIN_TOOLS = new Set(
  `cat cd chmod cp cut date df diff du echo false getconf git grep head hostname id ioreg ldd ln ls mkdir mv printf ps pwd
  readlink rg rm sed sleep sort stat stty sw_vers sysctl tail tar test touch tput tr true uname uniq wc where which
  whoami`.split(/\s+/),
);

/** Whether a program, or every command of a shell line, is such a tool. In doubt it is not. */
export function runsOnlyPlainTools(file: string, line: string | undefined): boolean {
  if (line === undefined) return isPlainTool(file);
  const commands = line.replace(/>&\d/g, "").split(/[;&|\n]+/);
  return (
    !/[`(]/.test(line) && commands.every((command) => isPlainTool(command.trim().split(/\s/, 1)[0] ?? ""))
  );
}

/** A script of the project's own may have a tool's name. */
function isPlainTool(file: string): boolean {
  return PLAIN_TOOLS.has(basename(file)) && /^((\/usr)?\/s?bin\/)?\w+$/.test(file);
}
