import type { HeaderList } from "../../tape/events.ts";
import { grouped, pairsOf, type RawResponse } from "./raw-http.ts";

/** undici has two sets of callbacks: one up to version 7, and one with a controller from version 7 on. */
export interface Handler {
  onConnect?(abort: Abort, context?: unknown): void;
  onResponseStarted?(): void;
  onHeaders?(status: number, flat: Buffer[], resume: () => void, statusText: string): boolean | undefined;
  onData?(chunk: Buffer): boolean | undefined;
  onComplete?(trailers: Buffer[]): void;
  onError?(error: unknown): void;

  onRequestStart?(controller: Controller, context?: unknown): void;
  onResponseStart?(controller: Controller, status: number, headers: HeaderRecord, statusText: string): void;
  onResponseData?(controller: Controller, chunk: Buffer): void;
  onResponseEnd?(controller: Controller, trailers: HeaderRecord): void;
  onResponseError?(controller: Controller, error: unknown): void;
}

type Abort = (reason: unknown) => void;
type Head = Omit<RawResponse, "body">;
type HeaderRecord = Record<string, string | string[]>;

interface Controller {
  abort: Abort;
  pause(): void;
  resume(): void;
}

interface Listener {
  start(abort: Abort): void;
  head(head: Head, resume: () => void): void;
  /** False asks for a pause. */
  data(chunk: Buffer): boolean;
  end(): void;
  fail(error: unknown): void;
}

/** A handler with the same set of callbacks as `like`, which the dispatcher is known to accept. */
export function handlerFor(like: Handler, listener: Listener): Handler {
  if (!like.onRequestStart) {
    return {
      onConnect: listener.start,
      onHeaders(status, flat, resume, statusText) {
        listener.head({ status, statusText, headers: pairsOf(flat) }, resume);
        return true;
      },
      onData: listener.data,
      onComplete: listener.end,
      onError: listener.fail,
    };
  }
  return {
    onRequestStart: (controller) => listener.start((reason) => controller.abort(reason)),
    onResponseStart(controller, status, record, statusText) {
      const headers = Object.entries(record).flatMap(([name, values]) =>
        [values].flat().map((value): HeaderList[number] => [name, value]),
      );
      listener.head({ status, statusText, headers }, () => controller.resume());
    },
    onResponseData(controller, chunk) {
      if (!listener.data(chunk)) controller.pause();
    },
    onResponseEnd: listener.end,
    onResponseError: (_controller, error) => listener.fail(error),
  };
}

/** `head` and `data` resolve when the handler wants more. */
interface Caller {
  signal: AbortSignal;
  start(): void;
  head(head: Head): Promise<void>;
  data(chunk: Buffer): Promise<void>;
  end(): void;
  fail(error: unknown): void;
}

/** Drives the program's handler as a dispatcher would. */
export function callerOf(handler: Handler): Caller {
  const usesController = handler.onRequestStart !== undefined;
  const aborter = new AbortController();
  let onResume = () => {};

  const controller = {
    paused: false,
    aborted: false,
    reason: null as unknown,
    rawHeaders: [] as Buffer[],
    pause() {
      controller.paused = true;
    },
    resume() {
      controller.paused = false;
      onResume();
    },
    abort(reason: unknown) {
      Object.assign(controller, { aborted: true, reason });
      aborter.abort(reason);
      controller.resume();
    },
  };

  async function whenWanted(wantsMore: unknown): Promise<void> {
    if (!usesController && wantsMore === false) controller.pause();
    if (!controller.paused || controller.aborted) return;
    await new Promise<void>((resolve) => {
      onResume = resolve;
    });
  }

  return {
    signal: aborter.signal,
    start: () =>
      usesController ? handler.onRequestStart?.(controller, {}) : handler.onConnect?.(controller.abort),

    head({ status, statusText, headers }: Head): Promise<void> {
      controller.rawHeaders = headers.flat().map((text) => Buffer.from(text, "latin1"));
      handler.onResponseStarted?.();
      return whenWanted(
        usesController
          ? handler.onResponseStart?.(controller, status, grouped(headers), statusText)
          : handler.onHeaders?.(status, controller.rawHeaders, controller.resume, statusText),
      );
    },

    data: (chunk: Buffer) =>
      whenWanted(usesController ? handler.onResponseData?.(controller, chunk) : handler.onData?.(chunk)),
    end: () => (usesController ? handler.onResponseEnd?.(controller, {}) : handler.onComplete?.([])),
    fail: (error: unknown) =>
      usesController ? handler.onResponseError?.(controller, error) : handler.onError?.(error),
  };
}
