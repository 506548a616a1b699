// The worker thread behind `serve-blocking.ts`. It is to a synchronous command what the supervisor is to the run's own.
// Built as dist/serving-thread.cjs.
import { writeSync } from "node:fs";
import { createRequire } from "node:module";
import { workerData } from "node:worker_threads";
import { messageOf } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import type { ServedProgram } from "../../node/process/family.ts";
import { unobserved } from "../../node/scope.ts";
import { WorkDir } from "../work-dir.ts";
import type { Replies, Reply, Request, ThreadData } from "./serve-blocking.ts";
import type * as Serve from "./serve-program.ts";
import type * as Served from "./served-run.ts";

const STDERR = 2;
const STALL_MS = 3000;

const load = createRequire(import.meta.url);
const { port, signal } = workerData as ThreadData;
let served: ServedProgram | undefined;
let run: Served.ServedRun | undefined;
let stallTimer: NodeJS.Timeout | undefined;

function warnOfStall(child: string): void {
  warnOnce(
    `\`${child}\` cannot make a request that is recorded until a synchronous command has ended. If that command waits for it, start it with \`detached: true\`.`,
  );
}

function answer(request: Request): Replies[Request["type"]] {
  switch (request.type) {
    case "open": {
      const { program, serving, stalled } = request;
      if (stalled) stallTimer = setTimeout(warnOfStall, STALL_MS, stalled);
      const workDir = serving.workDir === undefined ? undefined : new WorkDir(serving.workDir);
      const scope = () => {
        run ??= (load("./join-run.cjs") as typeof Served).startServedRun(program.env, serving.preload);
        return run.scope;
      };
      const { serveProgram } = load("./serve-program.cjs") as typeof Serve;
      served = serveProgram({ ...program, scope }, { ...serving, workDir });
      return served.env;
    }
    case "close":
      clearTimeout(stallTimer);
      served?.close();
      return run !== undefined;
    case "end":
      if (request.ending)
        run?.end({ ...request.ending, stdout: served?.ownOutput?.() ?? request.ending.stdout });
      return undefined;
  }
}

function reply(request: Request): void {
  let outcome: Reply;
  try {
    outcome = { value: answer(request) };
  } catch (error) {
    outcome = { error: messageOf(error) };
  }
  function send(): void {
    port.postMessage(outcome);
    Atomics.store(signal, 0, 1);
    Atomics.notify(signal, 0);
  }
  if (request.type !== "end") return send();
  // The process may end as soon as it has the reply, so the proxy's own exit handlers go first.
  process.on("exit", send).exit();
}

// A worker's own stderr passes through the thread that is blocked.
process.stderr.write = (text) => unobserved(() => writeSync(STDERR, Buffer.from(text))) > 0;
process.on("uncaughtException", (error) => warnOnce("a request of a command could not be served", error));
port.on("message", (request: Request) => unobserved(() => reply(request)));
