import { setMaxListeners } from "node:events";
import type { Delivery, SentRequest } from "../../engine/crossing.ts";
import type { Step } from "../../engine/step.ts";
import { ownTurn, wrapMethod } from "../platform.ts";
import { currentScope, type Scope, unobserved } from "../scope.ts";
import { type FetchArguments, type ReadRequest, readRequest, withPatch } from "./fetch-request.ts";
import { createResponse, ResponseBody } from "./fetch-response.ts";
import { isTelemetry } from "./telemetry.ts";

type Fetch = (...args: FetchArguments) => Promise<Response>;

/** The figure that Node's own fetch raises a shared signal's limit to. */
const LISTENERS_PER_SIGNAL = 1500;

export function wrapFetch(): void {
  wrapMethod(globalThis, "fetch", (original) => {
    const live = original as Fetch;
    return (...args: FetchArguments) => {
      const scope = currentScope();
      return scope ? crossFetch(scope, args, live) : live(...args);
    };
  });
}

/** Passes one `fetch` through the gate. `live` makes the real request. */
export async function crossFetch(scope: Scope, args: FetchArguments, live: Fetch): Promise<Response> {
  const reading = readRequest(args);
  if (!reading) return live(...args);
  // Awaited only where the body takes time to read, so that steps start in the order of their calls.
  const request = reading instanceof Promise ? await reading : reading;

  if (isTelemetry(request.crossing)) {
    const isServed = scope.session.player?.isLive === false;
    return isServed ? Response.json({}) : unobserved(() => live(...request.args));
  }
  return exchange(scope, request, live);
}

function exchange(scope: Scope, request: ReadRequest, live: Fetch): Promise<Response> {
  const { crossing, signal } = request;
  return new Promise((resolve, reject) => {
    let liveResponse: Response | undefined;
    let upstream: ReadableStreamDefaultReader<Uint8Array> | undefined;
    let hasResponse = false;

    const body = new ResponseBody(signal, (reason) => {
      step.deliver({ type: "end", outcome: "cancelled" });
      upstream?.cancel(reason).catch(() => {});
    });
    const onAbort = () => step.deliver({ type: "end", outcome: "aborted", value: signal?.reason });

    async function relay(step: Step, sent: SentRequest | undefined): Promise<void> {
      liveResponse = await live(...(sent ? withPatch(request, sent) : request.args));
      const { status, statusText, headers, redirected, url } = liveResponse;
      upstream = liveResponse.body?.getReader();
      await ownTurn();
      const redirectedTo = redirected ? url : undefined;
      step.deliver({ type: "response", status, statusText, headers: [...headers], redirectedTo });

      while (upstream && step.isOpen) {
        if (body.isFull) await body.whenRead();
        const { done, value } = await upstream.read();
        if (done) break;
        await ownTurn();
        step.deliver({ type: "chunk", bytes: value });
      }
    }

    async function goLive(step: Step, sent: SentRequest | undefined): Promise<void> {
      let ending: Delivery = { type: "end", outcome: "ok" };
      try {
        await relay(step, sent);
      } catch (error) {
        ending = { type: "end", outcome: "error", value: error };
      }
      await ownTurn();
      step.deliver(ending);
    }

    function receive(delivery: Delivery): void {
      if (delivery.type === "response") {
        hasResponse = true;
        resolve(createResponse(crossing, delivery, body, liveResponse));
      } else if (delivery.type === "chunk") {
        body.push(delivery.bytes);
      } else if (delivery.type === "end") {
        signal?.removeEventListener("abort", onAbort);
        body.end(delivery);
        if (!hasResponse) reject(delivery.value);
      }
    }

    const step = scope.session.cross(scope, crossing, {
      goLive: (step, sent) => void unobserved(() => goLive(step, sent)),
      receive,
      isUnread: () => hasResponse && !body.wasRead,
    });
    if (signal?.aborted) {
      onAbort();
    } else if (signal && step.isOpen) {
      if (signal instanceof EventTarget) setMaxListeners(LISTENERS_PER_SIGNAL, signal);
      signal.addEventListener("abort", onAbort);
    }
  });
}
