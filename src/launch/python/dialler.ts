import type net from "node:net";
import { setTimeout } from "node:timers/promises";
import { attempt } from "../../base/attempt.ts";
import type { StepHandle } from "../../engine/boundary.ts";
import type { Scope } from "../../engine/run.ts";
import { unobserved } from "../../node/scope.ts";
import { hostAndPort, urlOf } from "../proxy/addresses.ts";
import { dialDirectly } from "../proxy/route.ts";
import type { Server } from "./messages.ts";

/** A server that is slower than this is not waited for. If it is out of reach, the request fails as a step. */
export const PROBE_MS = 2000;

type Failure = NodeJS.ErrnoException | undefined;

/**
 * Connects to a server before Python's client connects to the proxy, so that the client can raise the error that
 * it has for a server which is out of reach.
 */
export class Dialler {
  /** By server. The next request takes the connection, so the server sees no extra one. */
  readonly #opened = new Map<string, net.Socket>();

  /** The code of the error that connecting gives. A failure is a `CONNECT` step, which a fork or `resume` tries again. */
  async reach(scope: Scope, to: Server): Promise<string | undefined> {
    const server = attempt(() => urlOf(to));
    if (!server) return "ENOTFOUND";
    const found = scope.run.strategy.isLive ? await this.#dial(server) : undefined;
    if (!scope.read(`cannot reach ${hostAndPort(server)}`, () => found !== undefined)) return undefined;

    const url = `tcp://${hostAndPort(server)}`;
    return new Promise((resolve) => {
      scope.step(
        { kind: "http", method: "CONNECT", url, headers: [], body: undefined },
        {
          run: async (step) => end(step, found ?? (await this.#dial(server))),
          receive(delivery) {
            if (delivery.type !== "end") return;
            resolve(
              delivery.outcome === "ok" ? undefined : ((delivery.value as Failure)?.code ?? "ECONNREFUSED"),
            );
          },
        },
      );
    });
  }

  readonly take = (server: URL): net.Socket | undefined => {
    const socket = this.#opened.get(hostAndPort(server));
    this.#opened.delete(hostAndPort(server));
    return socket?.writable ? socket : undefined;
  };

  close(): void {
    for (const socket of this.#opened.values()) socket.destroy();
  }

  #dial(server: URL): Promise<Failure> {
    const keep = (socket: net.Socket) => {
      this.take(server)?.destroy();
      this.#opened.set(hostAndPort(server), socket);
      return undefined;
    };
    return unobserved(() =>
      Promise.race([
        dialDirectly(server).then(keep, (error: Failure) => error),
        setTimeout(PROBE_MS, undefined, { ref: false }),
      ]),
    );
  }
}

function end(step: StepHandle, failure: Failure): Promise<void> {
  if (!failure) void step.deliverLater({ type: "response", status: 200, statusText: "OK", headers: [] });
  return step.deliverLater({ type: "end", outcome: failure ? "error" : "ok", value: failure });
}
