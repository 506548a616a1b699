/** The ways in which a program may write a secret. Each gives the text to search for. */

const inJson = (value: string) => JSON.stringify(value).slice(1, -1);

/** The base64 of a value that lies inside longer data, without the bytes that share a group with its neighbours. */
const inBase64 = (skipped: number) => (value: string) => {
  const bytes = Buffer.from(value).subarray(skipped);
  return bytes.toString("base64", 0, bytes.length - (bytes.length % 3));
};

/** The bytes that a value in hex stands for, as a digest's do. Any other value has no such spelling. */
const ofHex = (spell: (hex: string) => string) => (value: string) =>
  /^(?:[\da-f]{2}){16,}$/.test(value) ? spell(value) : value;

/** Inside a URL, inside JSON, and inside JSON that is itself a string in JSON. */
export const ESCAPES = {
  json: inJson,
  json2: (value: string) => inJson(inJson(value)),
  json3: (value: string) => inJson(inJson(inJson(value))),
  json4: (value: string) => inJson(inJson(inJson(inJson(value)))),
  url: (value: string) => encodeURIComponent(Buffer.from(value).toString()),
  form: (value: string) => new URLSearchParams({ "": value }).toString().slice(1),
  /** Its UTF-8, read a byte at a time, as binary data is. */
  latin1: (value: string) => Buffer.from(value).toString("latin1"),
};

export const ENCODINGS = {
  base64: (value: string) => Buffer.from(value).toString("base64"),
  base64url: (value: string) => Buffer.from(value).toString("base64url"),
  base64a: inBase64(0),
  base64b: inBase64(1),
  base64c: inBase64(2),
  hex: (value: string) => Buffer.from(value).toString("hex"),
  HEX: (value: string) => Buffer.from(value).toString("hex").toUpperCase(),
  upper: ofHex((hex) => hex.toUpperCase()),
  bytes64: ofHex((hex) => Buffer.from(hex, "hex").toString("base64").replace(/=+$/, "")),
  bytes64url: ofHex((hex) => Buffer.from(hex, "hex").toString("base64url")),
  /** Without the first or last NUL, so that it is the same in either byte order. */
  utf16: (value: string) => [...value].join("\0"),
};

export const SPELLINGS = { ...ESCAPES, ...ENCODINGS };
export type Spelling = keyof typeof SPELLINGS;

/** A character at which a stream may be cut. */
export const WORD_BREAK = /[^\w\-./+=:%]/g;

/** Each distinct text that spells `value`, with the name of its spelling. The value itself has an empty one. */
export function spellingsOf(value: string, { isEncoded = true } = {}): Map<string, string> {
  const spellings = new Map([[value, ""]]);
  for (const [spelling, spell] of Object.entries(isEncoded ? SPELLINGS : ESCAPES)) {
    // UTF-16 is decoded before it is searched.
    if (spelling === "utf16") continue;
    const spelled = spell(value);
    if (!spellings.has(spelled)) spellings.set(spelled, spelling);
  }
  return spellings;
}

/** The value that `text` spells with the most escapes. */
export function unescaped(text: string): string {
  try {
    if (!text.includes("\\")) return /%[\dA-F]{2}/i.test(text) ? decodeURIComponent(text) : text;
    const once = JSON.parse(`"${text}"`) as string;
    return once.includes("\\") ? unescaped(once) : once;
  } catch {
    return text;
  }
}
