import { fileURLToPath } from "node:url";
import { redirectsIn } from "./redirects.ts";

const PROXY = fileURLToPath(new URL("proxy.js", import.meta.url));

/**
 * The command that runs `command` behind the proxy. The proxy is a Node program like any other, which makes the
 * requests and prints the output of the one it starts: so it is recorded, replayed and forked like any other.
 */
export function behindProxy(command: readonly string[], env: NodeJS.ProcessEnv): string[] {
  // A bad variable is reported before anything starts.
  redirectsIn(env);
  return [process.execPath, PROXY, ...command];
}
