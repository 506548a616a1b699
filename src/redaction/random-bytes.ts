import { asBuffer } from "../base/bytes.ts";
import type { Encoded } from "../tape/events.ts";
import { encodeValue, withheldValue } from "../tape/values.ts";
import { looksRandom } from "./literals.ts";
import type { Secrets } from "./secrets.ts";
import { MIN_INDEXED_LENGTH, StringIndex } from "./string-index.ts";

/** Fewer bytes are a nonce or an id, and more are an id library's pool. */
const MIN_KEY_BYTES = 16;
export const MAX_KEY_BYTES = 256;
const USUAL_KEY_BYTES = new Set([32, 48, 64, 128]);
const ID_PACKAGE = / via (?!.*(?:nacl|sodium|noble|jose|forge|crypt|elliptic|ethers|otp))/;
const MAX_REMEMBERED = 256;
/** The source of the placeholders of keys. */
const KEY = "crypto-key";

const [UPPER, LOWER, DIGITS] = ["ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz", "0123456789"];
/** What hand-written id generators index with each byte. */
const ALPHABETS = [
  UPPER + LOWER + DIGITS,
  LOWER + UPPER + DIGITS,
  DIGITS + UPPER + LOWER,
  DIGITS + LOWER + UPPER,
  LOWER + DIGITS,
  DIGITS + LOWER,
];

/** What nanoid indexes with each byte of its pool. */
const NANOID_ALPHABET = "useandom-26T198340PX75pxJACKVERYMINDBUSHWOLF_GQZbfghjklqvwyzrict";
const MAX_POOL_BYTES = 64 * 1024;
const MAX_REMEMBERED_POOLS = 4;
const ID_END_LENGTH = 12;

interface Read {
  bytes: Buffer;
  /** Set while the read is withheld: its number, its stored form, and how an id made from it would start. */
  withheld?: { number: number; value: Encoded; starts: string[] } | undefined;
}

/**
 * Keeps key material among a program's random bytes off the tape. A read that may be a key is withheld until the
 * program itself shows it there, as an id. Any read that is used as a key or a credential becomes a known secret.
 */
export class RandomBytes {
  readonly #secrets: Secrets;
  /** The latest reads, oldest first. */
  readonly #reads: Read[] = [];
  /** The latest reads that may be an id library's pool, oldest first, each with the ids that it would give. */
  readonly #pools: { bytes: Buffer; ids?: string }[] = [];
  readonly #starts = new StringIndex();
  #withheldCount = 0;

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  /** The stored form of a read, or `undefined` for one that cannot be a key. */
  store(value: unknown, site: string, { isInTool }: { isInTool: boolean }): Encoded | undefined {
    if (!ArrayBuffer.isView(value) || !isRandomSite(site)) return undefined;
    if (value.byteLength > MAX_KEY_BYTES && value.byteLength <= MAX_POOL_BYTES) {
      if (this.#pools.push({ bytes: Buffer.from(asBuffer(value)) }) > MAX_REMEMBERED_POOLS)
        this.#pools.shift();
    }
    if (value.byteLength < MIN_KEY_BYTES || value.byteLength > MAX_KEY_BYTES) return undefined;
    const read: Read = { bytes: Buffer.from(asBuffer(value)) };
    const stored = encodeValue(value);
    if (this.#reads.push(read) > MAX_REMEMBERED) this.#release(this.#reads.shift());
    // Replay skips a tool, so what that reads is seldom needed.
    const mayBeKey = isInTool || USUAL_KEY_BYTES.has(value.byteLength) || site.includes(" via ");
    if (!mayBeKey || ID_PACKAGE.test(site)) return stored;

    read.withheld = { number: ++this.#withheldCount, value: stored, starts: idStarts(read.bytes) };
    for (const start of read.withheld.starts) this.#starts.add(start);
    return withheldValue(read.withheld.number);
  }

  /** The withheld reads that `event` shows, which are then withheld no longer. */
  shownBy(event: object): { number: number; value: Encoded }[] {
    if (this.#starts.isEmpty) return [];
    const found = new Set(this.#starts.find(JSON.stringify(event)).map(({ value }) => value));
    if (found.size === 0) return [];
    return this.#reads.flatMap((read) => {
      const { withheld } = read;
      if (!withheld?.starts.some((start) => found.has(start))) return [];
      this.#release(read);
      return [{ number: withheld.number, value: withheld.value }];
    });
  }

  /** The program has given `key` to a cipher, a MAC or a key derivation. */
  usedAsKey(key: string | ArrayBufferView): void {
    const bytes = typeof key === "string" ? Buffer.from(key) : asBuffer(key);
    if (bytes.length < MIN_KEY_BYTES || bytes.length > MAX_KEY_BYTES) return;
    const text = bytes.toString("latin1");
    if (/[^ -~]/.test(text)) this.#hide(bytes);
    // Other text may be a fixed label, as when a MAC only serves as a hash.
    else if (looksRandom(text)) this.#secrets.learn(KEY, text);
    for (const read of this.#reads) if (read.bytes.includes(bytes)) this.#hide(read.bytes, read);
  }

  /** `secret` has proved to be a credential. If it was made from a read, that read gives it away. */
  usedInSecret(secret: string): void {
    for (const read of this.#reads) {
      const forms = (["hex", "base64", "base64url"] as const).map((form) => read.bytes.toString(form, 0, 15));
      forms.push(base32Of(read.bytes), base32Of(read.bytes).toUpperCase());
      if (forms.some((form) => secret.includes(form))) this.#hide(read.bytes, read);
    }
    if (secret.length < ID_END_LENGTH) return;
    for (const pool of this.#pools) {
      pool.ids ??= Array.from(pool.bytes, (byte) => NANOID_ALPHABET[byte % NANOID_ALPHABET.length]).join("");
      if (pool.ids.includes(secret.slice(-ID_END_LENGTH)))
        this.#secrets.learn(KEY, pool.bytes.toString("base64"));
    }
  }

  #hide(bytes: Buffer, read?: Read): void {
    this.#release(read);
    for (const form of ["base64", "base64url", "hex"] as const)
      this.#secrets.learn(KEY, bytes.toString(form));
  }

  #release(read: Read | undefined): void {
    for (const start of read?.withheld?.starts ?? []) this.#starts.delete(start);
    if (read) read.withheld = undefined;
  }
}

/** Whether the reads of a site are the output of `node:crypto` or Web Crypto. */
export function isRandomSite(site: string): boolean {
  return /^(?:random[A-Z]\w*|getRandomValues) /.test(site);
}

/** The first ten bytes, as session libraries spell their tokens. */
function base32Of(bytes: Buffer): string {
  const digits = BigInt(`0x${bytes.toString("hex", 0, 10)}`)
    .toString(32)
    .padStart(16, "0");
  return Array.from(digits, (digit) => `${LOWER}234567`[parseInt(digit, 32)]).join("");
}

function idStarts(bytes: Buffer): string[] {
  const head = bytes.subarray(0, MIN_INDEXED_LENGTH);
  const hex = head.toString("hex");
  const picked = ALPHABETS.map((alphabet) =>
    Array.from(head, (byte) => alphabet[byte % alphabet.length]).join(""),
  );
  const forms = [hex, hex.toUpperCase(), head.toString("base64"), head.toString("base64url"), ...picked];
  return [...new Set(forms.map((form) => form.slice(0, MIN_INDEXED_LENGTH)))];
}
