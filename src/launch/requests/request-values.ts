import { attempt } from "../../base/attempt.ts";
import { tryParseJson } from "../../base/json.ts";
import type { Call, Delivery } from "../../engine/boundary.ts";
import { changesSchema, dbArgsOf } from "../../engine/kinds/db.ts";
import { bodyMeaning, plainBody } from "../../engine/kinds/http-body.ts";
import type { RequestHead } from "../../node/servers/exchange.ts";
import { encodeValue } from "../../tape/values.ts";

/** Takes calls and requests apart into their values, to tell whether a call depends on its request. */

/** A shorter value turns up inside others by chance, so it counts only where it is equal. */
const MIN_PART_LENGTH = 8;
const SQL_LITERAL = /'((?:[^']|'')*)'|(?<![\w$])(\d+)\b/g;
/** Segments of a path, and headers, that say nothing about who is asking. */
const COMMON_SEGMENT = /^(api|v\d+\w*|)$/;
const COMMON_HEADER =
  /^(accept|content-|user-agent|host|connection|origin|sec-|x-stainless-|x-forwarded-(host|port|proto))/;
/** The claims of a JWT, or a session that is kept in its cookie. */
const BASE64_JSON = /\beyJ[\w+/-]+/g;
const SIGNED_COOKIE = /^(?:s:)?(.+)\.[\w+/-]{27,}=*$/;
/** A cookie or a token this long is encrypted as a rule, unless it is a signed JWT. */
const SEALED_VALUE = /[\w+/.*~-]{100}/;
const ROW_LIMIT = /\b(limit|offset)\s+(\$\d+|\?)/gi;

/** What is the same in each call of its sort: a statement without its values, or a host and a path. */
export function shapeOf(call: Call): string {
  if ("url" in call) return `${call.method} ${routeOf(call.url)}`;
  const statement = dbArgsOf(call)?.statement;
  return statement === undefined ? `${call.kind} ${call.name}` : statement.replace(SQL_LITERAL, "?");
}

/** A URL without its query, and without the segments that may be ids. */
export function routeOf(url: string): string {
  return url.replace(/\?.*/s, "").replace(/(?<=\w)\/(?!v\d+\b)[^/]*\d[^/]*/g, "/?");
}

/** The values that the program filled into a call. */
export function valuesOfCall(call: Call): string[] {
  if ("url" in call) {
    const body = plainBody(call);
    const url = call.url.replace(/^\w+:\/\/[^/]*/, "");
    return valuesOfRequest({ ...call, url }, body);
  }
  const db = dbArgsOf(call);
  if (!db) return valuesIn(call.args);
  const literals = changesSchema(call) ? [] : [...db.statement.matchAll(SQL_LITERAL)];
  return [...literals.map(([, text, number]) => text ?? number ?? ""), ...valuesIn(db.params)];
}

/** Whether a value looks like an id or an address. The key of a setting does not, and a limit on rows is left out. */
export function mayNameUser(call: Call): boolean {
  const { statement = "", params } = dbArgsOf(call) ?? {};
  const limits = statement.match(ROW_LIMIT)?.length ?? 0;
  const given = Array.isArray(params) ? params.slice(0, params.length - limits) : params;
  const values = statement ? valuesIn(given) : valuesOfCall("url" in call ? { ...call, headers: [] } : call);
  return values.some((value) => /[\d@]/.test(value) && !/\s/.test(value));
}

/** Whether the request may name its user in a form that only the program can read. */
export function hasSealedCredential({ headers }: RequestHead): boolean {
  const withoutJwts = (value: string) => value.replace(/\beyJ[\w-]*\.eyJ[\w.-]+/g, "");
  return headers.some(
    ([name, value]) => /^(cookie|authorization)$/.test(name) && SEALED_VALUE.test(withoutJwts(value)),
  );
}

export function valuesOfRequest(
  { url, headers, socket }: RequestHead,
  body: string | Buffer | undefined,
): string[] {
  const [path = "", query] = url.split(/\?(.*)/s);
  const own = headers.filter(([name]) => !COMMON_HEADER.test(name)).map(([, value]) => value);
  const encoded = own.join(" ").match(BASE64_JSON) ?? [];
  const parts = own.flatMap((value) => value.split(/^Bearer\s+|;?\s*[\w.-]+=/i));
  return [
    ...path.split("/").filter((segment) => !COMMON_SEGMENT.test(segment)),
    ...new URLSearchParams(query).values(),
    ...parts.flatMap((part) => [part, decoded(part).replace(SIGNED_COOKIE, "$1")]),
    ...encoded.flatMap((text) => valuesIn(tryParseJson(Buffer.from(text, "base64url").toString()))),
    ...(body?.length ? valuesIn(bodyMeaning(body.toString())) : []),
    socket?.remoteAddress ?? "",
  ].filter((value) => value !== "");
}

export function valuesOfResult(deliveries: readonly Delivery[]): string[] {
  const bytes = deliveries.flatMap((delivery) => ("bytes" in delivery ? delivery.bytes : []));
  const values = deliveries.map((delivery) => ("value" in delivery ? delivery.value : undefined));
  return valuesIn([values.map(rowsOf), bytes.length > 0 ? bodyMeaning(Buffer.concat(bytes).toString()) : []]);
}

/** Whether one of `values` is one of `known`, holds one or is part of one. */
export function sharesValue(values: readonly string[], known: readonly string[]): boolean {
  const holds = (whole: string, part: string) => part.length >= MIN_PART_LENGTH && whole.includes(part);
  // A key such as `chat:42` is made of a value and a prefix.
  const words = new Set(values.flatMap((value) => [value, ...(value.length < 200 ? value.split(":") : [])]));
  return known.some(
    (one) => words.has(one) || values.some((value) => holds(value, one) || holds(one, value)),
  );
}

function decoded(text: string): string {
  return attempt(() => decodeURIComponent(text)) ?? text;
}

/** A statement's result also names its columns and their types, which are no data. */
function rowsOf(result: unknown): unknown {
  return typeof result === "object" && result !== null && "rows" in result ? result.rows : result;
}

function valuesIn(value: unknown): string[] {
  const found = new Set<string>();
  JSON.stringify(encodeValue(value), (key, leaf: unknown) => {
    if (key !== "$retake" && (typeof leaf === "number" || (typeof leaf === "string" && leaf !== "")))
      found.add(String(leaf));
    return leaf;
  });
  return [...found];
}
