import { hash } from "node:crypto";
import { JWT_PREFIX } from "./jwt.ts";
import { PSEUDONYM_START } from "./pseudonyms.ts";
import { ENCODINGS, SPELLINGS } from "./spellings.ts";

/** The syntax of what stands for a secret: a placeholder on a tape, and a dummy in a program that is replayed. */

export const DUMMY_START = "retake-dummy-";

/** Its groups are a JWT's kept part, the name, and the spelling. `<secret:>` is the escape for `<secret:`. */
export const SECRET_PLACEHOLDER = new RegExp(
  String.raw`(${JWT_PREFIX})?<secret:([\w.-]*)(?::(${Object.keys(SPELLINGS).join("|")}))?>`,
  "g",
);
export const REDACTED_PLACEHOLDER = /<redacted:([\w-]+)>/g;
export const DUMMY = /retake-dummy-([\w.-]{1,200}?)-value/g;

const ENCODED_DUMMY = new RegExp(
  [ENCODINGS.base64a, ENCODINGS.base64b, ENCODINGS.base64c, ENCODINGS.hex, ENCODINGS.HEX]
    .flatMap((encode) => [encode(DUMMY_START), encode(ENCODINGS.utf16(DUMMY_START))])
    .join("|"),
);

/** The value that replay uses for a secret that it does not have. */
export function dummyFor(name: string): string {
  return `${DUMMY_START}${name}-value`;
}

/** The name of the secret that a dummy in `text` stands for. */
export function dummyIn(text: string): string | undefined {
  return text.includes(DUMMY_START) ? text.matchAll(DUMMY).next().value?.[1] : undefined;
}

/** Whether `text` has a dummy in base64 or hex, as a `Basic` header or an encoded PowerShell command may. */
export function holdsEncodedDummy(text: string): boolean {
  return ENCODED_DUMMY.test(text);
}

/** The placeholder of a value in a session or a user, which tells it from every other value. */
export function hashedLabel(name: string, key: string, value: string): string {
  return `<redacted:${name}:${hash("sha3-256", JSON.stringify([key, value])).slice(0, 20)}>`;
}

/** What a session or a user that holds a credential is stored as. The hash has no key, so that any machine finds it by its value. */
export function credentialLabel(id: string): string {
  return hashedLabel("id", "", id);
}

export function holdsPlaceholder(text: string): boolean {
  return text.includes("<secret:") || text.includes("<redacted:") || text.includes(PSEUDONYM_START);
}

/**
 * Placeholders as they are compared. Two spellings of a secret may coincide, as a dummy's do, a new JWT has new
 * times, and replay numbers learned values differently, since it never sees those of the tools that it skips.
 */
export function comparablePlaceholders(text: string): string {
  if (!text.includes("<secret:")) return text;
  return text.replace(SECRET_PLACEHOLDER, (_all, _jwt, name: string) => `<secret:${stemOf(name)}>`);
}

/** The name for the first value that is learned from a field, a header or another source. */
export function stemFor(source: string): string {
  return source
    .toLowerCase()
    .replace(/^-+/, "")
    .replace(/[^\w-]/g, "-")
    .slice(-64);
}

/** A name without the number that tells apart the values of one source. */
export function stemOf(name: string): string {
  return name.replace(/\.\d+$/, "");
}
