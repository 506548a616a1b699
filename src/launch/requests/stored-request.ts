import { isUtf8 } from "node:buffer";
import { codingsOf, decodeWhole } from "../../engine/kinds/http-coding.ts";
import type { Restorer } from "../../engine/replay/restorer.ts";
import { without } from "../../node/http/headers.ts";
import type { RequestHead, ResponseEnd } from "../../node/servers/exchange.ts";
import { maskSecrets } from "../../redaction/binary.ts";
import { storedRequestHeaders, storedResponseHeaders, storedUrl } from "../../redaction/credentials.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { StreamScrubber, streamKindOf } from "../../redaction/stream-scrubber.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import type { StoredContent, StoredRequest, StoredResponse } from "../../tape/request-events.ts";

/** An incoming request and its response, to and from their stored form. */

/** A body as it was sent. */
export interface Content {
  bytes: Buffer;
  cut: StoredContent["cut"];
}

/** These describe one connection or one encoding of the body, and a replay has its own. */
const TRANSPORT_HEADERS = [
  "connection",
  "keep-alive",
  "transfer-encoding",
  "content-length",
  "content-encoding",
  "expect",
];

/**
 * Stores the head, and makes its credentials known, so call it before anything else of the request is stored.
 * `plainHeaders` are known to hold no credential.
 */
export function storedHead(
  head: RequestHead,
  scrubber: Scrubber,
  plainHeaders: readonly string[],
): RequestHead {
  storedRequestHeaders(without(head.headers, ...plainHeaders), scrubber);
  const url = storedUrl(head.url, scrubber);
  const headers = without(head.headers, ...TRANSPORT_HEADERS).map(([name, value]): [string, string] => [
    name,
    scrubber.redact(value),
  ]);
  const remoteAddress = head.socket?.remoteAddress && scrubber.redact(head.socket.remoteAddress);
  return { ...head, url, headers, socket: { ...head.socket, remoteAddress } };
}

export function storedResponse(
  { status, headers, how }: ResponseEnd,
  body: Content,
  scrubber: Scrubber,
): StoredResponse {
  return {
    status,
    headers: storedResponseHeaders(without(headers, ...TRANSPORT_HEADERS), scrubber),
    body: storedContent(headers, body, scrubber),
    aborted: how !== "finished" || undefined,
  };
}

export function storedContent(
  headers: HeaderList,
  content: Content,
  scrubber: Scrubber,
): StoredContent | undefined {
  const { cut } = content;
  if (content.bytes.length === 0) return cut && { cut };
  const bytes = plainBytes(headers, content);
  const kind = streamKindOf(headerOf(headers, "content-type"));
  // Only a stream's scrubber finds a secret that is split between events.
  if (kind === "events") return { ...new StreamScrubber(scrubber, kind).flush(bytes), cut };
  if (isUtf8(bytes)) return { text: scrubber.scrub(bytes.toString()), cut };
  return { base64: maskSecrets(Buffer.from(bytes), scrubber).toString("base64"), cut };
}

export function plainBytes(headers: HeaderList, { bytes }: Content): Buffer {
  const codings = codingsOf(headers, bytes);
  return codings.length === 0 ? bytes : decodeWhole(bytes, codings);
}

/** The request as a replay sends it. */
export function restoredRequest(
  { body, ...head }: StoredRequest,
  restorer: Restorer,
): RequestHead & { body: Buffer } {
  const headers = restorer.headers(head.headers);
  return { ...head, url: restorer.text(head.url), headers, body: restorer.bytes(body ?? {}) };
}
