import { objectOf, type PiecedJson, patchJson, splitJson } from "../analysis/json-pieces.ts";
import type { JsonObject } from "../base/json.ts";
import { decodeRequest, type Protocol, protocolOf, protocolsByPath } from "../providers/index.ts";
import { commonEnds, diffText } from "../tape/delta.ts";
import type { Message } from "../tape/messages.ts";
import type { HttpCall } from "./boundary.ts";
import { plainBody } from "./kinds/http-body.ts";

/** Enough for an agent, its sub-agents and its side calls. */
const MAX_REMEMBERED = 8;

interface Remembered {
  text: string;
  json: PiecedJson;
}

/** Decodes the requests of a running program. It parses only what a request adds to the most similar recent one. */
export class RequestReader {
  /** Most recent first. */
  #recent: Remembered[] = [];

  protocolOf(call: HttpCall): Protocol | undefined {
    const { method, url } = call;
    const [first, ...others] = protocolsByPath(url);
    // Fast path: most paths belong to one protocol, so the body need not be read.
    return others.length === 0 ? first : (protocolOf(method, url, this.#bodyOf(call)) ?? undefined);
  }

  messagesOf(call: HttpCall): Message[] {
    const body = this.#bodyOf(call);
    const protocol = protocolOf(call.method, call.url, body);
    return protocol ? decodeRequest(protocol, call.url, body).messages : [];
  }

  #bodyOf(call: HttpCall): JsonObject | undefined {
    const text = plainBody(call);
    if (typeof text !== "string") return undefined;
    const [base] = this.#recent
      .map((request) => ({ request, ends: commonEnds(request.text, text) }))
      .sort((a, b) => b.ends.prefix + b.ends.suffix - a.ends.prefix - a.ends.suffix);
    const patched = base && patchJson(base.request.json, diffText(base.request.text, text, base.ends));
    const json = patched ?? splitJson(text);
    // A request that keeps nearly all of its base is the next turn of that conversation.
    const isContinued = base && base.ends.prefix + base.ends.suffix > 0.9 * base.request.text.length;
    const kept = this.#recent.filter((request) => !isContinued || request !== base.request);
    this.#recent = [{ text, json }, ...kept].slice(0, MAX_REMEMBERED);
    return objectOf(json);
  }
}
