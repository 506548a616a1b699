import { createParser } from "eventsource-parser";
import { asBuffer } from "../base/bytes.ts";
import { isRecord, tryParseJson } from "../base/json.ts";
import { rawChildren } from "../base/json-text.ts";
import { type AwsFrame, readAwsFrames } from "./aws-event-stream.ts";
import { fieldsOf, recordsOf, stringOf } from "./fields.ts";
import type { Fields } from "./types.ts";

export type ResponseBody =
  | { kind: "document"; document: Fields }
  /** `closed`: the framing itself marked the end, with `[DONE]` or a closing bracket. */
  | { kind: "stream"; events: Fields[]; closed: boolean }
  | { kind: "unreadable"; text: string };

const EVENT_STREAM_LINE = /^(?:data|event):/m;

/**
 * Splits a body into JSON values. The bytes decide the framing, because proxies and test recordings lose content
 * types.
 */
export function readResponseBody(body: Uint8Array, contentType = ""): ResponseBody {
  const bytes = asBuffer(body);
  if (bytes[0] === 0) return { kind: "stream", events: readAwsFrames(bytes).map(awsEvent), closed: false };

  const text = bytes.toString().trim();
  if (text.startsWith("[")) {
    const whole = tryParseJson(text);
    const events = recordsOf(whole ?? rawChildren(text).map(tryParseJson));
    return { kind: "stream", events, closed: whole !== undefined };
  }
  if (text.startsWith("{")) {
    const document = contentType.includes("ndjson") ? undefined : tryParseJson(text);
    if (isRecord(document)) return { kind: "document", document };
    const lines = text.split("\n").filter((line) => line.startsWith("{"));
    const events = recordsOf(lines.map(tryParseJson));
    return events.length > 0 ? { kind: "stream", events, closed: false } : { kind: "unreadable", text };
  }
  if (contentType.includes("event-stream") || EVENT_STREAM_LINE.test(text)) return readServerSentEvents(text);
  return { kind: "unreadable", text };
}

function readServerSentEvents(text: string): ResponseBody {
  const events: Fields[] = [];
  let closed = false;
  const parser = createParser({
    onEvent({ event: name, data }) {
      if (data.trim() === "[DONE]") closed = true;
      const event = tryParseJson(data);
      if (name === "error") events.push({ type: "error", error: fieldsOf(event).error ?? event ?? data });
      else events.push(...recordsOf([event].flat()));
    },
  });
  // Some servers end without the blank line. An event that really was cut short fails to parse as JSON.
  parser.feed(`${text}\n\n`);
  return { kind: "stream", events, closed };
}

/** An event as the AWS SDKs present it: `{ [type]: payload }`, with a model's own events unwrapped. */
function awsEvent({ headers, payload }: AwsFrame): Fields {
  const event = fieldsOf(tryParseJson(payload));
  const failure = headers.get(":exception-type") ?? headers.get(":error-code");
  if (failure) return { error: { type: failure, message: event.message ?? headers.get(":error-message") } };
  const type = headers.get(":event-type") ?? "";
  if (type !== "chunk") return { [type]: event };
  return fieldsOf(tryParseJson(Buffer.from(stringOf(event.bytes), "base64").toString()));
}

export function valuesIn(body: ResponseBody): Fields[] {
  if (body.kind === "unreadable") return [];
  return body.kind === "document" ? [body.document] : body.events;
}
