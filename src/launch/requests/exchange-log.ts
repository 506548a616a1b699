import { callSafely } from "../../base/warn.ts";
import type { Engine } from "../../engine/boundary.ts";
import { CredentialChecks } from "../../engine/credential-checks.ts";
import { decompressed } from "../../engine/kinds/http-coding.ts";
import type { Run } from "../../engine/run.ts";
import { unobserved } from "../../node/scope.ts";
import type { ExchangeListener, RequestHead, ResponseEnd } from "../../node/servers/exchange.ts";
import { type Part, RequestCredentials } from "../../redaction/request-credentials.ts";
import type { RequestsConfig } from "../../storage/requests-config.ts";
import type { CredentialEvent, Encoded, Untimed } from "../../tape/events.ts";
import { REQUEST, RESPONSE, type StoredRequest, type StoredResponse } from "../../tape/request-events.ts";
import type { RunSpec } from "../spec.ts";
import { sourcesOf } from "./credential-sources.ts";
import { labelHeaders, labelsOf } from "./request-labels.ts";
import { type Content, storedContent, storedHead, storedResponse } from "./stored-request.ts";

const MAX_BODY_BYTES = 32 * 1024 * 1024;
/** Most responses that grow past this without a model call are files, and belong to no run. */
const MAX_EARLY_RESPONSE_BYTES = 256 * 1024;

/** The start of a body, up to a limit. */
class Body {
  limit: number;
  isWhole = false;
  readonly #chunks: Uint8Array[] = [];
  #size = 0;
  #isOverLimit = false;

  constructor(limit: number) {
    this.limit = limit;
  }

  /** How many more bytes it takes. */
  get room(): number {
    return this.#isOverLimit ? 0 : this.limit - this.#size;
  }

  add(bytes: Uint8Array, { copy }: { copy: boolean }): void {
    const kept = bytes.subarray(0, this.room);
    if (kept.length > 0) this.#chunks.push(copy ? Buffer.from(kept) : kept);
    this.#size += kept.length;
    this.#isOverLimit ||= kept.length < bytes.length;
  }

  get content(): Content {
    const cut = this.#isOverLimit ? "over limit" : this.isWhole ? undefined : "unread";
    return { bytes: Buffer.concat(this.#chunks), cut };
  }
}

/** Gathers a request and its response, and puts them on the run's tape once that is worth the work. */
export class ExchangeLog implements ExchangeListener {
  readonly engine: Engine;
  readonly head: RequestHead;
  /** Set once the response is over. */
  end: ResponseEnd | undefined;
  /** Called then. */
  onEnd: ((end: ResponseEnd) => void) | undefined;

  /** Gives the events that tie these credentials to their copies in the server's start-up. */
  inStartup: (parts: readonly Part[]) => Untimed<CredentialEvent>[];

  readonly #run: Run;
  readonly #config: RequestsConfig;
  readonly #root: string;
  readonly #checks: CredentialChecks;
  readonly #request = new Body(MAX_BODY_BYTES);
  readonly #response = new Body(MAX_EARLY_RESPONSE_BYTES);
  #storedHead: RequestHead | undefined;
  #hasWrittenRequest = false;

  /** `recorded` is given in a replay. */
  constructor(run: Run, head: RequestHead, spec: RunSpec, recorded?: CredentialEvent[]) {
    this.engine = run.root;
    this.head = head;
    this.#run = run;
    this.#config = spec.requests ?? {};
    this.#root = spec.files.root;
    this.inStartup = () =>
      (recorded ?? []).flatMap(({ type, site, value }) =>
        site.startsWith("startup ") ? { type, site, value } : [],
      );
    this.#checks = new CredentialChecks(
      {
        scrubber: run.scrubber,
        prepare: () => this.#learnHead(),
        write: (event) => run.recorder?.write(event),
      },
      recorded,
    );
    if (RequestCredentials.mayBeIn(head.url, head.headers)) run.checks = this.#checks;
  }

  requestData(bytes: Uint8Array): void {
    this.#request.add(bytes, { copy: false });
  }

  requestEnd(): void {
    this.#request.isWhole = true;
    if (this.#storedHead) this.writeRequest();
  }

  responseData(bytes: Uint8Array): void {
    this.#response.add(bytes, { copy: true });
  }

  responseEnd(end: ResponseEnd): void {
    this.#response.isWhole = true;
    this.end = end;
    callSafely("a response could not be recorded", () => this.onEnd?.(end));
  }

  get requestBody(): Buffer {
    return decompressed(this.#request.content.bytes, this.head.headers);
  }

  get responseBody(): Buffer {
    return decompressed(this.#response.content.bytes, this.end?.headers ?? []);
  }

  /** Call this before the run stores anything that may repeat a credential of the request. */
  beforeStep(): void {
    this.#learnHead();
    if (this.#request.isWhole) this.writeRequest();
  }

  /** Whether any of `texts` has a credential of the request, or one that its response gives out. */
  hasCredentialAmong(texts: string[]): boolean {
    const cookies = this.end?.headers.filter(([name]) => name.toLowerCase() === "set-cookie") ?? [];
    for (const [, cookie] of cookies) this.#checks.storedSetCookie(cookie);
    return texts.some((text) => this.#checks.areIn(text));
  }

  /** The response is that of a run, so all of it is wanted. */
  keepResponse(): void {
    this.#response.limit = MAX_BODY_BYTES;
  }

  /** Writes the request, as far as it has come, unless that has been done. */
  writeRequest(): void {
    const { recorder, scrubber, root, labels } = this.#run;
    if (this.#hasWrittenRequest) return;
    this.#hasWrittenRequest = true;
    callSafely("a request could not be recorded", () => {
      const head = this.#learnHead();
      const request: StoredRequest = {
        ...head,
        body: storedContent(this.head.headers, this.#request.content, scrubber),
      };
      recorder?.write({ type: "run.input", kind: REQUEST, value: request as unknown as Encoded });
      // What the program has said itself stands.
      const found = labelsOf(this.head, () => this.requestBody, this.#config);
      const [session, user] = [labels.session ?? found.session, labels.user ?? found.user];
      if (found.session ?? found.user) root.annotate({ type: "labels", session, user });
    });
  }

  /** Writes the response, which must be over, and returns its stored form. */
  writeResponse(end: ResponseEnd): StoredResponse {
    this.writeRequest();
    const { scrubber, recorder, options } = this.#run;
    const { parts } = this.#checks.credentials;
    const writeSources = () => {
      for (const event of sourcesOf(parts, this.#root, options.env, scrubber)) recorder?.write(event);
      for (const event of this.inStartup(parts)) recorder?.write(event);
    };
    if (recorder)
      unobserved(() => callSafely("the project could not be searched for a credential", writeSources));
    const response = storedResponse(end, this.#response.content, scrubber, this.#checks);
    recorder?.write({ type: "run.output", kind: RESPONSE, value: response as unknown as Encoded });
    return response;
  }

  #learnHead(): RequestHead {
    this.#storedHead ??= unobserved(() => {
      this.#run.scanSecrets();
      return storedHead(this.head, this.#run.scrubber, this.#checks.credentials, labelHeaders(this.#config));
    });
    return this.#storedHead;
  }
}

/** A client that left is no failure of the server's. */
export function hasFailed({ status, how }: ResponseEnd): boolean {
  return how === "destroyed" || (status ?? 0) >= 500;
}
