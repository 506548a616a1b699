import { hash, randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isAnonymous } from "../analysis/labels.ts";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { attempt } from "../base/attempt.ts";
import { RetakeError } from "../base/errors.ts";
import { warnOnce } from "../base/warn.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { isRedactPattern, type Patterns, PSEUDONYM_KEY_VARIABLE } from "../redaction/user-patterns.ts";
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
 * when it first needs it. With neither, such a pattern redacts as any other does. The other patterns get a `labelKey`.
 */
export function keyedPatterns(
  patterns: Patterns = {},
  store: Store | undefined,
  { isReading = false, env = process.env }: KeyOptions = {},
): Patterns {
  let key: string | undefined;
  function readKey() {
    key ??= keyIn(env) ?? (store && keyOf(store, isReading));
    return key;
  }
  const keyed = Object.entries(patterns).map(([name, source]) => {
    if (givesPseudonyms(source)) return [name, { ...(source as object), key: readKey() }];
    // A pattern that only redacts must work where there can be no key.
    const known = isRedactPattern(source) ? attempt(readKey) : undefined;
    return [
      name,
      known ? { pattern: sourceOf(source), labelKey: hash("sha3-256", `labels ${known}`) } : source,
    ];
  });
  return Object.fromEntries(keyed);
}

/** `patterns` as they may be saved. */
export function withoutKeys(patterns: Patterns = {}): Patterns {
  const bare = Object.entries(patterns).map(([name, source]) => [
    name,
    givesPseudonyms(source) ? { pattern: sourceOf(source), pseudonym: true } : sourceOf(source),
  ]);
  return Object.fromEntries(bare);
}

/** What these keyed patterns make of a session or a user. `undefined` where none matches, or others share the result. */
export function maskedLabel(value: string, patterns: Patterns | undefined): string | undefined {
  const stored = new Scrubber({ patterns, isStored: true }).scrubLabel(value);
  return stored === value || isAnonymous(stored) ? undefined : stored;
}

function givesPseudonyms(source: Patterns[string]): boolean {
  return typeof source === "object" && source !== null && "pseudonym" in source && source.pseudonym === true;
}

function sourceOf(source: Patterns[string]): string {
  return typeof source === "string" ? source : source.pattern;
}

function keyIn(env: NodeJS.ProcessEnv): string | undefined {
  const key = env[PSEUDONYM_KEY_VARIABLE]?.trim();
  return key ? checked(key, PSEUDONYM_KEY_VARIABLE) : undefined;
}

function keyOf(store: Store, isReading: boolean): string | undefined {
  const path = join(store.dir, KEY_FILE);
  if (!existsSync(path)) {
    const key = randomBytes(32).toString("hex");
    if (isReading) return key;
    try {
      store.create();
      withLock(join(store.dir, "lock"), () => {
        if (!existsSync(path)) writeFileAtomically(path, `${key}\n`, { isPrivate: true });
      });
    } catch (error) {
      warnOnce("no pseudonym key could be saved, so values are redacted instead", error);
      return undefined;
    }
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
