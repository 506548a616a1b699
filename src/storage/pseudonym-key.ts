import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { RetakeError } from "../base/errors.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { type Patterns, PSEUDONYM_KEY_VARIABLE } from "../redaction/user-patterns.ts";
import { withLock } from "./lock.ts";
import type { Store } from "./store.ts";

const KEY_FILE = "pseudonym.key";
/** A shorter key could be guessed together with the values. */
const MIN_KEY_LENGTH = 16;

interface KeyOptions {
  /** Nothing will be stored, so a store that has no key is not given one. */
  isReading?: boolean;
  env?: NodeJS.ProcessEnv;
}

/**
 * `patterns`, with the key in each that gives pseudonyms: that of the variable, else that of `store`, which gets one
 * when it first needs it. With neither, such a pattern redacts as any other does.
 */
export function keyedPatterns(
  patterns: Patterns = {},
  store: Store | undefined,
  { isReading = false, env = process.env }: KeyOptions = {},
): Patterns {
  let key: string | undefined;
  const keyed = Object.entries(patterns).map(([name, source]) => {
    if (typeof source === "string" || source?.pseudonym !== true) return [name, source];
    key ??= keyIn(env) ?? (store && keyOf(store, isReading));
    return [name, { ...source, key }];
  });
  return Object.fromEntries(keyed);
}

/** `patterns` as they may be saved. */
export function withoutKeys(patterns: Patterns = {}): Patterns {
  const bare = Object.entries(patterns).map(([name, source]) => [
    name,
    typeof source === "string" ? source : { pattern: source.pattern, pseudonym: source.pseudonym },
  ]);
  return Object.fromEntries(bare);
}

/**
 * What a label such as a user's address was stored as, for finding its runs. Text that is in stored form already, or
 * that no pattern matches, stays as it is.
 */
export function storedLabel(value: string, patterns: Patterns | undefined, store: Store | undefined): string {
  const keyed = keyedPatterns(patterns, store, { isReading: true });
  return new Scrubber({ patterns: keyed, isStored: true }).redact(value);
}

function keyIn(env: NodeJS.ProcessEnv): string | undefined {
  const key = env[PSEUDONYM_KEY_VARIABLE]?.trim();
  return key ? checked(key, PSEUDONYM_KEY_VARIABLE) : undefined;
}

function keyOf(store: Store, isReading: boolean): string {
  const path = join(store.dir, KEY_FILE);
  if (!existsSync(path)) {
    const key = randomBytes(32).toString("hex");
    if (isReading) return key;
    store.create();
    withLock(join(store.dir, "lock"), () => {
      if (!existsSync(path)) writeFileAtomically(path, `${key}\n`, { isPrivate: true });
    });
  }
  return checked(readFileSync(path, "utf8").trim(), path);
}

function checked(key: string, source: string): string {
  if (key.length >= MIN_KEY_LENGTH) return key;
  throw new RetakeError(
    "bad_input",
    `The pseudonym key in ${source} has under ${MIN_KEY_LENGTH} characters`,
    {
      hint: "Make one with `openssl rand -hex 32`.",
    },
  );
}
