import { attempt } from "../base/attempt.ts";
import { isRecord } from "../base/json.ts";

/** What Retake knows of one agent. docs/profiles.md describes each field. Regular expressions are given as text. */
export interface Profile {
  /** Recognises the agent by the file name of a word in its command. */
  command?: string;
  /** Recognises the agent by the `User-Agent` of a recorded request. */
  userAgent?: string;
  /** Request fields that matching leaves out, as dotted paths. */
  ignoreFields?: string[];
  /** The same, for each line of stdout that is JSON. */
  ignoreStdoutFields?: string[];
  /** By name, text that matching leaves out of requests and stdout. */
  ignorePatterns?: Record<string, string>;
  /** By name, requests that the agent may or may not make. */
  optionalRequests?: Record<string, RequestPattern>;
  /** Files of the working folder that come from today under `--files recorded`, written as in a .gitignore. */
  instructionFiles?: string[];
  /** Files that hold the user's sign-in. A path may start with `~` or `$VARIABLE`. */
  credentialFiles?: string[];
  /** Files that may hold the address of the model, written likewise. */
  configFiles?: string[];
  /** Further hosts that may be a model's. */
  modelHosts?: string[];
  /** Put first among the arguments of a native agent that runs on a terminal. */
  terminalArguments?: string[];
}

export interface RequestPattern {
  url: string;
  body?: string;
}

const HOST = /^([\w.-]+|\[[\da-f:]+\])(:\d+)?$/i;

/** Says what is wrong with a value, as the end of a sentence about it. */
type Check = (value: unknown) => string | undefined;

const regex: Check = (value) => {
  if (typeof value !== "string" || value === "") return " must be a regular expression, as a string";
  return attempt(() => new RegExp(value)) ? undefined : " is not a valid JavaScript regular expression";
};

const textList: Check = (value) =>
  Array.isArray(value) && value.every((item) => typeof item === "string" && item !== "")
    ? undefined
    : " must be a list of strings";

function byName(checkOf: (name: string) => Check): Check {
  return (value) => {
    if (!isRecord(value)) return " must be an object";
    for (const [name, field] of Object.entries(value)) {
      const fault = checkOf(name)(field);
      if (fault) return `.${name}${fault}`;
    }
    return undefined;
  };
}

function fields(checks: Record<string, Check>): Check {
  const unknown: Check = () => ` is not one of ${Object.keys(checks).join(", ")}`;
  return byName((name) => (Object.hasOwn(checks, name) && checks[name]) || unknown);
}

const requestFields = fields({ url: regex, body: regex });
const request: Check = (value) =>
  requestFields(value) ?? (isRecord(value) && value.url ? undefined : " needs a url");

export const faultInPatterns = byName(() => regex);

export const faultInHosts: Check = (value) =>
  Array.isArray(value) && value.every((host) => typeof host === "string" && HOST.test(host))
    ? undefined
    : " must be a list of host names, without scheme or path";

const profile = fields({
  command: regex,
  userAgent: regex,
  ignoreFields: textList,
  ignoreStdoutFields: textList,
  ignorePatterns: faultInPatterns,
  optionalRequests: byName(() => request),
  instructionFiles: textList,
  credentialFiles: textList,
  configFiles: textList,
  modelHosts: faultInHosts,
  terminalArguments: textList,
} satisfies Record<keyof Profile, Check>);

export const faultInProfiles = byName(() => profile);
