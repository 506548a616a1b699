import { readFileSync, statSync } from "node:fs";
import type { IncomingHttpHeaders } from "node:http";
import { join } from "node:path";
import { RetakeError } from "../../base/errors.ts";

/** A base-URL variable, and the server that it named before it was pointed at the proxy. */
export interface Redirect {
  variable: string;
  upstream: URL;
  /** The variable was unset, so the upstream is only what SDKs use by default. */
  isAssumed: boolean;
}

export const PROXY_SAW_NOTHING = "the proxy saw no request";
export const POINT_AT_PROXY =
  "Have the program take its model's address from a variable such as OPENAI_BASE_URL, and record it again.";

/** Variables that are pointed at the proxy even if unset, with the server that SDKs then use. */
const DEFAULTS: Record<string, string> = {
  OPENAI_BASE_URL: "https://api.openai.com/v1",
  ANTHROPIC_BASE_URL: "https://api.anthropic.com",
  GOOGLE_GEMINI_BASE_URL: "https://generativelanguage.googleapis.com",
  OLLAMA_HOST: "http://127.0.0.1:11434",
};

/** Variables that are proxied only where they are set, since setting one may change which provider is used. */
const OPTIONAL = [
  "OPENAI_API_BASE",
  "ANTHROPIC_API_BASE",
  "ANTHROPIC_API_URL",
  "AZURE_OPENAI_ENDPOINT",
  "AZURE_API_BASE",
  "GOOGLE_VERTEX_BASE_URL",
  "GEMINI_API_BASE",
  "GROQ_BASE_URL",
  "OPENROUTER_API_BASE",
  "OLLAMA_API_BASE",
];

/** Signs that the program has another server in mind. A default would override that choice, so none is then set. */
const OTHER_CHOICES: Record<string, string[]> = {
  OPENAI_BASE_URL: [
    "OPENAI_API_BASE",
    "AZURE_OPENAI_ENDPOINT",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
  ],
  ANTHROPIC_BASE_URL: ["ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"],
};

/** A program that loads one of these keeps a variable that is set already, and so would lose its own value. */
const DOTENV_FILES = [".env", ".env.local"];

/** By variable, how its default provider's keys start. */
const KEY_STARTS: Record<string, RegExp> = {
  OPENAI_BASE_URL: /^sk-(?!or-|ant-|[\da-f]{32}$)/,
  ANTHROPIC_BASE_URL: /^sk-ant-/,
  GOOGLE_GEMINI_BASE_URL: /^AIza/,
};
const ANY_PROVIDERS_KEY =
  /^(?:sk-(?:or-|ant-|proj-|[\da-f]{32}$)|gsk_|xai-|AIza|hf_|pplx-|nvapi-|csk-|fw_|tgp_)/;

export function redirectsIn(env: NodeJS.ProcessEnv, cwd = process.cwd()): Redirect[] {
  const inFiles = dotenvNames(cwd);
  return [...Object.keys(DEFAULTS), ...OPTIONAL].flatMap((variable) => {
    const choices = [variable, ...(OTHER_CHOICES[variable] ?? [])];
    const isChosen = choices.some((name) => env[name] || inFiles.has(name));
    const value = isChosen ? env[variable] : DEFAULTS[variable];
    return value ? [{ variable, upstream: parseBase(variable, value), isAssumed: !isChosen }] : [];
  });
}

/** Why a request must not go to an assumed upstream: its key shows that the program meant another provider. */
export function wrongProvider(redirect: Redirect, headers: IncomingHttpHeaders): string | undefined {
  const { variable, upstream, isAssumed } = redirect;
  const ownKeys = KEY_STARTS[variable];
  if (!isAssumed || !ownKeys) return undefined;
  const keys = [
    headers.authorization?.replace(/^Bearer /i, ""),
    headers["x-api-key"],
    headers["x-goog-api-key"],
  ];
  const isForeign = (key: unknown) =>
    typeof key === "string" && ANY_PROVIDERS_KEY.test(key) && !ownKeys.test(key);
  // Only Azure takes a key in `api-key`.
  if (headers["api-key"] === undefined && !keys.some(isForeign)) return undefined;
  return `Retake's proxy did not send another provider's key to ${upstream.host}. Set ${variable} for \`retake\` itself.`;
}

function dotenvNames(cwd: string): Set<string> {
  const { parseEnv } = process.getBuiltinModule("node:util");
  const files = DOTENV_FILES.map((name) => join(cwd, name)).filter((name) =>
    statSync(name, { throwIfNoEntry: false })?.isFile(),
  );
  const variables = files.flatMap((name) => Object.entries(parseEnv(readFileSync(name, "utf8"))));
  return new Set(variables.filter(([, value]) => value).map(([name]) => name));
}

function parseBase(variable: string, value: string): URL {
  const address = variable === "OLLAMA_HOST" ? ollamaAddress(value) : value;
  if (/^https?:\/\//i.test(address) && URL.canParse(address)) return new URL(address);
  throw new RetakeError("bad_usage", `${variable} is not an HTTP URL, so the proxy cannot forward to it`, {
    hint: "Correct it, or unset it.",
  });
}

/** Ollama's variable may leave out the scheme and the port. */
function ollamaAddress(value: string): string {
  if (value.includes("://")) return value;
  const [, host, port = ":11434", path] = /^(.*?)(:\d+)?(\/.*|)$/.exec(value) ?? [];
  return `http://${host || "127.0.0.1"}${port}${path}`;
}

/** What the program is given for a redirect whose proxy listens on `port`. Paths stay as they were. */
export function proxiedBase({ upstream }: Redirect, port: number): string {
  const path = upstream.pathname === "/" ? "" : upstream.pathname;
  return `http://127.0.0.1:${port}${path}${upstream.search}`;
}

export function upstreamPath({ upstream }: Redirect, path: string): string {
  // The AI SDK adds `/v1` only to Anthropic's own base URL, and so not to the proxy's.
  const lacksVersion = upstream.origin === DEFAULTS.ANTHROPIC_BASE_URL && path.startsWith("/messages");
  return lacksVersion ? `/v1${path}` : path;
}
