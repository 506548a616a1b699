import type { Delivery, Engine, StepHandle } from "../../engine/boundary.ts";
import { nextTurn } from "../platform.ts";

const EMPTY_REPLY: Delivery[] = [
  { type: "response", status: 200, statusText: "OK", headers: [["content-type", "application/json"]] },
  { type: "data", bytes: Buffer.from("{}") },
  { type: "end", outcome: "ok" },
];

/** An engine for requests that belong to no run. It really sends them, or else answers each with `{}`. */
export function unrecorded({ isLive }: { isLive: boolean }): Engine {
  const engine: Engine = {
    step(call, handler) {
      const step = {
        n: 0,
        wasServed: false,
        isReadOnly: false,
        refuse() {},
        isOpen: true as boolean,
        inner: engine,
        send: (outgoing) => handler.transmit?.(outgoing),
        deliver(delivery) {
          if (!step.isOpen) return;
          step.isOpen = delivery.type !== "end";
          handler.receive(delivery);
        },
        deliverLater: (delivery): Promise<void> => nextTurn().then(() => step.deliver(delivery)),
      } satisfies StepHandle;
      if (isLive) handler.run(step, call, undefined);
      else for (const delivery of EMPTY_REPLY) void step.deliverLater(delivery);
      return step;
    },
    read: (_site, produce) => produce(),
    wake: () => ({ isDue: () => true }),
    blocked: () => !isLive,
  };
  return engine;
}
