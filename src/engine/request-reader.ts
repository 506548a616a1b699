import { objectOf } from "../analysis/json-pieces.ts";
import type { JsonObject } from "../base/json.ts";
import { decodeRequest, type Protocol, protocolOf, protocolsByPath } from "../providers/index.ts";
import type { Message } from "../tape/messages.ts";
import type { HttpCall } from "./boundary.ts";
import { plainBody } from "./kinds/http-body.ts";
import { RecentBodies } from "./recent-bodies.ts";

/** Decodes the requests of a running program. */
export class RequestReader {
  readonly #bodies = new RecentBodies();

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
    return objectOf(this.#bodies.read(text));
  }
}
