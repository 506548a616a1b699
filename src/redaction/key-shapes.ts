import { findIssuedKeys } from "./secretlint.ts";
import type { Match } from "./substitution.ts";

/**
 * The keys that agents hold most often, with their real lengths, so that identifiers and examples in source code
 * never match. These are more lenient than secretlint's rules, since model providers change their formats often.
 */
const KEY_SHAPES: Record<string, string> = {
  anthropic_key: String.raw`sk-ant-[a-z]+\d\d-[\w-]{32,}`,
  api_key: String.raw`sk-(?:proj-|svcacct-|admin-|or-v1-)[\w-]{32,}|sk-[A-Za-z0-9]{32,}`,
  google_key: String.raw`AIza[\w-]{35}(?![\w-])`,
  aws_key_id: String.raw`A[KS]IA[A-Z0-9]{16}(?![\w+/])`,
  github_token: String.raw`gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}`,
  slack_token: String.raw`xox[abprs]-\d+-[A-Za-z0-9-]{20,}`,
  stripe_key: "(?:[sr]k_live|sk_test|whsec)_[A-Za-z0-9]{24,}",
  provider_key: "(?:gsk_|xai-|hf_|npm_|pplx-)[A-Za-z0-9]{34,}",
  jwt: String.raw`eyJ[\w-]{10,2000}\.eyJ[\w-]{10,4000}\.[\w-]{20,}`,
  private_key: String.raw`-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?=[^"]{0,200}?[A-Za-z\d+/]{40})(?:[\w+/=\s\\:,.]|-(?!-)){64,8000}(?:-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|(?<!\\))`,
};

const ANY_KEY = new RegExp(
  Object.entries(KEY_SHAPES)
    .map(([name, shape]) => `(?<${name}>${shape})`)
    .join("|"),
  "g",
);
/** Fast path: text without one of these prefixes holds no key, and this test is far cheaper than `ANY_KEY`. */
const KEY_PREFIX =
  /sk-|AIza|A[KS]IA|gh[pousr]_|b_pat_|xox|k_live_|k_test_|whsec_|gsk_|xai-|hf_|npm_|pplx-|eyJ|-----BEGIN/;
const CONTINUES_A_WORD = /(?<!\\)[\w+-]$|\\[^\Wnrt]$/;
const LOOKS_MADE_UP = /EXAMPLE|(.)\1{15}/;

export function findKeys(text: string): Match[] {
  return [...findOwnShapes(text), ...findIssuedKeys(text)].filter(({ start, end, name }) => {
    const isWholeWord = !CONTINUES_A_WORD.test(text.slice(Math.max(0, start - 2), start));
    return isWholeWord && (name === "private-key" || !LOOKS_MADE_UP.test(text.slice(start, end)));
  });
}

/** In PEM, in the base64 of that, or as JSON Web Keys. */
export function isPublicKey(value: string): boolean {
  const text = value.startsWith("LS0tLS1CRUdJTi") ? Buffer.from(value, "base64").toString() : value.trim();
  if (text.startsWith("{")) return /"kty"\s*:/.test(text) && !/"(d|k|priv)"\s*:/.test(text);
  return /^(-----BEGIN (RSA )?(PUBLIC KEY|CERTIFICATE)-----[\w+/=\s\\]+-----END [A-Z ]+-----(\s|\\n)*)+$/.test(
    text,
  );
}

/** Whether `<redacted:NAME>` comes from a rule that every process has. */
export function isKeyShape(name: string): boolean {
  return Object.hasOwn(KEY_SHAPES, name.replaceAll("-", "_")) || name.endsWith("-token");
}

function findOwnShapes(text: string): Match[] {
  if (!KEY_PREFIX.test(text)) return [];
  return Array.from(text.matchAll(ANY_KEY), ({ 0: key, index, groups }) => {
    const name = Object.keys(KEY_SHAPES).find((shape) => groups?.[shape] !== undefined) ?? "key";
    // A JWT is learned, so that its placeholder keeps the times and the program gets a dummy that it can parse.
    return {
      start: index,
      end: index + key.length,
      name: name.replaceAll("_", "-"),
      isLearned: name === "jwt",
    };
  });
}
