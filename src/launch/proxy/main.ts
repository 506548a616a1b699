// The program that `record --proxy` really runs under the preload. Built as dist/proxy.js.
import spawn from "cross-spawn";
import { EXIT } from "../../base/errors.ts";
import { beforeExitAtOnce } from "../../node/process/exit.ts";
import { inScope, processScope, unobserved } from "../../node/scope.ts";
import { activeRun } from "../../sdk/host.ts";
import { processTree, signalAll } from "../program/process-tree.ts";
import { cannotStart, forwardSignals, PRELOAD } from "../program/spawn.ts";
import { withoutPreload } from "../spec.ts";
import { redirectsIn } from "./redirects.ts";
import { serveRedirect } from "./server.ts";

const [file = "", ...args] = process.argv.slice(2);
const env = withoutPreload(process.env, PRELOAD);
const servers = await Promise.all(
  redirectsIn(env).map(async (redirect) => {
    const server = await serveRedirect(redirect);
    env[redirect.variable] = server.base;
    return server;
  }),
);
// Requests to this proxy must bypass any HTTP proxy that the machine is set up with.
env.NO_PROXY = env.no_proxy = [env.no_proxy ?? env.NO_PROXY, "127.0.0.1"].filter(Boolean).join(",");

// Output can be recorded only through a pipe, which would hide a terminal. Replay repeats the recorded choice.
const isPiped = activeRun()?.read("proxy pipes stdout", () => !process.stdout.isTTY);
const child = unobserved(() =>
  spawn(file, args, { env, stdio: ["inherit", isPiped ? "pipe" : "inherit", "inherit"] }),
);
const scope = processScope();
child.stdout?.on("data", (chunk: Buffer) => scope && inScope(scope, () => process.stdout.write(chunk)));
process.stdout.on("error", () => child.stdout?.destroy());

const stopForwarding = forwardSignals((signal) => child.kill(signal), undefined);
// The agent may run under a wrapper such as `uv run`, and must not get to react to a refused request.
beforeExitAtOnce.add(() => unobserved(() => signalAll(processTree(child.pid), "SIGKILL")));

child.on("error", (error) => {
  const { message, hint } = cannotStart(file, undefined, error);
  process.stderr.write(`retake: ${message}\n${hint}\n`);
  process.exit(EXIT.badInput);
});

child.on("close", (code, signal) => {
  stopForwarding();
  for (const server of servers) server.close();
  if (signal) process.kill(process.pid, signal);
  process.exitCode = code ?? EXIT.ownFault;
});
