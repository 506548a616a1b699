import type { HeaderList } from "../tape/events.ts";
import { comparablePlaceholders } from "./placeholders.ts";
import type { Scrubber } from "./scrubber.ts";
import { isDistinctive } from "./secrets.ts";

const MASK = "<redacted:credential>";

const CREDENTIAL_HEADER = /auth|key|token|secret|cookie|session|signature|password|credential/;
const HARMLESS_HEADER = /ratelimit|rate-limit|authenticate|idempotency|token-count|-tokens|page|continuation/;
/** No other request header is stored, since any of them may be a credential under a name we do not know. */
const KEPT_REQUEST_HEADER =
  /^(accept|content-(type|encoding)|user-agent|anthropic-(version|beta)|openai-beta|x-stainless-retry-count)$/;
/** A device's model is none of these. Nor is a host's `x-deployment-id`, which names a release of the program. */
const ROUTING_HEADER =
  /(?<!device|ua)(^|[-_])model([-_]?(id|name|override|version|deployment))?$|^(x-)?(ms-|azure[\w-]*)?deployment(-name)?$|^(azure[\w-]*)?deployment-id$|[-_]provider$|sagemaker-(target-variant|inference-component)$/;

const CREDENTIAL_PARAMETER =
  /(^|[_-]|api|access|auth|refresh|client|session)(key|token|secret|password|passwd|pwd|auth|authorization|credentials?|sig|signature|jwt)$/i;
const HARMLESS_PARAMETER = /page|next|continuation|cursor|sync|sort|partition|idempotency/i;
/** These name a conversation more often than they prove who is calling. */
const SESSION_HEADER = /session[-_]?(id|affinity)|cache-key/;
/** An AWS signature is valid for one request only, so it is not worth learning. */
const AWS_SIGNATURE = "AWS4-";

/** The URL without its user name, password, fragment and credential parameters. */
export function storedUrl(url: string, scrubber: Scrubber): string {
  const [address = "", query] = splitOnce(splitOnce(url, "#")[0], "?");
  // `fetch` rejects a URL that has a password, with an error that quotes the URL.
  learnSent(scrubber, "password", /^[a-z]+:\/\/[^/:]*:([^/]*)@/i.exec(address)?.[1] ?? "");
  const bare = address.replace(/^([a-z]+:\/\/)[^/]*@/i, "$1");
  if (query === undefined) return scrubber.redact(bare);

  const parameters = query.split("&").map((parameter) => {
    const [name, value] = splitOnce(parameter, "=");
    if (value === undefined || !isCredentialParameter(name)) return parameter;
    learnSent(scrubber, name, formDecoded(value));
    return `${name}=${MASK}`;
  });
  return scrubber.redact(`${bare}?${parameters.join("&")}`);
}

/** What replay matches of a stored URL: its path and query, without credentials. */
export function matchedPart(stored: string): string {
  const [path, query = ""] = splitOnce(
    comparablePlaceholders(stored).replace(/^[a-z]+:\/\/[^/?]*/i, ""),
    "?",
  );
  const kept = query.split("&").filter((parameter) => parameter !== "" && !parameter.endsWith(`=${MASK}`));
  return (path || "/") + (kept.length > 0 ? `?${kept.join("&")}` : "");
}

/** Header names must be in lower case. Credentials among the headers are learned, so that bodies lose them too. */
export function storedRequestHeaders(headers: HeaderList, scrubber: Scrubber): HeaderList {
  const kept: HeaderList = [];
  for (const [name, value] of headers) {
    if (KEPT_REQUEST_HEADER.test(name) || isRoutingHeader(name)) kept.push([name, value]);
    else if (isCredentialHeader(name)) learnHeader(name, value, scrubber);
  }
  return kept.map(([name, value]) => [name, scrubber.redact(value)]);
}

/** Whether a request header, in lower case, chooses the model, the deployment or the provider that answers. */
export function isRoutingHeader(name: string): boolean {
  return ROUTING_HEADER.test(name);
}

/** Programs read response headers, so all are kept, with the values of credentials taken out. */
export function storedResponseHeaders(headers: HeaderList, scrubber: Scrubber): HeaderList {
  return headers.map(([spelled, value]) => {
    const name = spelled.toLowerCase();
    if (name === "location") return [spelled, storedUrl(value, scrubber)];
    if (!isCredentialHeader(name)) return [spelled, value.length < 12 ? value : scrubber.redact(value)];

    learnHeader(name, value, scrubber);
    const placeholderFor = (secret: string) =>
      isDistinctive(secret) ? scrubber.secrets.placeholderFor(name, secret) : MASK;
    if (name !== "set-cookie") return [spelled, placeholderFor(value)];
    return [
      spelled,
      value.replace(/^([^=;]*=)?([^;]*)/, (_all, key = "", cookie) => key + placeholderFor(cookie)),
    ];
  });
}

export function isCredentialHeader(name: string): boolean {
  return CREDENTIAL_HEADER.test(name) && !HARMLESS_HEADER.test(name);
}

export function isCredentialParameter(name: string): boolean {
  return CREDENTIAL_PARAMETER.test(name) && !HARMLESS_PARAMETER.test(name);
}

function learnHeader(name: string, value: string, scrubber: Scrubber): void {
  if (name === "cookie" || name === "set-cookie") {
    const cookies = value.split(";").slice(0, name === "cookie" ? undefined : 1);
    for (const cookie of cookies) learnSent(scrubber, name, splitOnce(cookie, "=")[1] ?? "");
  } else if (!value.startsWith(AWS_SIGNATURE)) {
    learnSent(scrubber, name, value.replace(/^(Bearer|Basic|Token|Api-Key)\s+/i, ""));
    // An HTTP client's errors may quote the password in plain text.
    const basic = /^Basic\s+(.+)/i.exec(value)?.[1];
    if (basic)
      learnSent(scrubber, "password", splitOnce(Buffer.from(basic, "base64").toString(), ":")[1] ?? "");
  }
}

function learnSent({ secrets }: Scrubber, source: string, value: string): void {
  if (isDistinctive(value))
    secrets.learn(source, value, { isCertain: !SESSION_HEADER.test(source), isSent: true });
}

function formDecoded(value: string): string {
  return new URLSearchParams(`v=${value}`).get("v") ?? value;
}

export function splitOnce(text: string, separator: string): [string, string | undefined] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}
