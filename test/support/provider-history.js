import {
  continuedId,
  placeContinuation,
  placeFirst,
  setReply,
} from "../../src/analysis/history/place-call.ts";
import { messagesAt, ReplyItems } from "../../src/analysis/history/rebuild.ts";

/** Runs the history module without a tape. Give it each decoded request and reply in order. */
export class ProviderHistory {
  #byId = new Map();
  #changes = [];
  #items = new ReplyItems();

  /** `context()` is all that the model sees in this call. `end(reply)` lets later requests continue from it. */
  begin(request) {
    const { link, messages, tools } = request;
    if (!link) return { context: () => ({ messages, tools, partial: false }), end() {} };
    const next = { n: this.#changes.length, parent: null, request };
    const earlier = this.#byId.get(continuedId(request));
    const { call, changes } = earlier ? placeContinuation(next, earlier.call) : placeFirst(next);
    const partial = earlier?.partial ?? link.after !== undefined;
    this.#changes.push(changes);
    return {
      context: () => ({
        messages: this.#items.resolve(messagesAt(call.n, (n) => this.#changes[n])),
        tools: call.tools,
        partial,
      }),
      end: (reply) => {
        if (reply.error) return;
        this.#items.add(reply);
        setReply(call, reply);
        for (const id of [reply.id, link.conversation]) if (id) this.#byId.set(id, { call, partial });
      },
    };
  }
}
