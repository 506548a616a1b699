import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, RetakeError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { warnOnce } from "../base/warn.ts";
import { compilePatterns } from "../redaction/patterns.ts";
import { findUpward } from "./store.ts";

const CONFIG_FILE = "retake.config.json";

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
  redact?: Record<string, string>;
  /** Request body fields that matching leaves out, as dotted paths. */
  ignoreFields?: string[];
  /** Where `retake test` finds tapes, and what it runs: one command, or one for each glob of tape paths. */
  test?: { tapes?: string[]; command?: string[]; commands?: Record<string, string[]> };
}

const isText = (value: unknown) => typeof value === "string";
const isTextList = (value: unknown) => Array.isArray(value) && value.every(isText);
const isAmount = (value: unknown) => typeof value === "number" && value >= 0;
const allValues = (value: unknown, check: (item: unknown) => boolean) =>
  isRecord(value) && Object.values(value).every(check);

const FIELDS: Record<string, { isValid: (value: unknown) => boolean; example: string }> = {
  prices: {
    isValid: (prices) => allValues(prices, isPrice),
    example: '{ "my-model": { "input": 0.5, "output": 1.5 } }',
  },
  redact: { isValid: (patterns) => allValues(patterns, isText), example: '{ "customer": "cus_[0-9]+" }' },
  ignoreFields: { isValid: isTextList, example: '["metadata.request_id"]' },
  test: { isValid: isTestConfig, example: '{ "tapes": ["tapes"], "command": ["node", "agent.js"] }' },
};

/** The nearest retake.config.json upward from `from`. Throws at its first fault. */
export function loadConfig(from = process.cwd()): Config {
  const path = findUpward(CONFIG_FILE, from);
  if (!path) return { dir: from };
  const config = parse(path);
  for (const [name, value] of Object.entries(config)) checkSetting(path, name, value);
  return { ...config, dir: dirname(path) };
}

/**
 * The valid settings, for a program that must go on whatever the file holds. Each fault gets a warning. Returns
 * `undefined` where the fault may be in the redaction patterns, since a recording could then hold what they hide.
 */
export function loadConfigForRecording(from = process.cwd()): Config | undefined {
  const path = findUpward(CONFIG_FILE, from);
  if (!path) return { dir: from };
  const config: Config = { dir: dirname(path) };
  let isSafe = true;
  function warn(error: unknown, mayBeRedaction: boolean): void {
    const hint = error instanceof RetakeError ? ` ${error.hint}` : "";
    warnOnce(
      `${messageOf(error)}.${hint} ${mayBeRedaction ? "The program carries on unrecorded." : "It is ignored."}`,
    );
    isSafe &&= !mayBeRedaction;
  }

  try {
    for (const [name, value] of Object.entries(parse(path))) {
      try {
        checkSetting(path, name, value);
        Object.assign(config, { [name]: value });
      } catch (error) {
        warn(
          error,
          /redact/i.test(JSON.stringify([name, value])) ||
            (!Object.hasOwn(FIELDS, name) && allValues(value, isText)),
        );
      }
    }
  } catch (error) {
    warn(error, true);
  }
  return isSafe ? config : undefined;
}

function checkSetting(path: string, name: string, value: unknown): void {
  const field = Object.hasOwn(FIELDS, name) ? FIELDS[name] : undefined;
  if (!field) {
    throw new RetakeError("bad_input", `${path}: there is no setting "${name}"`, {
      hint: `The settings are ${Object.keys(FIELDS).join(", ")}.`,
    });
  }
  if (!field.isValid(value)) {
    throw new RetakeError("bad_input", `${path}: "${name}" is not valid`, {
      hint: `For example: "${name}": ${field.example}`,
    });
  }
  if (name === "redact") compilePatterns(value as Record<string, string>);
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
