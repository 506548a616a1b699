import type { Duplex } from "node:stream";
import type { Head, Upstream } from "./client.ts";
import { grouped, inLowerCase, listHeaders, pairsOf } from "./headers.ts";

/** undici has two sets of callbacks: one up to version 7, and one with a controller from version 7 on. */
export interface Handler {
  onConnect?(abort: Abort, context?: unknown): void;
  onResponseStarted?(): void;
  onHeaders?(status: number, flat: Buffer[], resume: () => void, statusText: string): boolean | undefined;
  onData?(chunk: Buffer): boolean | undefined;
  onComplete?(trailers: Buffer[] | null): void;
  onUpgrade?(status: number, flat: Buffer[], socket: Duplex): void;
  onError?(error: unknown): void;

  onRequestStart?(controller: Controller, context?: unknown): void;
  onResponseStart?(controller: Controller, status: number, headers: HeaderRecord, statusText: string): void;
  onResponseData?(controller: Controller, chunk: Buffer): void;
  onResponseEnd?(controller: Controller, trailers: HeaderRecord): void;
  onRequestUpgrade?(controller: Controller, status: number, headers: HeaderRecord, socket: Duplex): void;
  onResponseError?(controller: Controller, error: unknown): void;
}

type Abort = (reason: unknown) => void;
type HeaderRecord = Record<string, string | string[]>;

interface Controller {
  abort: Abort;
  pause(): void;
  resume(): void;
}

const MAX_UNDELIVERED_BYTES = 64 * 1024;

/** A handler for the real request, with the same set of callbacks as `like`, which the dispatcher accepts. */
export function upstreamHandler(like: Handler, upstream: Upstream, onStart: (abort: Abort) => void): Handler {
  let resume = () => {};
  let undelivered = 0;

  function respond(head: Head, resumeBody: () => void): true {
    resume = resumeBody;
    if (head.status >= 200) upstream.response(head);
    else upstream.interim?.(head);
    return true;
  }
  /** False asks for a pause. */
  function receive(chunk: Buffer): boolean {
    undelivered += chunk.length;
    const isFull = undelivered > MAX_UNDELIVERED_BYTES;
    // The parser may reuse the chunk's memory.
    void upstream.data(Buffer.from(chunk)).then(() => {
      undelivered -= chunk.length;
      if (isFull) resume();
    });
    return !isFull;
  }

  if (!like.onRequestStart) {
    return {
      onConnect: onStart,
      onHeaders: (status, flat, resumeBody, statusText) =>
        respond({ status, statusText, headers: pairsOf(flat) }, resumeBody),
      onData: receive,
      onComplete: (trailers) => upstream.end({ trailers: pairsOf(trailers ?? []) }),
      onUpgrade: (status, flat, socket) =>
        upstream.upgrade?.({ status, statusText: "", headers: pairsOf(flat) }, socket),
      onError: upstream.fail,
    };
  }
  return {
    onRequestStart: (controller) => onStart((reason) => controller.abort(reason)),
    onResponseStart: (controller, status, headers, statusText) =>
      respond({ status, statusText, headers: listHeaders(headers) }, () => controller.resume()),
    onResponseData: (controller, chunk) => receive(chunk) || controller.pause(),
    onResponseEnd: (_controller, trailers) => upstream.end({ trailers: listHeaders(trailers) }),
    onRequestUpgrade: (_controller, status, headers, socket) =>
      upstream.upgrade?.({ status, statusText: "", headers: listHeaders(headers) }, socket),
    onResponseError: (_controller, error) => upstream.fail(error),
  };
}

/** Drives the program's handler as a dispatcher would, and is the controller that such a handler is given. */
export class HandlerDriver implements Controller {
  paused = false;
  aborted = false;
  reason: unknown = null;
  rawHeaders: Buffer[] = [];
  onAbort: Abort | undefined;

  readonly #handler: Handler;
  readonly #usesController: boolean;
  /** Calls that wait while the handler is paused. */
  readonly #waiting: (() => void)[] = [];
  #isFinished = false;

  constructor(handler: Handler) {
    this.#handler = handler;
    this.#usesController = handler.onRequestStart !== undefined;
  }

  readonly pause = (): void => {
    this.paused = true;
  };

  readonly resume = (): void => {
    this.paused = false;
    while (!this.paused && this.#waiting.length > 0) this.#waiting.shift()?.();
  };

  readonly abort = (reason: unknown): void => {
    if (this.aborted || this.#isFinished) return;
    Object.assign(this, { aborted: true, reason });
    this.onAbort?.(reason);
    this.fail(reason);
  };

  start(): void {
    if (this.#usesController) this.#handler.onRequestStart?.(this, {});
    else this.#handler.onConnect?.(this.abort);
  }

  head({ status, statusText, headers }: Head): void {
    const handler = this.#handler;
    this.rawHeaders = rawOf(headers);
    this.#call(() => {
      if (status >= 200) handler.onResponseStarted?.();
      if (this.#usesController) handler.onResponseStart?.(this, status, recordOf(headers), statusText);
      else if (handler.onHeaders?.(status, this.rawHeaders, this.resume, statusText) === false) this.pause();
    });
  }

  /** Returns a promise while the handler is paused. */
  data(chunk: Buffer): Promise<void> | undefined {
    this.#call(() => {
      if (this.#usesController) this.#handler.onResponseData?.(this, chunk);
      else if (this.#handler.onData?.(chunk) === false) this.pause();
    });
    return this.paused ? new Promise((resolve) => this.#waiting.push(resolve)) : undefined;
  }

  end(trailers: Head["headers"]): void {
    this.#call(() => {
      this.#isFinished = true;
      if (this.#usesController) this.#handler.onResponseEnd?.(this, recordOf(trailers));
      else this.#handler.onComplete?.(rawOf(trailers));
    });
  }

  upgrade({ status, headers }: Head, socket: Duplex): void {
    this.#isFinished = true;
    this.rawHeaders = rawOf(headers);
    if (this.#usesController) this.#handler.onRequestUpgrade?.(this, status, recordOf(headers), socket);
    else this.#handler.onUpgrade?.(status, this.rawHeaders, socket);
  }

  /** A failure comes after the data that the handler has not taken yet, unless the handler itself aborted. */
  fail(error: unknown): void {
    if (this.aborted) this.#report(error);
    else this.#call(() => this.#report(error));
  }

  #report(error: unknown): void {
    if (this.#isFinished) return;
    this.#isFinished = true;
    if (this.#usesController) this.#handler.onResponseError?.(this, error);
    else this.#handler.onError?.(error);
  }

  /** A callback that throws aborts the request, as it does in undici. */
  #call(callback: () => void): void {
    if (this.#isFinished) return;
    if (this.paused) return void this.#waiting.push(() => this.#call(callback));
    try {
      callback();
    } catch (error) {
      this.abort(error);
    }
  }
}

function rawOf(headers: Head["headers"]): Buffer[] {
  return headers.flat().map((text) => Buffer.from(text, "latin1"));
}

function recordOf(headers: Head["headers"]): HeaderRecord {
  return grouped(inLowerCase(headers));
}
