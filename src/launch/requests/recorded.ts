import type { IncomingMessage, ServerResponse } from "node:http";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import { adoptLoadedFrameworks } from "../../node/frameworks/index.ts";
import { currentScope, inScope, processScope, unobserved } from "../../node/scope.ts";
import { headOf, watchExchange } from "../../node/servers/node-exchange.ts";
import { headOfWeb, watchWebExchange } from "../../node/servers/web-exchange.ts";
import { recordingStore } from "../../storage/recording-store.ts";
import { whenShipped } from "../../storage/remote/shipping.ts";
import { planOwnRecording } from "../plan.ts";
import type { HeldRun } from "./held-run.ts";
import { recording, ServerRecording } from "./server-recording.ts";

/** How long `flush` lets a run do nothing. One that has not responded by then may be waiting for the flush itself. */
const FLUSH_WAITS = { responded: 50, unanswered: 250 };

let isPlanned = false;

/**
 * Gives each request that calls a model a run, on a host that allows no preload. `handler` takes a `Request`, or Node's
 * request and response. Under the preload, and in a replay, this changes nothing.
 *
 * @example
 * export const POST = recorded(async (request: Request) => answer(await request.json()));
 */
export function recorded<Args extends unknown[], Result>(
  handler: (...args: Args) => Result,
): (...args: Args) => Result | Promise<Awaited<Result>> {
  if (typeof handler !== "function") throw new RetakeError("bad_usage", "recorded() takes a request handler");
  let adopting: Promise<unknown> | undefined = processScope() ? undefined : adoptLoadedFrameworks();
  adopting?.then(() => {
    adopting = undefined;
  });

  function handle(self: unknown, args: Args): unknown {
    const run = () => handler.apply(self, args);
    const server = isInOwnRun() ? undefined : serverRecording();
    const [request, response] = args as unknown[];
    if (server && isNodeRequest(request) && response) {
      const exchange = server.begin(headOf(request));
      if (exchange) watchExchange(request, response as ServerResponse, exchange);
      return exchange ? inScope(exchange.engine, run) : run();
    }
    if (!server || !isWebRequest(request)) return run();
    const exchange = server.begin(headOfWeb(request));
    return exchange ? watchWebExchange(request, run, exchange) : run();
  }

  return function (this: unknown, ...args: Args) {
    // A Node request's body is seen only from its start, so that one cannot wait.
    const mayWait = adopting && !isNodeRequest(args[0]);
    return (mayWait ? adopting?.then(() => handle(this, args)) : handle(this, args)) as Result;
  };
}

/**
 * Resolves once finished runs are stored, and sent to the team server if there is one. Called in a request, it first
 * waits for that request's own work. It never rejects.
 *
 * @example
 * waitUntil(flush());
 */
export async function flush(): Promise<void> {
  const scope = currentScope();
  const open = [...(recording.current?.open ?? [])].filter(({ exchange }) => exchange);
  const own = open.find(({ run }) => run === scope?.run);
  // A tool that waits for its own request would never end.
  const awaited = scope?.tool ? [] : own ? [own] : open;
  await unobserved(async () => {
    await Promise.all(awaited.map(whenOver));
    await whenShipped();
  });
}

async function whenOver(held: HeldRun): Promise<void> {
  const pause = (quietMs: number) =>
    new Promise<void>((resolve) =>
      held.quiet.whenQuiet({ quietMs, patienceMs: 1000, keepsAlive: true }, resolve),
    );
  if (!held.hasResponded) await pause(FLUSH_WAITS.unanswered);
  if (held.hasResponded) await pause(FLUSH_WAITS.responded);
  await held.sealed;
}

/** Whether the caller is in a request's run, a function's, or a replay. */
function isInOwnRun(): boolean {
  const run = currentScope()?.run;
  if (!run) return false;
  const isBetweenRequests = run === processScope()?.run || recording.current?.isBackground(run) === true;
  return !isBetweenRequests || run.strategy.followsTape;
}

function serverRecording(): ServerRecording | undefined {
  if (recording.current || isPlanned) return recording.current;
  isPlanned = true;
  try {
    const { spec } = unobserved(() => planOwnRecording(recordingStore(), [], "function"));
    return spec.record && new ServerRecording({ ...spec, record: spec.record });
  } catch (error) {
    warnOnce(`${messageOf(error)}. Requests are not being recorded.`);
    return undefined;
  }
}

function isNodeRequest(value: unknown): value is IncomingMessage {
  return typeof value === "object" && value !== null && "rawHeaders" in value;
}

function isWebRequest(value: unknown): value is Request {
  return typeof value === "object" && value !== null && "bodyUsed" in value && "method" in value;
}
