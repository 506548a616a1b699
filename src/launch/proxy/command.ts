import { fileURLToPath } from "node:url";
import { redirectsIn } from "./redirects.ts";

const PROXY = fileURLToPath(new URL("proxy.js", import.meta.url));

/**
 * The command that runs `command` behind the proxy. The proxy is a Node program that makes the command's
 * requests and prints its output, so recording, replay and forks need no special case for it.
 */
export function behindProxy(command: readonly string[], env: NodeJS.ProcessEnv): string[] {
  // A bad variable is reported before anything starts.
  redirectsIn(env);
  return [process.execPath, PROXY, ...command];
}
