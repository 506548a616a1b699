import { messageOf } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { ownSteps } from "../events/step-events.ts";
import { accountFor } from "../hooks/dispatch.ts";
import { repeatable } from "../repeatable.ts";
import { replayStop, throwIfCancelled } from "./errors.ts";
import type { Generated, LanguageModel, ModelRequest, StreamPart } from "./language-model.ts";
import type { Timeouts } from "./limits.ts";
import { collectStream, type Reply, type StreamListener, toReply } from "./reply.ts";
import { pause, unlessCancelled } from "./time.ts";

export interface Attempt {
  model: LanguageModel;
  request: ModelRequest;
  streamed: boolean;
  /** `totalMs` is what is left for this attempt. */
  timeouts: Timeouts;
  signal: AbortSignal;
  onDelta: StreamListener["delta"];
}

export interface Failure {
  kind: "transient" | "rate_limit" | "permanent";
  message: string;
  cause: unknown;
  retryAfterMs?: number;
}

const RATE_LIMIT_STATUSES = [429, 503, 529];

/** One request to a model. Throws only for cancellation, or when a replay stops. */
export async function attemptModel(attempt: Attempt): Promise<Reply | Failure> {
  const { model, streamed, signal } = attempt;
  const request = new AbortController();
  const timer = watchdog(attempt);
  let reader: ReadableStreamDefaultReader<StreamPart> | undefined;

  async function generate(): Promise<Generated> {
    const options = { ...attempt.request, abortSignal: request.signal } as never;
    if (!streamed) return (await model.doGenerate(options)) as Generated;
    const { stream } = await model.doStream(options);
    reader = (stream as ReadableStream<StreamPart>).getReader();
    return collectStream(reader, {
      progress: timer.progress,
      delta(kind, delta) {
        // A provider may ignore the abort, so deltas that arrive after it are dropped.
        if (!request.signal.aborted && !signal.aborted) attempt.onDelta(kind, delta);
      },
    });
  }

  try {
    const work = () => Promise.race([ownSteps({ kind: "model" }, generate), timer.expiry]);
    return toReply(await unlessCancelled(signal, work));
  } catch (error) {
    request.abort();
    reader?.cancel().catch(() => {});
    // The tape may hold more of the reply than was read, tool calls included, and none of those will run.
    const wasRefused = isRecord(error) && Number(error.statusCode) >= 400 && !reader;
    if (!wasRefused) accountFor(attempt.request.tools ?? [], "agent", "the reply was thrown away");
    throwIfCancelled(signal);
    const stop = replayStop(error);
    if (stop) throw stop;
    return classify(error, reader !== undefined);
  } finally {
    timer.stop();
  }
}

/** Enforces the timeouts with one sleep that is renewed while events arrive, not with a timer for each chunk. */
function watchdog({ streamed, timeouts: { firstEventMs, idleMs, totalMs } }: Attempt) {
  const stopped = new AbortController();
  const start = performance.now();
  const longestSleep = Math.min(streamed ? idleMs : totalMs, 2 ** 31 - 1);
  let quietUntil = streamed ? firstEventMs : totalMs;

  async function expire(): Promise<never> {
    let left = Math.min(quietUntil, totalMs);
    while (left > 0) {
      await pause("timeout", Math.min(left, longestSleep), stopped.signal);
      const measure = () => Math.ceil(Math.min(quietUntil, totalMs) - (performance.now() - start));
      left = repeatable("agent-time-left", measure);
    }
    throw Object.assign(new Error("the model timed out"), { isRetryable: true });
  }

  const expiry = expire();
  expiry.catch(() => {});
  return {
    expiry,
    stop: () => stopped.abort(),
    progress() {
      quietUntil = performance.now() - start + idleMs;
    },
  };
}

function classify(error: unknown, midStream: boolean): Failure {
  const fields = isRecord(error) ? error : {};
  const failure = { message: messageOf(error), cause: error };
  const status = Number(fields.statusCode);
  // An error with a success status means a reply that was cut off or garbled.
  if (status < 300) return { kind: "transient", ...failure };
  if (fields.isRetryable === false) return { kind: "permanent", ...failure };
  if (RATE_LIMIT_STATUSES.includes(status)) {
    return { kind: "rate_limit", retryAfterMs: retryAfter(fields.responseHeaders), ...failure };
  }
  const retryable = fields.isRetryable === true || status >= 500 || midStream;
  return { kind: retryable ? "transient" : "permanent", ...failure };
}

function retryAfter(headers: unknown): number | undefined {
  if (!isRecord(headers)) return undefined;
  const milliseconds = Number(headers["retry-after-ms"] || Number.NaN);
  if (milliseconds >= 0) return milliseconds;
  const header = String(headers["retry-after"] ?? "");
  if (/^\d+(\.\d+)?$/.test(header)) return Number(header) * 1000;
  const date = header.endsWith("GMT") ? Date.parse(header) : Number.NaN;
  return Number.isNaN(date)
    ? undefined
    : repeatable("agent-retry-after", () => Math.max(0, date - Date.now()));
}
