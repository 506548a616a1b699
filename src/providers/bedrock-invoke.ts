import { type HeaderList, headerOf } from "../tape/events.ts";
import type { TokenCounts, Usage } from "../tape/messages.ts";
import { AWS_EVENT_STREAM, awsFrame } from "./aws-event-stream.ts";
import { fieldsOf } from "./fields.ts";
import { framed, freshInputTokens } from "./frames.ts";
import { readResponseBody, valuesIn } from "./response-body.ts";
import type { Fields, FramedResponse } from "./types.ts";
import { converseUsage, withBilling } from "./usage.ts";

/**
 * Bedrock's InvokeModel carries each model's own protocol, so several codecs accept its path. This file holds what
 * Bedrock adds around them: the model's name in the path, the token counts, and the framing of a stream.
 */

export const INVOKE_PATH = /\/model\/.+\/invoke(?:-with-response-stream)?$/;
export const INVOKE_MODEL = /(?<=\/model\/).+(?=\/invoke)/;
const METRICS = "amazon-bedrock-invocationMetrics";

export function either(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join("|"));
}

export function isInvokeStream(path: string): boolean {
  return path.endsWith("/invoke-with-response-stream");
}

/** The counts in the last event of a stream. `null` for any other event. */
export function streamedInvokeUsage(event: Fields | undefined): Usage | null {
  const { inputTokenCount, outputTokenCount, ...cached } = fieldsOf(event?.[METRICS]);
  return converseUsage({ ...cached, inputTokens: inputTokenCount, outputTokens: outputTokenCount });
}

/** Adds the tier and speed that Bedrock's headers state, and their counts where the body had none. */
export function withInvokeHeaders(usage: Usage | null, headers: HeaderList): Usage | null {
  const header = (name: string) => headerOf(headers, `x-amzn-bedrock-${name}`);
  const count = (name: string) => header(`${name}-token-count`) && Number(header(`${name}-token-count`));
  const counts = {
    inputTokens: count("input"),
    outputTokens: count("output"),
    cacheReadInputTokens: count("cache-read-input"),
    cacheWriteInputTokens: count("cache-write-input"),
  };
  return withBilling(usage ?? converseUsage(counts), {
    serviceTier: header("service-tier"),
    speed: header("performanceconfig-latency"),
  });
}

/** Adds the counts that Bedrock sends in headers. */
export function asInvokeDocument(response: FramedResponse, usage: TokenCounts): FramedResponse {
  const counts: HeaderList = [
    ["x-amzn-bedrock-input-token-count", String(usage.inputTokens)],
    ["x-amzn-bedrock-output-token-count", String(usage.outputTokens)],
  ];
  return { ...response, headers: [...response.headers, ...counts] };
}

/** Wraps each event of a codec's own stream as Bedrock does. */
export function asInvokeStream({ chunks }: FramedResponse, usage: TokenCounts): FramedResponse {
  const events = valuesIn(readResponseBody(Buffer.concat(chunks)));
  const metrics = {
    inputTokenCount: freshInputTokens(usage),
    outputTokenCount: usage.outputTokens,
    cacheReadInputTokenCount: usage.cacheReadTokens,
    cacheWriteInputTokenCount: usage.cacheWriteTokens,
  };
  const frames = events.map((event, index) => {
    const text = JSON.stringify(index === events.length - 1 ? { ...event, [METRICS]: metrics } : event);
    return awsFrame("chunk", { bytes: Buffer.from(text).toString("base64") });
  });
  return framed(AWS_EVENT_STREAM, frames);
}
