import { isRecord } from "../../base/json.ts";
import { patchRequest } from "../../providers/index.ts";
import { InjectedReplies } from "../../providers/injected.ts";
import type { Secrets } from "../../redaction/secrets.ts";
import type { Patches } from "../../tape/events.ts";
import type { Call, PatchedRequest } from "../boundary.ts";
import { asModelCall } from "../kinds/http.ts";
import type { StandingResults } from "./standing-results.ts";

/** Rewrites a fork's live model calls: for `--model` and `--system`, for replies that the provider lacks, and for tool results that stand. */
export class RequestPatcher {
  readonly #patches: Patches | undefined;
  readonly #standing: StandingResults;
  #unknownReplies: InjectedReplies | undefined;

  constructor(patches: Patches | undefined, secrets: Secrets, standing: StandingResults) {
    this.#standing = standing;
    this.#patches = patches && { ...patches, system: patches.system && secrets.restore(patches.system) };
  }

  /** Notes a reply that a fork made up. Later requests that refer to it by id get its content instead. */
  noteInjected(call: Call, responseBody: Uint8Array): void {
    const model = asModelCall(call);
    if (!model) return;
    this.#unknownReplies ??= new InjectedReplies();
    this.#unknownReplies.add(model.protocol, model.text, responseBody);
  }

  /** A reply over a WebSocket with `store: false` was kept only for that connection, which a fork does not have. */
  noteServed(call: Call, responseBody: () => Uint8Array): void {
    const body = "url" in call && call.url.startsWith("ws") ? asModelCall(call)?.body : undefined;
    if (isRecord(body) && body.store === false) this.noteInjected(call, responseBody());
  }

  /** A served request as the fork's tape shows it: with the tool results that the model was given. */
  asServed(call: Call): PatchedRequest | undefined {
    const model = this.#standing.replacesAny ? asModelCall(call) : undefined;
    const body = model && this.#standing.putInto(model.url, model.text);
    return model && body && body !== model.text ? { url: model.url, body } : undefined;
  }

  /** `undefined` where the request goes out as the program made it. */
  patch(call: Call): PatchedRequest | undefined {
    const model =
      this.#patches || this.#unknownReplies || this.#standing.replacesAny ? asModelCall(call) : undefined;
    if (!model) return undefined;
    const original = { url: model.url, headers: model.headers, body: model.text };
    const { url, headers, body } = patchRequest(model.protocol, original, this.#patches ?? {});
    const inlined = this.#unknownReplies?.inline(model.protocol, body) ?? body;
    const patched = { url, headers, body: this.#standing.putInto(url, inlined) };
    const isSame = url === original.url && headers === original.headers && patched.body === original.body;
    return isSame ? undefined : patched;
  }
}
