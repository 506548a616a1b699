import { headerOf } from "../tape/events.ts";
import type { Call, Outgoing } from "./boundary.ts";
import type { StepKind } from "./kinds/step-kind.ts";

type Rules = NonNullable<StepKind["upload"]>;

/**
 * Gathers a body that arrives in pieces. Most end at once, and a whole body can be matched by meaning, stored
 * as a delta and decoded as a model request. Only a long or two-way one is recorded as a stream.
 */
export class Upload {
  onDone: (() => void) | undefined;
  readonly #call: Call;
  readonly #rules: Rules;
  readonly #declaredBytes: number;
  readonly #chunks: Uint8Array[] = [];
  #sentBytes = 0;
  #textBytes = 0;

  constructor(call: Call, rules: Rules) {
    this.#call = call;
    this.#rules = rules;
    this.#declaredBytes = Number(headerOf(call.headers, "content-length"));
  }

  /**
   * Returns the call once gathering is over: with its body, or unchanged if that is past the limit. The limit
   * applies only to a live step, since a tape may hold a whole body of any length.
   */
  add(outgoing: Outgoing, isLive: boolean): Call | undefined {
    if (outgoing.type === "data") {
      const { bytes, encoded = bytes } = outgoing;
      this.#chunks.push(encoded);
      this.#sentBytes += encoded.length;
      this.#textBytes += bytes.length;
    }
    if (isLive && this.#textBytes > this.#rules.limit(this.#call)) return this.#call;
    const isWhole = outgoing.type === "end" || this.#sentBytes === this.#declaredBytes;
    return isWhole ? this.#rules.withBody(this.#call, Buffer.concat(this.#chunks)) : undefined;
  }
}
