/** Finding one's way in JSON text without parsing it. */

export function looksLikeJson(text: string): boolean {
  return /^\s*[[{]/.test(text.slice(0, 64));
}

export function isEscaped(text: string, at: number): boolean {
  let backslashes = 0;
  while (text[at - 1 - backslashes] === "\\") backslashes++;
  return backslashes % 2 === 1;
}

/** The last unescaped quote before `at`, or -1. */
export function quoteBefore(text: string, at: number): number {
  let quote = at > 0 ? text.lastIndexOf('"', at - 1) : -1;
  while (quote > 0 && isEscaped(text, quote)) quote = text.lastIndexOf('"', quote - 1);
  return quote;
}

/** The first unescaped quote from `at` on, or -1. */
export function quoteFrom(text: string, at: number): number {
  let quote = text.indexOf('"', at);
  while (quote >= 0 && isEscaped(text, quote)) quote = text.indexOf('"', quote + 1);
  return quote;
}

/** Fields that a provider signs or encrypts, and refuses when they come back changed. */
const SIGNED_FIELD =
  /(?:"(?:thinking|signature|thought_?[sS]ignature|encrypted_(?:content|index)|redactedContent)"|"redacted_thinking",\s*"data"|"reasoning(?:Text|Content)":\s*\{\s*(?:"signature":\s*"[^"]*",\s*)?"text")\s*:\s*$/;

export function isInSignedField(text: string, at: number): boolean {
  const opening = quoteBefore(text, at);
  return opening > 0 && SIGNED_FIELD.test(text.slice(Math.max(0, opening - 64), opening));
}
