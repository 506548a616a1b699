import { AsyncResource } from "node:async_hooks";
import { PassThrough } from "node:stream";
import type {
  Call,
  Delivery,
  Engine,
  HttpCall,
  Outgoing,
  PatchedRequest,
  StepHandle,
} from "../../engine/boundary.ts";
import { wholeBodyLimit } from "../../engine/kinds/http.ts";
import { nextTurn } from "../platform.ts";
import { unobserved } from "../scope.ts";
import { type HttpClient, type HttpRequest, type LiveRequest, STREAMED, type Upstream } from "./client.ts";
import { ContentCoding } from "./content-coding.ts";
import { inLowerCase, without } from "./headers.ts";
import { isTelemetry } from "./telemetry.ts";
import { unrecorded } from "./unrecorded.ts";

/** A long upload is recorded this much at a time, with a turn of the event loop in between. */
const SLICE_BYTES = 256 * 1024;

/** One request and its response as a step, whichever client the program made it with. */
export class HttpExchange {
  readonly #request: HttpRequest;
  readonly #client: HttpClient;
  readonly #step: StepHandle;
  /** The program's callbacks run in the async context of its request. */
  readonly #context = new AsyncResource("retake.http");
  #coding: ContentCoding | undefined;
  #hasResponse = false;
  #abortUpstream: ((reason?: unknown) => void) | undefined;
  #clientIsReady: Promise<void> | undefined;
  /** Carries a streamed body to the real request. */
  #upload: PassThrough | undefined;
  /** Set once a write has had to wait. Later writes queue behind it. */
  #writes: Promise<void> | undefined;
  #bytesSinceTurn = 0;

  constructor(engine: Pick<Engine, "step" | "blocked">, request: HttpRequest, client: HttpClient) {
    this.#request = request;
    this.#client = client;
    const { method, url, body, transport } = request;
    const isLong = body instanceof Uint8Array && body.length > wholeBodyLimit(request);
    const headers = inLowerCase(request.headers);
    const call: HttpCall =
      body === STREAMED || isLong
        ? { kind: "http", method, url, headers, transport, body: undefined, streamed: true }
        : { kind: "http", method, url, headers, transport, body };

    const owner = isTelemetry(call) ? unrecorded({ isLive: !engine.blocked({ what: "optional" }) }) : engine;
    this.#step = owner.step(call, {
      run: (step, whole, patched) => unobserved(() => this.#run(step, whole, patched)),
      receive: (delivery) => this.#context.runInAsyncScope(this.#receive, this, delivery),
      transmit: (outgoing) => this.#transmit(outgoing),
      isIdle: () => client.isIdle?.() ?? false,
    });
    if (isLong) void this.writeAll([body]);
  }

  /** Adds to a streamed body. The bytes may be reused once `drained` has resolved. */
  write(bytes: Uint8Array): void {
    if (!this.#writes && bytes.length <= SLICE_BYTES) this.#send(bytes);
    else this.#writes = Promise.resolve(this.#writes).then(() => this.#sendInSlices(bytes));
  }

  end(): void {
    const end = () => this.#step.send({ type: "end" });
    if (this.#writes) this.#writes = this.#writes.then(end);
    else end();
  }

  /** Resolves when all that was written has been taken, and there is room for more. */
  async drained(): Promise<void> {
    await this.#writes;
    await this.#room();
  }

  /** Streams a whole body. If the source fails, so does the real request. */
  async writeAll(source: AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>): Promise<void> {
    try {
      for await (const chunk of source) {
        this.write(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
        await this.drained();
        if (!this.#step.isOpen && !this.#upload?.writable) return;
      }
      this.end();
    } catch (error) {
      this.#upload?.destroy(error as Error);
    }
  }

  /** The program's own signal has ended the request. */
  abort(reason: unknown): void {
    this.#step.deliver({ type: "end", outcome: "aborted", value: reason });
    this.#stopUpstream(reason);
  }

  /** The program has closed its side. Before a response that aborts the request, and after one it stops reading. */
  cancel(reason?: unknown): void {
    if (!this.#hasResponse)
      return this.abort(reason ?? new DOMException("The request was closed", "AbortError"));
    const wasOpen = this.#step.isOpen;
    this.#step.deliver({ type: "end", outcome: "cancelled" });
    // A finished request must keep its connection in the pool.
    if (wasOpen) this.#stopUpstream(reason);
  }

  #run(step: StepHandle, call: Call, patched: PatchedRequest | undefined): void {
    const upstream = this.#upstreamFor(step);
    try {
      this.#abortUpstream = this.#client.send(this.#liveRequest(call as HttpCall, patched), upstream);
    } catch (error) {
      upstream.fail(error);
    }
  }

  #liveRequest(call: HttpCall, patched: PatchedRequest | undefined): LiveRequest {
    const { url, headers, body } = this.#request;
    if (patched) {
      const kept = without(
        patched.headers ?? headers,
        "content-length",
        "transfer-encoding",
        "content-encoding",
      );
      return { url: patched.url, headers: kept, body: patched.body, isPatched: true };
    }
    if (body !== STREAMED) return { url, headers, body, isPatched: false };
    if (call.streamed && !this.#client.sendsOwnBody) this.#upload = new PassThrough().on("error", () => {});
    return { url, headers, body: this.#upload ?? call.body, isPatched: false };
  }

  #upstreamFor(step: StepHandle): Upstream {
    let coding: ContentCoding | undefined;
    /** Decoding is asynchronous, so the results of a compressed response queue here. */
    let decoding: Promise<unknown> | undefined;
    const inOrder = (deliver: () => unknown) => (decoding ? decoding.then(deliver) : deliver());
    return {
      response: (head) => {
        coding = this.#client.decodes ? undefined : ContentCoding.of(head.headers);
        void step.deliverLater({ type: "response", ...head });
      },
      data: async (bytes) => {
        let delivery: Delivery = { type: "data", bytes };
        if (coding) {
          const decoded = Promise.resolve(decoding).then(() => coding?.decode(bytes));
          decoding = decoded;
          delivery = { type: "data", bytes: (await decoded) ?? bytes, encoded: bytes };
        }
        await step.deliverLater(delivery);
        await this.#clientIsReady;
      },
      end: (details) => void inOrder(() => step.deliverLater({ type: "end", outcome: "ok", ...details })),
      fail: (value) => {
        this.#upload?.destroy();
        void inOrder(() => step.deliverLater({ type: "end", outcome: "error", value }));
      },
    };
  }

  #receive(delivery: Delivery): void {
    const client = this.#client;
    if (delivery.type === "response") {
      this.#hasResponse = true;
      this.#coding = client.decodes ? undefined : ContentCoding.of(delivery.headers);
      client.onResponse(delivery);
    } else if (delivery.type === "data") {
      const bytes = this.#coding ? (delivery.encoded ?? this.#coding.encode(delivery.bytes)) : delivery.bytes;
      if (bytes?.length) this.#clientIsReady = client.onData(bytes);
    } else if (delivery.type === "end") {
      const rest = this.#coding?.flush();
      if (rest) void client.onData(rest);
      client.onEnd(delivery);
    }
  }

  #send(bytes: Uint8Array): void {
    this.#bytesSinceTurn += bytes.length;
    if (bytes.length > 0) this.#step.send({ type: "data", bytes: Buffer.from(bytes) });
  }

  async #sendInSlices(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
      await this.#room();
      this.#send(bytes.subarray(at, at + SLICE_BYTES));
    }
  }

  async #room(): Promise<void> {
    const upload = this.#upload;
    if (upload?.writableNeedDrain && !upload.destroyed) {
      await new Promise<void>((resolve) => {
        const done = () => resolve(void upload.off("drain", done).off("close", done));
        upload.on("drain", done).on("close", done);
      });
    }
    if (this.#bytesSinceTurn < SLICE_BYTES) return;
    this.#bytesSinceTurn = 0;
    await nextTurn();
  }

  #transmit(outgoing: Outgoing): void {
    const upload = this.#upload;
    if (!upload?.writable) return;
    unobserved(() => (outgoing.type === "data" ? upload.write(outgoing.bytes) : upload.end()));
  }

  #stopUpstream(reason: unknown): void {
    unobserved(() => this.#abortUpstream?.(reason));
    this.#upload?.destroy();
  }
}
