import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";

/** curl's options about certificates, where curl itself is the command. They would win over the proxy's variables. */

/** `--insecure`, or `-k` in a group of options that take no value. */
const INSECURE = /^(--insecure|-[sSfLviNg46#]*k[a-zA-Z]*)$/;

export function checksNoCertificate([file = "", ...args]: readonly string[]): boolean {
  return isCurl(file) && args.some((word) => INSECURE.test(word));
}

/** The same request, with the file of `--cacert` in the variable that means the same. The proxy adds its root to that. */
export function withRootsInVariable(
  command: string[],
  env: NodeJS.ProcessEnv,
): { command: string[]; env: NodeJS.ProcessEnv } {
  const at = isCurl(command[0] ?? "") ? command.indexOf("--cacert") : -1;
  const roots = command[at + 1];
  if (at < 0 || !roots || !existsSync(roots)) return { command, env };
  return {
    command: [...command.slice(0, at), ...command.slice(at + 2)],
    env: { ...env, CURL_CA_BUNDLE: resolve(roots) },
  };
}

function isCurl(file: string): boolean {
  return basename(file, ".exe") === "curl";
}
