import { createHash } from "node:crypto";

/**
 * A program may parse a credential before it checks it, so an ordinary dummy will not do for that of an incoming
 * request. Its placeholder's name ends in its alphabet and length, as `sid-as-hex32` does, and its dummy has both.
 */

const [DIGITS, LOWER] = ["123456789", "abcdefghijklmnopqrstuvwxyz"];
/** Each has the values that it describes, what its dummies are made of, and a last character that base64 can end in. */
const ALPHABETS = {
  digits: { values: /^\d+$/, characters: DIGITS, last: "" },
  hex: { values: /^[\da-f]+$/, characters: `${DIGITS}abcdef`, last: "" },
  upperhex: { values: /^[\dA-F]+$/, characters: `${DIGITS}ABCDEF`, last: "" },
  lower: { values: /^[^A-Z]+$/, characters: `${LOWER}234567`, last: "g" },
  upper: { values: /^[^a-z]+$/, characters: `${LOWER.toUpperCase()}234567`, last: "Q" },
  mixed: { values: /^/, characters: LOWER + LOWER.toUpperCase() + DIGITS, last: "Q" },
};
const UUID = /^[\da-f]{8}-[\da-f]{4}-([\da-f])[\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/i;
const SHAPED_NAME = new RegExp(
  String.raw`-as-(${Object.keys(ALPHABETS).join("|")}|uuid)(\d{1,5})(?:\.\d+)?$`,
);
const MAX_SOURCE_LENGTH = 40;

/** The source under which to learn `value`, so that its dummy gets its shape. */
export function shapedSource(source: string, value: string): string {
  const version = UUID.exec(value)?.[1];
  const [alphabet] = Object.entries(ALPHABETS).find(([, { values }]) => values.test(value)) ?? [];
  const shape = version ? `uuid${parseInt(version, 16)}` : `${alphabet}${value.length}`;
  return `${source.slice(-MAX_SOURCE_LENGTH)}-as-${shape}`;
}

export function isShaped(name: string): boolean {
  return SHAPED_NAME.test(name);
}

/** It depends on the name alone, so every process makes the same. `undefined` for a name without a shape. */
export function shapedDummyFor(name: string): string | undefined {
  const [, alphabet, number] = SHAPED_NAME.exec(name) ?? [];
  if (alphabet === undefined) return undefined;
  const hash = (outputLength: number) => createHash("shake256", { outputLength }).update(name).digest();
  if (alphabet === "uuid") {
    const version = (Number(number) % 16).toString(16);
    return hash(15)
      .toString("hex")
      .replace(/(.{8})(.{4})(.{3})(.{3})/, `$1-$2-${version}$3-a$4-`);
  }
  const { characters, last } = ALPHABETS[alphabet as keyof typeof ALPHABETS];
  const dummy = Array.from(hash(Number(number)), (byte) => characters[byte % characters.length]);
  // With a letter and a digit, a dummy is searched for wherever its value was.
  if (alphabet !== "digits" && dummy.length > 2) dummy.splice(0, 2, characters.match(/\D/)?.[0], "7");
  if (last && dummy.length > 2) dummy[dummy.length - 1] = last;
  return dummy.join("");
}

/** The bytes that a credential spells, if it is hex or base64. */
export function bytesOf(value: string): Buffer {
  return Buffer.from(value, /^(?:[\da-f]{2})+$/i.test(value) ? "hex" : "base64");
}
