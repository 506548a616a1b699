import type { JsonObject } from "../base/json.ts";
import type { HttpStart, ModelStart, StoredBody } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { objectOf, type PiecedJson, patchJson, splitJson } from "./json-pieces.ts";
import { hasStreamedBody, streamedText } from "./model-call.ts";
import { Recent } from "./recent.ts";

/** Parses request bodies in tape order. Each takes time in proportion to what it adds to the body before it. */
export class RequestBodies {
  readonly #recent = new Recent<PiecedJson>();

  /** The body really sent, and its length as text. `undefined` unless it is a JSON object. */
  read(tape: Tape, start: HttpStart | ModelStart): { json: JsonObject; length: number } | undefined {
    const own = hasStreamedBody(start)
      ? splitJson(streamedText(tape, start.n) ?? "")
      : start.body && this.#own(tape, start.n, start.body);
    const sent = start.kind === "http" && start.sent ? patched(own, start.sent.body) : own;
    const json = sent && objectOf(sent);
    return sent && json && { json, length: sent.length };
  }

  #own(tape: Tape, n: number, body: StoredBody): PiecedJson | undefined {
    if ("base64" in body) return undefined;
    const base = "base" in body ? this.#recent.get(body.base) : undefined;
    // If the base is no longer cached, the tape rebuilds the body, and throws if the delta is not valid.
    const pieced = patched(base, body) ?? splitJson(tape.requestText(n) ?? "");
    if ("base" in body) this.#recent.retire(body.base);
    this.#recent.add(n, pieced, pieced.length);
    return pieced;
  }
}

function patched(base: PiecedJson | undefined, body: StoredBody): PiecedJson | undefined {
  if ("text" in body) return splitJson(body.text);
  return base && "delta" in body ? patchJson(base, body.delta) : undefined;
}
