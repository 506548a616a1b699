import { AsyncResource } from "node:async_hooks";
import { PassThrough } from "node:stream";
import type {
  Call,
  Data,
  Delivery,
  Engine,
  HttpCall,
  Outgoing,
  PatchedRequest,
  StepHandle,
} from "../../engine/boundary.ts";
import { isLongBody } from "../../engine/kinds/http.ts";
import { type HeaderList, headerOf, type InterimResponse } from "../../tape/events.ts";
import { nextTurn } from "../platform.ts";
import { unobserved } from "../scope.ts";
import { BodyDecoder } from "./body-decoder.ts";
import { BodyFramer } from "./body-framer.ts";
import { type HttpClient, type HttpRequest, type LiveRequest, STREAMED, type Upstream } from "./client.ts";
import { inLowerCase, without } from "./headers.ts";
import { isTelemetry, wasTelemetryInFormat1 } from "./telemetry.ts";
import { unrecorded } from "./unrecorded.ts";

/** A long upload is recorded this much at a time, with a turn of the event loop in between. */
const SLICE_BYTES = 256 * 1024;
const ZSTD_MAGIC = Buffer.of(0x28, 0xb5, 0x2f, 0xfd);
/** `fetch` undoes no coding of a body unless it knows them all. */
const KNOWN_TO_FETCH = /^\s*((x-)?gzip|deflate|br|zstd)\s*$/i;

type Source = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

/** One request and its response as a step, whichever client the program made it with. */
export class HttpExchange {
  readonly #request: HttpRequest;
  readonly #client: HttpClient;
  readonly #step: StepHandle;
  /** The program's callbacks run in the async context of its request. */
  readonly #context = new AsyncResource("retake.http");
  #abortUpstream: ((reason?: unknown) => void) | undefined;

  #hasResponse = false;
  /** Set once a live result has had to wait. Later results queue behind it. */
  #results: Promise<unknown> | undefined;
  #clientIsReady: Promise<void> | undefined;
  /** The coding of a served body whose pieces name none, as on a tape of format 1. */
  #namedCoding: string | undefined;
  readonly #framer = new BodyFramer();

  /** Carries a streamed body to the real request. */
  #upload: PassThrough | undefined;
  #uploadError: Error | undefined;
  readonly #isUploadCompressed: boolean;
  #uploadDecoder: BodyDecoder | undefined;
  /** Set once a write has had to wait. Later writes queue behind it. */
  #writes: Promise<void> | undefined;
  #bytesSinceTurn = 0;

  constructor(engine: Pick<Engine, "step" | "blocked">, request: HttpRequest, client: HttpClient) {
    this.#request = request;
    this.#client = client;
    const { method, url, body, transport } = request;
    const headers = inLowerCase(request.headers);
    const isLong = body !== STREAMED && body !== undefined && isLongBody({ method, url, headers }, body);
    this.#isUploadCompressed = isCompressed(headers);
    const call: HttpCall =
      body === STREAMED || isLong
        ? { kind: "http", method, url, headers, transport, body: undefined, streamed: true }
        : { kind: "http", method, url, headers, transport, body };

    const owner = substituteFor(engine, call) ?? engine;
    this.#step = owner.step(call, {
      run: (step, whole, patched) => unobserved(() => this.#run(step, whole, patched)),
      receive: (delivery) => this.#context.runInAsyncScope(this.#receive, this, delivery),
      transmit: (outgoing) => this.#transmit(outgoing),
      isIdle: () => client.isIdle?.() ?? false,
    });
    if (isLong) this.#results = this.#writeAll([body]);
  }

  /** Adds to a streamed body. The bytes may be reused once `drained` has resolved. */
  write(bytes: Uint8Array): void {
    const canGoNow = !this.#writes && !this.#isUploadCompressed && bytes.length <= SLICE_BYTES;
    if (canGoNow) this.#send({ type: "data", bytes: Buffer.from(bytes) });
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
  writeAll(source: Source): void {
    const written = this.#writeAll(source);
    // The real request may outrun a copy. Its result waits, so that the tape has the whole body.
    if (this.#client.sendsOwnBody) this.#results = written;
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
    const isUnfinished = this.#step.isOpen || this.#upload?.writable;
    this.#step.deliver({ type: "end", outcome: "cancelled" });
    // A finished request must keep its connection in the pool.
    if (isUnfinished) this.#stopUpstream(reason);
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
    // In a fork, the source may have failed while the step waited for its turn.
    if (this.#uploadError) this.#upload?.destroy(this.#uploadError);
    return { url, headers, body: this.#upload ?? call.body, isPatched: false };
  }

  #upstreamFor(step: StepHandle): Upstream {
    const interim: InterimResponse[] = [];
    let headers: HeaderList = [];
    let decoder: BodyDecoder | null | undefined;
    const report = (delivery: Delivery) => void this.#inOrder(() => step.deliverLater(delivery));
    return {
      // A program may hold back its body until `100 Continue`, so it gets an interim response at once.
      interim: (head) => {
        interim.push(head);
        if (step.isOpen) this.#context.runInAsyncScope(() => this.#client.onInterim?.(head));
      },
      response: (head) => {
        ({ headers } = head);
        report({ type: "response", ...head, interim: interim.length > 0 ? interim : undefined });
      },
      data: async (bytes) => {
        if (decoder === undefined) decoder = this.#decoderFor(headers, bytes);
        const active = decoder;
        if (!active) {
          await this.#inOrder(() => step.deliverLater({ type: "data", bytes }));
          return this.#clientIsReady;
        }
        this.#results ??= Promise.resolve();
        await this.#inOrder(async () => {
          for await (const data of active.decode(bytes)) if (step.isOpen) await step.deliverLater(data);
        });
        return this.#clientIsReady;
      },
      end: (details) => report({ type: "end", outcome: "ok", ...details }),
      fail: (value) => {
        this.#upload?.destroy();
        report({ type: "end", outcome: "error", value });
      },
    };
  }

  /** Only the latest versions of `fetch` undo zstd. */
  #decoderFor(headers: HeaderList, firstChunk: Uint8Array): BodyDecoder | null {
    const names = headerOf(headers, "content-encoding")?.split(",") ?? [];
    const isDecoded =
      this.#client.decodes &&
      names.every((name) => KNOWN_TO_FETCH.test(name)) &&
      !ZSTD_MAGIC.equals(firstChunk.subarray(0, ZSTD_MAGIC.length));
    return isCompressed(headers) && !isDecoded ? new BodyDecoder(headers, firstChunk) : null;
  }

  #inOrder(task: () => Promise<void>): Promise<unknown> {
    if (!this.#results) return task();
    this.#results = this.#results.then(task);
    return this.#results;
  }

  #receive(delivery: Delivery): void {
    const client = this.#client;
    if (delivery.type === "response") {
      this.#hasResponse = true;
      this.#namedCoding = client.decodes ? undefined : headerOf(delivery.headers, "content-encoding");
      const isServed = this.#abortUpstream === undefined;
      if (isServed) for (const head of delivery.interim ?? []) client.onInterim?.(head);
      client.onResponse(delivery);
    } else if (delivery.type === "data") {
      const { bytes: text, encoded, coding = this.#namedCoding } = delivery;
      const bytes = encoded ?? this.#framer.encode(text, coding);
      if (bytes.length > 0) this.#clientIsReady = client.onData(bytes);
    } else if (delivery.type === "end") {
      const rest = delivery.outcome === "ok" ? this.#framer.end() : undefined;
      if (rest?.length) void client.onData(rest);
      client.onEnd(delivery);
    }
  }

  async #writeAll(source: Source): Promise<void> {
    try {
      for await (const chunk of source) {
        this.write(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
        await this.drained();
        if (!this.#step.isOpen && !this.#upload?.writable) return;
      }
      this.end();
      await this.#writes;
    } catch (error) {
      this.#uploadError = error as Error;
      this.#upload?.destroy(this.#uploadError);
    }
  }

  #send(data: Data): void {
    this.#bytesSinceTurn += data.bytes.length;
    if (data.bytes.length > 0 || data.encoded?.length) this.#step.send(data);
  }

  async #sendInSlices(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
      const slice = Buffer.from(bytes.subarray(at, at + SLICE_BYTES));
      if (this.#isUploadCompressed) this.#uploadDecoder ??= new BodyDecoder(this.#request.headers, slice);
      for await (const data of this.#uploadDecoder?.decode(slice) ?? [
        { type: "data", bytes: slice } as const,
      ]) {
        await this.#room();
        this.#send(data);
      }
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
    unobserved(() =>
      outgoing.type === "data" ? upload.write(outgoing.encoded ?? outgoing.bytes) : upload.end(),
    );
  }

  #stopUpstream(reason: unknown): void {
    unobserved(() => this.#abortUpstream?.(reason));
    this.#upload?.destroy();
  }
}

/** The engine for a request that is no step. */
function substituteFor(engine: Pick<Engine, "blocked">, call: HttpCall): Engine | undefined {
  if (isTelemetry(call)) return unrecorded({ isLive: !engine.blocked({ what: "optional" }) });
  const isOffTape = engine.blocked({ what: "optional", inFormat: 1 }) && wasTelemetryInFormat1(call);
  return isOffTape ? unrecorded({ isLive: false }) : undefined;
}

function isCompressed(headers: HeaderList): boolean {
  return headerOf(headers, "content-encoding") !== undefined;
}
