import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { editDistance } from "../base/edit-distance.ts";
import { messageOf, RetakeError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { warnOnce } from "../base/warn.ts";
import { compilePatterns, isRedactPattern, type Patterns } from "../redaction/user-patterns.ts";
import { faultInHosts, faultInPatterns, faultInProfiles, type Profile } from "./profile.ts";
import { faultInRequests, type RequestsConfig } from "./requests-config.ts";
import { findUpward } from "./store.ts";

const CONFIG_FILE = "retake.config.json";
/** An unknown name this close to a setting's is taken for a misspelling of it. */
const MAX_TYPOS = 2;
/** Keys that are meant for editors and readers, such as `$schema`, `//` and `_comment`. */
const NOTE_KEY = /^(\$(schema|id)$|\/\/|#|[$_]*(comments?|notes?|description)$|[$_]+comment)/;

/** US dollars per million tokens. */
export interface Price {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

export interface Config {
  /** The folder that holds the file, or the working folder where there is none. */
  dir: string;
  /** By model name or glob. */
  prices?: Record<string, Price>;
  /** Regular expressions, by name. */
  redact?: Patterns;
  /** Request body fields that matching leaves out, as dotted paths. */
  ignoreFields?: string[];
  /** By name, text that matching leaves out of requests and stdout, as regular expressions. */
  ignorePatterns?: Record<string, string>;
  /** Hosts that may be a model's, whose connections the proxy opens. */
  modelHosts?: string[];
  profiles?: Record<string, Profile>;
  /** Files that replay does not compare, written as in a .gitignore. */
  ignoreFiles?: string[];
  requests?: RequestsConfig;
  /** Where `retake test` finds tapes, and what it runs: one command, or one for each glob of tape paths. */
  test?: { tapes?: string[]; command?: string[]; commands?: Record<string, string[]> };
}

const isText = (value: unknown) => typeof value === "string";
const isTextList = (value: unknown) => Array.isArray(value) && value.every(isText);
const isAmount = (value: unknown) => typeof value === "number" && value >= 0;
const allValues = (value: unknown, check: (item: unknown) => boolean) =>
  isRecord(value) && Object.values(value).every(check);

const whole = (isValid: (value: unknown) => boolean) => (value: unknown) => (isValid(value) ? undefined : "");

/** `faultIn` names the faulty part of a value, or gives an empty text where that is all of it. */
const FIELDS: Record<
  string,
  { faultIn: (value: unknown) => string | undefined; example: string; rule?: string }
> = {
  prices: {
    faultIn: whole((prices) => allValues(prices, isPrice)),
    example: '{ "my-model": { "input": 0.5, "output": 1.5 } }',
  },
  redact: {
    faultIn: whole((patterns) => allValues(patterns, isRedactPattern)),
    example: '{ "customer": "cus_[0-9]+", "email": { "pattern": "[a-z.]+@[a-z.]+", "pseudonym": true } }',
  },
  ignoreFields: { faultIn: whole(isTextList), example: '["metadata.request_id"]' },
  ignorePatterns: { faultIn: faultInPatterns, example: '{ "build": "Build [0-9]+" }' },
  ignoreFiles: { faultIn: whole(isTextList), example: '["logs/", "*.pid"]' },
  modelHosts: { faultIn: faultInHosts, example: '["llm.example.com"]' },
  profiles: {
    faultIn: faultInProfiles,
    example: '{ "mine": { "userAgent": "^mine/", "optionalRequests": { "quota": { "url": "/quota$" } } } }',
  },
  requests: {
    faultIn: faultInRequests,
    rule: "A session or user is at body.FIELD, query.NAME, path.N, or a headers.NAME that holds no credential. For one from a token or a cookie, call label({ user }) in the app.",
    example: '{ "session": "body.id", "user": "headers.x-user-id", "sample": 0.1, "keepFailed": true }',
  },
  test: { faultIn: whole(isTestConfig), example: '{ "tapes": ["tapes"], "command": ["node", "agent.js"] }' },
};

interface Fault {
  error: unknown;
  /** The file may hold redaction patterns that do not apply, so a new tape could hold what they hide. */
  mayLosePatterns: boolean;
  isUnknownSetting: boolean;
}

/** The nearest retake.config.json upward from `from`. An unknown setting gets a warning, and any other fault throws. */
export function loadConfig(from = process.cwd()): Config {
  return loadUnless(from, (fault) => !fault.isUnknownSetting);
}

/** For a command that writes a tape. It also throws at an unknown setting that may hold redaction patterns. */
export function loadConfigForWriting(from = process.cwd()): Config {
  return loadUnless(from, (fault) => !fault.isUnknownSetting || fault.mayLosePatterns);
}

/**
 * The valid settings, for a program that must go on whatever the file holds. Each fault gets a warning. Returns
 * `undefined` where the fault may be in the redaction patterns.
 */
export function loadConfigForRecording(from = process.cwd()): Config | undefined {
  const { config, faults } = read(from);
  for (const { error, mayLosePatterns, isUnknownSetting } of faults) {
    const ignored = isUnknownSetting ? "It is ignored." : "It is ignored here, but stops other commands.";
    warn(error, mayLosePatterns ? "The program carries on unrecorded." : ignored);
  }
  return faults.some((fault) => fault.mayLosePatterns) ? undefined : config;
}

function loadUnless(from: string, isFatal: (fault: Fault) => boolean): Config {
  const { config, faults } = read(from);
  const fatal = faults.find(isFatal);
  if (fatal) throw fatal.error;
  for (const { error } of faults) warn(error, "It is ignored.");
  return config;
}

function warn(error: unknown, consequence: string): void {
  warnOnce(`${messageOf(error)}.${error instanceof RetakeError ? ` ${error.hint}` : ""} ${consequence}`);
}

function read(from: string): { config: Config; faults: Fault[] } {
  const path = findUpward(CONFIG_FILE, from);
  if (!path) return { config: { dir: from }, faults: [] };
  const config: Config = { dir: dirname(path) };
  const faults: Fault[] = [];
  try {
    for (const [name, value] of Object.entries(parse(path))) {
      if (NOTE_KEY.test(name)) continue;
      try {
        checkSetting(path, name, value);
        Object.assign(config, { [name]: value });
      } catch (error) {
        faults.push({
          error,
          mayLosePatterns: mayMeanRedact(name),
          isUnknownSetting: !Object.hasOwn(FIELDS, name),
        });
      }
    }
  } catch (error) {
    faults.push({ error, mayLosePatterns: true, isUnknownSetting: false });
  }
  return { config, faults };
}

/** Whether a name is like `redact`, or like no setting at all. */
function mayMeanRedact(name: string): boolean {
  const isLike = (setting: string) => editDistance(name.toLowerCase(), setting.toLowerCase()) <= MAX_TYPOS;
  return isLike("redact") || !Object.keys(FIELDS).some(isLike);
}

function checkSetting(path: string, name: string, value: unknown): void {
  const field = Object.hasOwn(FIELDS, name) ? FIELDS[name] : undefined;
  if (!field) {
    throw new RetakeError("bad_input", `${path}: there is no setting "${name}"`, {
      hint: `The settings are ${Object.keys(FIELDS).join(", ")}.`,
    });
  }
  const fault = field.faultIn(value);
  if (fault !== undefined) {
    throw new RetakeError("bad_input", `${path}: "${name}" is not valid${fault && `: ${name}${fault}`}`, {
      hint: `For example: "${name}": ${field.example}${field.rule ? `\n${field.rule}` : ""}`,
    });
  }
  if (name === "redact") compilePatterns(value as Patterns);
}

function parse(path: string): Record<string, unknown> {
  const hint = "It must hold one JSON object, in UTF-8 and without comments.";
  let config: unknown;
  try {
    config = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (cause) {
    throw new RetakeError("bad_input", `${path}: ${messageOf(cause)}`, { hint });
  }
  if (!isRecord(config)) throw new RetakeError("bad_input", `${path} does not hold an object`, { hint });
  return config;
}

function isPrice(price: unknown): boolean {
  return isRecord(price) && "input" in price && "output" in price && allValues(price, isAmount);
}

function isTestConfig(test: unknown): boolean {
  if (!isRecord(test)) return false;
  const { tapes = [], command = [], commands = {} } = test;
  return isTextList(tapes) && isTextList(command) && allValues(commands, isTextList);
}
