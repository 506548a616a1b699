import { isUtf8 } from "node:buffer";
import { isRecord, type Json, tryParseJson } from "../base/json.ts";
import type { HeaderList } from "../tape/events.ts";
import { isCredentialHeader, isCredentialParameter, splitOnce } from "./credentials.ts";
import { looksRandom, mixesDigits } from "./literals.ts";
import { SECRET_PLACEHOLDER } from "./placeholders.ts";
import { PSEUDONYM_START } from "./pseudonyms.ts";
import type { Scrubber } from "./scrubber.ts";
import { isDistinctive, MIN_TELLING_LENGTH } from "./secrets.ts";
import { bytesOf, isShaped, shapedSource } from "./shapes.ts";
import { unescaped } from "./spellings.ts";
import type { Substitution } from "./substitution.ts";

/**
 * Takes the credentials of an incoming request apart. Each random part, such as a session id or a signature, becomes
 * a secret of its own. What joins the parts is kept, so that a replayed program can take them apart too.
 */

/** One secret of a request. In a replay its value is the dummy. */
export interface Part {
  name: string;
  value: string;
  bytes: Buffer;
}

/** JSON that a credential holds in base64, such as a JWT's claims. It is stored as text, so that patterns apply to it. */
export interface Claims {
  text: string;
  encoding: "base64" | "base64url";
}

const SIGNATURE_HEADER = /(^|-)(sig|signature|hmac|jwt)(-|$)/;
/** These say who is calling, or when, and prove nothing. */
const IDENTITY_HEADER =
  /(user|e?mail|name|groups?|roles?|timestamp|version|(user|session|key|org|tenant)-?id|affinity|cache-key)$/;
const CREDENTIAL_COOKIE =
  /sess|sid\b|token|auth(?!or\b)|jwt|key\b|secret|[cx]srf|login|remember|pass|sig\b|signature/i;
const PREFERENCE_COOKIE = /theme|locale|lang|time_?-?zone|\btz\b|currency|model?\b|country|region/i;
const CREDENTIAL_CLAIM = /^(.*_)?sid$|session|token|secret|[cx]srf/i;
const SCHEME = /^([A-Za-z][\w-]{2,19} +)(\S.*)$/s;
/** A JWT has three parts, and an encrypted one five, some of which may be in the next cookie. */
const JOSE = /^(eyJ[\w-]+)((?:\.[\w-]*){2,4})$/;
const HOLDS_JOSE = /\beyJ[\w-]{10,}\.[\w-]*\.[\w-]/;
/** A run of base64 characters, or any other escape, which must not be taken for the start of a run. */
const TOKEN = /(?:base64-)?eyJ(?:[\w+/-]|%2[BF])+(?:=|%3D){0,2}|(?:[\w+/-]|%2[BF])+|%[\dA-F]{2}/gi;
/** Says what kind of key follows, as `sk_live_` does. */
export const KEY_PREFIX = /^(?:[a-z]{2,10}_|[a-z]{2}-){1,3}(?=[\w-]{16})/;
const MASK = "<redacted:credential>";

export class RequestCredentials {
  readonly parts: Part[] = [];
  /** The ids of the keys that its tokens name. A program may compute one from its key. */
  readonly keyIds: Buffer[] = [];
  readonly #scrubber: Scrubber;
  readonly #onClaims: (name: string, claims: Claims) => void;

  constructor(scrubber: Scrubber, onClaims: (name: string, claims: Claims) => void) {
    this.#scrubber = scrubber;
    this.#onClaims = onClaims;
  }

  /** Fast path: most requests for files have no credential. */
  static mayBeIn(url: string, headers: HeaderList): boolean {
    return url.includes("=") || headers.some(([name, value]) => holdsCredential(name.toLowerCase(), value));
  }

  /** `plainHeaders` are known to hold no credential. */
  storedHead(url: string, headers: HeaderList, plainHeaders: readonly string[]) {
    // The first pass learns every credential, since any header may repeat one that comes after it.
    const [storedUrl, stored] = [this.#url(url), headers.map((header) => this.#header(header, plainHeaders))];
    return {
      url: storedUrl(),
      headers: headers.map(([name, value], index): [string, string] => [
        name,
        stored[index] ?? this.#scrubber.redact(value),
      ]),
    };
  }

  /** A cookie that a response sets is new each time, so its value is left out. Its parts become secrets. */
  storedSetCookie(header: string): string {
    const [cookie, attributes] = splitOnce(header, ";");
    const [name, value = ""] = splitOnce(cookie, "=");
    const { redact } = this.#scrubber;
    const stored = this.#cookieValue(name.trim(), value);
    const kept = stored.includes("<secret:") ? MASK : stored;
    return `${redact(name)}=${kept}${attributes === undefined ? "" : redact(`;${attributes}`)}`;
  }

  /** JSON that was inside a credential, in stored form. */
  storedJson(text: string): string {
    const visit = (value: Json | undefined, key: string): void => {
      if (Array.isArray(value)) for (const item of value) visit(item, key);
      else if (isRecord(value)) for (const [name, item] of Object.entries(value)) visit(item, name);
      else if (typeof value !== "string") return;
      else if (JOSE.test(value) || (CREDENTIAL_CLAIM.test(key) && isRandom(value)))
        this.#credential(key, value);
    };
    visit(tryParseJson(text), "");
    return this.#scrubber.redact(text);
  }

  /** Makes `value` a secret of this request, unless a variable or the server's start-up has it. Returns its placeholder. */
  add(source: string, value: string): string {
    const { secrets } = this.#scrubber;
    secrets.learn(shapedSource(source, value), value);
    const placeholder = secrets.placeholderOf(value) ?? MASK;
    const name = nameIn(placeholder);
    if (isShaped(name)) this.#addPart(name, value);
    return placeholder;
  }

  #addPart(name: string, value: string): void {
    if (!this.parts.some((part) => part.name === name))
      this.parts.push({ name, value, bytes: bytesOf(value) });
  }

  /** `undefined` for a header that has no credential of its own. */
  #header([spelled, value]: [string, string], plainHeaders: readonly string[]): string | undefined {
    const name = spelled.toLowerCase();
    if (name === "referer") return this.#url(value)();
    if (
      !holdsCredential(name, value) ||
      (plainHeaders.includes(name) && !/^(cookie|authorization)$/.test(name))
    )
      return undefined;
    if (name === "cookie") {
      return value.replace(/([^;=]*)(?:=([^;]*))?/g, (_all, key: string, cookie: string | undefined) =>
        cookie === undefined
          ? this.#cookieValue("", key)
          : `${this.#scrubber.redact(key)}=${this.#cookieValue(key.trim(), cookie)}`,
      );
    }
    const [, scheme = "", rest = value] = (name.endsWith("authorization") && SCHEME.exec(value)) || [];
    if (/^basic /i.test(scheme)) return scheme + this.#basic(rest);
    return scheme + this.#credential(name, rest);
  }

  /** Stored as `USER:PASSWORD` without its base64, so that replay can put a variable's value in. */
  #basic(encoded: string): string {
    const [user, password = ""] = splitOnce(Buffer.from(encoded, "base64").toString(), ":");
    const { secrets, redact } = this.#scrubber;
    // Some APIs take their key as the user's name.
    const isKey = password.length < 2 || isRandom(user);
    const storedUser = isKey ? this.#whole("user", user) : redact(user);
    const stored = `${storedUser}:${password.length < 2 ? password : this.#whole("password", password)}`;
    if (this.parts.some(({ value }) => secrets.isShapedDummy(value))) secrets.addDummy("basic", encoded);
    else secrets.learn("basic", encoded);
    return stored;
  }

  /** Learns the credentials in its query. The function gives the stored form. */
  #url(url: string): () => string {
    const [path, query] = splitOnce(url, "?");
    const { redact } = this.#scrubber;
    const parameters = (query?.split("&") ?? []).map((parameter) => {
      const [name, value = ""] = splitOnce(parameter, "=");
      const isCredential = value !== "" && (isCredentialParameter(name) || HOLDS_JOSE.test(value));
      return { parameter, stored: isCredential && `${redact(name)}=${this.#credential(name, value, true)}` };
    });
    if (!parameters.some(({ stored }) => stored)) return () => redact(url);
    const stored = () => parameters.map((one) => one.stored || redact(`?${one.parameter}`).slice(1));
    return () => `${redact(path)}?${stored().join("&")}`;
  }

  #cookieValue(name: string, value: string): string {
    if (CREDENTIAL_COOKIE.test(name)) return this.#credential(name, value, true);
    const stored = this.#known(value) ?? this.#jose(name, value);
    if (stored !== undefined) return stored;
    if (PREFERENCE_COOKIE.test(name)) return this.#tokens(name, value, isSignature);
    // A value that gets a pseudonym is data, and must be the same in a cookie as elsewhere.
    const data = this.#pseudonymsIn(value);
    const isData = (at: number, length: number) =>
      data.some(({ start, end }) => start <= at && at + length <= end);
    const isSecret = (token: string, at: number) =>
      isSignature(token) || (isDistinctive(token) && !isData(at, token.length));
    return this.#tokens(name || "cookie", value, isSecret);
  }

  #pseudonymsIn(value: string): Substitution[] {
    if (!this.#scrubber.hasUserPatterns) return [];
    const found = this.#scrubber.find(value, 0, value.length, { isJson: false, blobs: false });
    return found.filter(({ replacement }) => replacement.startsWith(PSEUDONYM_START));
  }

  /** A value with no random part, such as a password, is secret as a whole. */
  #credential(source: string, value: string, isInUrl = false): string {
    const stored = this.#known(value) ?? this.#jose(source, value);
    if (stored !== undefined) return stored;
    const tokens = value.match(TOKEN) ?? [];
    if (tokens.some((token) => isRandom(unescaped(token)))) return this.#tokens(source, value, isRandom);
    const decoded = isInUrl ? unescaped(value) : value;
    return /^(true|false|null|undefined|[01]|)$/.test(decoded) ? value : this.#whole(source, decoded);
  }

  #whole(source: string, value: string): string {
    return value === "" ? "" : this.add(source, value);
  }

  /** The placeholder of a whole value that a variable or the server's start-up has. */
  #known(value: string): string | undefined {
    const placeholder = this.#scrubber.secrets.placeholderOf(value);
    return placeholder && !/^(claims|.*-as-\w+)(\.\d+)?$/.test(nameIn(placeholder)) ? placeholder : undefined;
  }

  #jose(source: string, value: string): string | undefined {
    const [, header = "", rest = ""] = JOSE.exec(value) ?? [];
    const fields = tryParseJson(Buffer.from(header, "base64url").toString());
    if (!isRecord(fields) || typeof fields.alg !== "string") return undefined;
    if (typeof fields.kid === "string") this.keyIds.push(bytesOf(fields.kid));
    const parts = rest.split(".").map((part, index) => {
      const claims = index === 1 && !fields.enc ? this.#claims(part, true) : undefined;
      return claims ?? this.#whole(source, part);
    });
    this.#noteInParts(value);
    return header + parts.join(".");
  }

  #tokens(source: string, value: string, isSecret: (token: string, at: number) => boolean): string {
    const { redact } = this.#scrubber;
    let [stored, position] = ["", 0];
    for (const { 0: spelled, index } of value.matchAll(TOKEN)) {
      const token = unescaped(spelled);
      const isPrefixed = index === 0 && !SIGNATURE_HEADER.test(source.replaceAll(".", "-"));
      const placeholder = isSecret(token, index) && this.#token(source, token, token !== spelled, isPrefixed);
      if (!placeholder) continue;
      stored += redact(value.slice(position, index)) + placeholder;
      position = index + spelled.length;
    }
    if (position > 0) this.#noteInParts(value);
    return stored + redact(value.slice(position));
  }

  #noteInParts(value: string): void {
    this.#scrubber.secrets.inParts.add(value).add(unescaped(value));
  }

  #token(source: string, token: string, isEscaped: boolean, mayHavePrefix: boolean): string {
    const known = this.#known(token);
    if (known) return known;
    const [, label = "", encoded = ""] = /^(base64-)?(eyJ.*)/.exec(token) ?? [];
    const claims = encoded && this.#claims(encoded, false);
    if (claims) return label + (isEscaped ? claims.replace(/>$/, ":url>") : claims);
    const [, bare = "", padding = ""] = /^(.*?)(=*)$/s.exec(token) ?? [];
    const prefix = (mayHavePrefix && KEY_PREFIX.exec(bare)?.[0]) || "";
    // A key such as `ak_ID_SECRET` is looked up by one piece, and checked by the other.
    const rest = bare.slice(prefix.length);
    const pieces = prefix && /^[^\W_]{8,}_[^\W_]{16,}$/.test(rest) ? rest.split("_") : [rest];
    const stored = pieces.map((piece) => this.add(source, piece)).join("_");
    return prefix + stored + (isEscaped ? encodeURIComponent(padding) : padding);
  }

  /** Without its signature a JWT opens nothing, so its claims need no more care than other data. */
  #claims(encoded: string, isJwt: boolean): string | undefined {
    const bytes = Buffer.from(encoded, "base64");
    const text = bytes.toString();
    if (!isUtf8(bytes) || !isRecord(tryParseJson(text))) return undefined;
    const { secrets, redact } = this.#scrubber;
    secrets.learn("claims", encoded);
    const name = nameIn(secrets.placeholderOf(encoded) ?? "");
    if (!this.parts.some((part) => part.name === name)) {
      const encoding = /[+/=]/.test(encoded) ? "base64" : "base64url";
      this.#addPart(name, encoded);
      this.#onClaims(name, { text: isJwt ? redact(text) : this.storedJson(text), encoding });
    }
    return `<secret:${name}>`;
  }
}

/** The value of a stored `Authorization` header as it is sent, once its placeholders are restored. */
export function sentAuthorization(restored: string): string {
  return restored.replace(/(?<=^basic +)(?! )[^:]*:.*/is, (plain) => Buffer.from(plain).toString("base64"));
}

/** Whether a part was sent as proof of who is calling, and is unlike any word. Other cookies may repeat ordinary data. */
export function isProof({ name, value }: Part): boolean {
  return CREDENTIAL_COOKIE.test(name) && (mixesDigits(value, MIN_TELLING_LENGTH) || looksRandom(value));
}

export function nameIn(placeholder: string): string {
  const [[, , name = ""] = []] = placeholder.matchAll(SECRET_PLACEHOLDER);
  return name;
}

function holdsCredential(name: string, value: string): boolean {
  const isNamed = isCredentialHeader(name) || SIGNATURE_HEADER.test(name);
  return (isNamed && !IDENTITY_HEADER.test(name)) || HOLDS_JOSE.test(value);
}

function isRandom(token: string): boolean {
  return token.length >= 20 || mixesDigits(token, 16);
}

/** A preference may be signed. The name of a model is as long, but has no capitals. */
function isSignature(token: string): boolean {
  return token.length >= 27 && /[A-Z]|^[\da-f]+$/.test(token);
}
