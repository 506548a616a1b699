import { RetakeError } from "../../base/errors.ts";

/** A base-URL variable, and the server that it named before it was pointed at the proxy. */
export interface Redirect {
  variable: string;
  upstream: URL;
}

/** Variables that are always pointed at the proxy, with the server that SDKs use when they are unset. */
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

/** Some clients fall back to the older name. Its value is then the upstream of the newer variable too. */
const OLDER_NAMES: Record<string, string> = {
  OPENAI_BASE_URL: "OPENAI_API_BASE",
  ANTHROPIC_BASE_URL: "ANTHROPIC_API_URL",
};

export function redirectsIn(env: NodeJS.ProcessEnv): Redirect[] {
  return [...Object.keys(DEFAULTS), ...OPTIONAL].flatMap((variable) => {
    const value = env[variable] || env[OLDER_NAMES[variable] ?? variable] || DEFAULTS[variable];
    return value ? [{ variable, upstream: parseBase(variable, value) }] : [];
  });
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
