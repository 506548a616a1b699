import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { shellLine } from "../../base/shell.ts";
import { findExecutable } from "../../node/commands/executables.ts";
import { clientFolder } from "../../node/commands/python.ts";

/**
 * For a command that replaces `PYTHONPATH`: puts scripts first on the `PATH` that add the client to it again, and then
 * start the real Python. They lie beside the channel's socket, and are removed with it.
 */
export function withShims(env: NodeJS.ProcessEnv, address: string, cwd: string): NodeJS.ProcessEnv {
  const { PATH: path = "" } = env;
  const folder = join(dirname(address), "bin");
  const script = [
    "#!/bin/sh",
    `own=${shellLine([folder + delimiter])} client=${shellLine([clientFolder()])}`,
    `export PATH="\${PATH%%"$own"*}\${PATH#*"$own"}" PYTHONPATH="$client\${PYTHONPATH:+:$PYTHONPATH}"`,
    `exec "\${0##*/}" "$@"\n`,
  ].join("\n");
  mkdirSync(folder);
  for (const name of ["python", "python3"].filter((one) => findExecutable(one, { cwd, path })))
    writeFileSync(join(folder, name), script, { mode: 0o700 });
  return { ...env, PATH: [folder, path].join(delimiter) };
}
