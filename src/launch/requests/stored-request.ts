import { isUtf8 } from "node:buffer";
import { isRecord } from "../../base/json.ts";
import type { CredentialChecks } from "../../engine/credential-checks.ts";
import { decompressed } from "../../engine/kinds/http-coding.ts";
import type { Restorer } from "../../engine/replay/restorer.ts";
import { without } from "../../node/http/headers.ts";
import type { RequestHead, ResponseEnd } from "../../node/servers/exchange.ts";
import { maskSecrets } from "../../redaction/binary.ts";
import { storedResponseHeaders } from "../../redaction/credentials.ts";
import { nameIn, type RequestCredentials, sentAuthorization } from "../../redaction/request-credentials.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { Secrets } from "../../redaction/secrets.ts";
import { StreamScrubber, streamKindOf } from "../../redaction/stream-scrubber.ts";
import { type CredentialEvent, type HeaderList, headerOf } from "../../tape/events.ts";
import type { StoredContent, StoredRequest, StoredResponse } from "../../tape/request-events.ts";
import { valueInSource } from "./credential-sources.ts";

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
  credentials: RequestCredentials,
  plainHeaders: readonly string[],
): RequestHead {
  const { url, headers } = credentials.storedHead(
    head.url,
    without(head.headers, ...TRANSPORT_HEADERS),
    plainHeaders,
  );
  const remoteAddress = head.socket?.remoteAddress && scrubber.redact(head.socket.remoteAddress);
  return { ...head, url, headers, socket: { ...head.socket, remoteAddress } };
}

export function storedResponse(
  { status, headers, how }: ResponseEnd,
  body: Content,
  scrubber: Scrubber,
  checks: CredentialChecks,
): StoredResponse {
  const storedHeader = ([name, value]: [string, string]): HeaderList =>
    name.toLowerCase() === "set-cookie"
      ? [[name, checks.storedSetCookie(value)]]
      : storedResponseHeaders([[name, value]], scrubber);
  return {
    status,
    headers: without(headers, ...TRANSPORT_HEADERS).flatMap(storedHeader),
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
  const bytes = decompressed(content.bytes, headers);
  const kind = headerOf(headers, "x-vercel-ai-data-stream")
    ? "events"
    : streamKindOf(headerOf(headers, "content-type"));
  // Only a stream's scrubber finds a secret that is split between events.
  if (kind === "events") return { ...new StreamScrubber(scrubber, kind).flush(bytes), cut };
  if (isUtf8(bytes)) return { text: scrubber.scrub(bytes.toString()), cut };
  return { base64: maskSecrets(Buffer.from(bytes), scrubber).toString("base64"), cut };
}

/** The request as a replay sends it. */
export function restoredRequest(
  { body, ...head }: StoredRequest,
  restorer: Restorer,
): RequestHead & { body: Buffer } {
  const headers = restorer
    .headers(head.headers)
    .map(([name, value]): [string, string] => [
      name,
      /authorization$/i.test(name) ? sentAuthorization(value) : value,
    ]);
  return { ...head, url: restorer.text(head.url), headers, body: restorer.bytes(body ?? {}) };
}

/** Gives a value to each placeholder of a request that its name alone does not. Call it before `restoredRequest`. */
export function restoreCredentials(events: CredentialEvent[], secrets: Secrets, root: string): void {
  for (const { site, value } of events) {
    const [kind, name = ""] = site.split(" ");
    const real = kind === "literal" ? valueInSource(root, value) : undefined;
    if (real !== undefined) secrets.standFor(name, real);
    if (kind === "startup") secrets.standForInherited(name, nameIn(String(value)));
    if (kind !== "claims" || !isRecord(value)) continue;
    const claims = Buffer.from(secrets.restore(String(value.text)));
    secrets.standFor(name, claims.toString(value.encoding === "base64" ? "base64" : "base64url"));
  }
}
