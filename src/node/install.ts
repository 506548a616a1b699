import { syncBuiltinESMExports } from "node:module";
import { host } from "../sdk/host.ts";
import { watchChildren } from "./boundaries/children.ts";
import { wrapClockAndRandomness } from "./boundaries/clock.ts";
import { wrapFetch } from "./boundaries/fetch.ts";
import { wrapNodeHttp } from "./boundaries/node-http.ts";
import { guardSockets } from "./boundaries/sockets.ts";
import { wrapTimers } from "./boundaries/timers.ts";
import { currentScope } from "./scope.ts";

/**
 * Wraps the boundaries that any run has, once for each thread whichever copy of Retake asks. Outside a run
 * every wrapper calls through, so they are never taken off.
 */
export function installBoundaries(): void {
  if (host.activeRun) return;
  host.activeRun = () => currentScope()?.session.run;
  wrapFetch();
  wrapNodeHttp();
  wrapClockAndRandomness();
  wrapTimers();
  guardSockets();
  watchChildren();
  syncBuiltinESMExports();
}
