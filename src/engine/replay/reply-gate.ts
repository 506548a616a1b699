import { MAX_MARKER_BYTES, mayMentionTools, toolMentionsIn } from "../../providers/tool-shapes.ts";
import type { Delivery } from "../boundary.ts";
import type { Step } from "../run.ts";
import type { Mismatch } from "./mismatch.ts";
import type { ToolLedger } from "./tool-ledger.ts";

interface OpenReply {
  body: Uint8Array[];
  /** The end of the body so far, in which a marker may have begun. */
  tail: Buffer;
  /** Set from the first piece that may be part of a tool call. */
  held: Delivery[] | undefined;
}

/**
 * Where tools must come from the tape, keeps from the program a live reply that asks for one that would really run.
 * A reply streams as usual up to its first mention of a tool. The rest waits until the whole has been checked.
 */
export class ReplyGate {
  readonly #ledger: ToolLedger;
  readonly #isContained: boolean;
  readonly #stop: (mismatch: Mismatch) => void;
  readonly #replies = new WeakMap<Step, OpenReply>();
  #isReleasing = false;

  constructor(ledger: ToolLedger, stop: (mismatch: Mismatch) => void, { isContained = false }) {
    this.#ledger = ledger;
    this.#isContained = isContained;
    this.#stop = stop;
  }

  /** True where the program must not be given this now. The gate then delivers it later, or stops the run. */
  withholds(step: Step, delivery: Delivery): boolean {
    if (this.#isReleasing || !step.kind.toolRequests) return false;
    if (delivery.type === "value") {
      const { value } = delivery;
      const isMessage = typeof value === "string" || value instanceof Uint8Array;
      return isMessage && this.refuses(step, Buffer.from(value));
    }
    const reply = this.#replies.get(step) ?? { body: [], tail: Buffer.alloc(0), held: undefined };
    this.#replies.set(step, reply);
    if (delivery.type === "data") {
      reply.body.push(delivery.bytes);
      const recent = Buffer.concat([reply.tail, delivery.bytes]);
      reply.tail = recent.subarray(-MAX_MARKER_BYTES);
      if (!reply.held && mayMentionTools(recent)) reply.held = [];
      return reply.held?.push(delivery) !== undefined;
    }
    if (delivery.type !== "end") return false;
    this.#replies.delete(step);
    if (!reply.held) return false;
    if (this.refuses(step, Buffer.concat(reply.body))) return true;
    this.#isReleasing = true;
    for (const held of reply.held) void step.deliverLater(held);
    this.#isReleasing = false;
    return false;
  }

  /** Stops the run, and returns true, if this whole reply must not reach the program. */
  refuses(step: Step, reply: Buffer): boolean {
    const { asked } = toolMentionsIn(reply);
    if (asked.length === 0) return false;
    step.begin();
    const refusal = this.#ledger.refusalForLive(step.n, asked, { isContained: this.#isContained });
    if (refusal) this.#stop(refusal);
    return refusal !== undefined;
  }
}
