import { createHash } from "node:crypto";

/** Makes the value that takes a real one's place: it has the same shape, and only a keyed hash links the two. */

const [LOWER, DIGITS] = ["abcdefghijklmnopqrstuvwxyz", "0123456789"];
const EMAIL = /^[^\s@]+@((?:[^\s@.]+\.)+([a-z]+))$/i;
const EMAIL_NAME_LENGTH = 14;
const MAX_LENGTH = 256;
/** Where the pattern allows, a stand-in grows until this many characters are hashed. Nine digits fit any integer type. */
const MIN_HASHED = 9;
const KEY_ID_LENGTH = 4;
/** A stand-in with fewer hashed characters than this is shared by too many values to identify one. */
const IDENTIFYING_LENGTH = 14;
const TAG_LENGTH = 10;
/** These need no escape in JSON, and cannot end a placeholder. */
const KEPT_PUNCTUATION = /[ .,@_+:/()#'-]/;

export interface StandIn {
  text: string;
  /** Names the key, and then the value if `text` alone may not. */
  id: string;
}

/** The part of an id that names its key. */
export function keyIdOf(id: string): string {
  return id.slice(0, KEY_ID_LENGTH);
}

/** Letter case does not change the hash, so a program may lower-case the stand-in as it did the value. */
export function standInFor(value: string, pattern: RegExp, key: string): StandIn {
  const hash = keyedHash(key, value.toLowerCase());
  const numberAt = (index: number) => hash.readUInt16BE(2 * index);
  const letters = (from: number, length: number) =>
    Array.from({ length }, (_, index) => LOWER[numberAt(from + index) % LOWER.length]).join("");
  const keyId = keyedHash(key, null).toString("hex").slice(0, KEY_ID_LENGTH);
  const whole = new RegExp(`^(?:${pattern.source})$`);

  const [, domain, ending] = EMAIL.exec(value.toLowerCase()) ?? [];
  if (domain) {
    const isNamed = pattern.source.replaceAll("\\", "").includes(domain);
    const name = letters(0, EMAIL_NAME_LENGTH);
    const addresses = ["example.com", `example.${ending}`, ...(isNamed ? [domain] : [])].map(
      (one) => `${name}@${one}`,
    );
    return { text: addresses.find((one) => whole.test(one)) ?? `${name}@example.com`, id: keyId };
  }

  const characters = [...value].slice(0, MAX_LENGTH);
  const { text, hashed } = fitted(characters, whole, numberAt) ?? scrambled(characters, numberAt);
  const tag = hashed < IDENTIFYING_LENGTH ? letters(MAX_LENGTH + MIN_HASHED, TAG_LENGTH) : "";
  return { text, id: keyId + tag };
}

/** SHAKE with the key in front is a MAC of any length. `createHmac` would report the key to the run that is recorded. */
function keyedHash(key: string, value: string | null): Buffer {
  const outputLength = 2 * (MAX_LENGTH + MIN_HASHED + TAG_LENGTH);
  return createHash("shake256", { outputLength })
    .update(JSON.stringify([key, value]))
    .digest();
}

type Hash = (index: number) => number;

/** Replaces each letter and digit by one that the pattern also accepts. Only what the pattern spells out stays. */
function fitted(original: string[], whole: RegExp, numberAt: Hash) {
  const characters = [...original];
  const fits = (at: number, character: string) => whole.test(characters.with(at, character).join(""));
  if (!whole.test(characters.join(""))) return undefined;
  const hashedAt: number[] = [];
  for (const [at, character] of original.entries()) {
    const alphabet = alphabetOf(character, original[at - 1]);
    if (!alphabet && KEPT_PUNCTUATION.test(character)) continue;
    const accepted = [...(alphabet ?? LOWER)].filter((one) => fits(at, one));
    const choices = accepted.length === 0 && character === "0" ? ["0"] : accepted;
    // Of alternatives such as `Ann|Bob`, the one that was kept would give the value away. A prefix such as `cus_` does not.
    const isTelling = whole.source.includes("|") && /\D/.test(character) && !original.includes("_", at);
    if (choices.length === 0 || (choices.length === 1 && isTelling)) return undefined;
    characters[at] = choices[numberAt(at) % choices.length] ?? "";
    if (choices.length > 1) hashedAt.push(at);
  }
  const last = hashedAt.at(-1);
  if (last === undefined) return undefined;

  let hashed = hashedAt.length;
  const alphabet = alphabetOf(characters[last] ?? "", "0") ?? LOWER;
  for (; hashed < MIN_HASHED; hashed++) {
    const choices = [...alphabet].filter((one) => fits(last, characters[last] + one));
    if (choices.length < 2) break;
    characters[last] += choices[numberAt(MAX_LENGTH + hashed) % choices.length] ?? "";
  }
  return { text: characters.join(""), hashed };
}

function scrambled(original: string[], numberAt: Hash) {
  const characters = original.map((character, at) => {
    const alphabet = alphabetOf(character, original[at - 1]);
    if (alphabet) return alphabet[numberAt(at) % alphabet.length];
    return KEPT_PUNCTUATION.test(character) ? character : "-";
  });
  return { text: characters.join(""), hashed: characters.join("").replace(/[\W_]/g, "").length };
}

/** A number gets no leading zero, which parsing it would drop. */
function alphabetOf(character: string, before = ""): string | undefined {
  if (/\p{N}/u.test(character)) return /\p{N}/u.test(before) ? DIGITS : DIGITS.slice(1);
  if (/\p{Lu}/u.test(character)) return LOWER.toUpperCase();
  return /[\p{L}\p{M}]/u.test(character) ? LOWER : undefined;
}
