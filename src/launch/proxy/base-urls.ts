import { RetakeError } from "../../base/errors.ts";
import type { Run } from "../../engine/run.ts";

/** The variables that `--proxy` points at the proxy, for clients that would not send a request through it. */

const REDIRECTED = [
  "OPENAI_BASE_URL",
  "OPENAI_API_BASE",
  "ANTHROPIC_BASE_URL",
  "ANTHROPIC_API_BASE",
  "ANTHROPIC_API_URL",
  "AZURE_OPENAI_ENDPOINT",
  "AZURE_API_BASE",
  "GOOGLE_GEMINI_BASE_URL",
  "GOOGLE_VERTEX_BASE_URL",
  "GEMINI_API_BASE",
  "GROQ_BASE_URL",
  "OPENROUTER_API_BASE",
  "OLLAMA_HOST",
  "OLLAMA_API_BASE",
];

/** A program whose tape has format 1 was given these even where the user had set none, and may depend on that. */
const SET_IN_FORMAT_1 = {
  OPENAI_BASE_URL: "https://api.openai.com/v1",
  ANTHROPIC_BASE_URL: "https://api.anthropic.com",
  GOOGLE_GEMINI_BASE_URL: "https://generativelanguage.googleapis.com",
  OLLAMA_HOST: "http://127.0.0.1:11434",
};

/** By variable, the address that it has. Throws for one that is no HTTP URL. */
export function baseUrlsIn(env: NodeJS.ProcessEnv): Map<string, URL> {
  return new Map(
    REDIRECTED.flatMap((variable) => {
      const value = env[variable];
      if (!value) return [];
      const url = parseBaseUrl(variable, value);
      if (url) return [[variable, url]];
      throw new RetakeError(
        "bad_usage",
        `${variable} is not an HTTP URL, so the proxy cannot forward to it`,
        {
          hint: "Correct it, or unset it.",
        },
      );
    }),
  );
}

/**
 * Like `baseUrlsIn`, but a replay also gets those that only its recording had. A run that may send requests gets
 * none of those, since the program may now have another server in mind.
 */
export function baseUrlsFor(run: Run | undefined, env: NodeJS.ProcessEnv): Map<string, URL> {
  const own = baseUrlsIn(env);
  const recorded = run?.root.read("base URLs", () =>
    run.strategy.tapeFormat === 1
      ? setInFormat1(env)
      : Object.fromEntries([...own].map(([variable, { href }]) => [variable, href])),
  );
  return recorded && !run?.recorder ? new Map([...baseUrlsIn(recorded), ...own]) : own;
}

/** A default was left out where the provider's address had another name, as Azure's does. */
function setInFormat1(env: NodeJS.ProcessEnv): Record<string, string> {
  const others = Object.keys(env).filter((name) => env[name] && /_API_(BASE|URL)$|^AZURE_OPENAI_/.test(name));
  const isLeftOut = (variable: string) =>
    others.some((name) => name.includes(variable.replace(/BASE_URL$/, "")));
  return Object.fromEntries(Object.entries(SET_IN_FORMAT_1).filter(([variable]) => !isLeftOut(variable)));
}

export function parseBaseUrl(variable: string, value: string): URL | null {
  const address = variable === "OLLAMA_HOST" ? ollamaAddress(value) : value;
  return /^https?:\/\//i.test(address) ? URL.parse(address) : null;
}

/** Ollama's variable may leave out the scheme and the port. */
function ollamaAddress(value: string): string {
  if (value.includes("://")) return value;
  const [, host, port = ":11434", path] = /^(.*?)(:\d+)?(\/.*|)$/.exec(value) ?? [];
  return `http://${host || "127.0.0.1"}${port}${path}`;
}

/** What the program is given in place of `base`. The path stays as it was. */
export function redirected(base: URL, origin: string): string {
  return origin + (base.pathname === "/" ? "" : base.pathname) + base.search;
}

/** The path that the program would have asked `base`'s server for. */
export function pathAt(base: URL, path: string): string {
  // The AI SDK adds `/v1` only to Anthropic's own base URL, and so not to the proxy's.
  return base.host === "api.anthropic.com" && path.startsWith("/messages") ? `/v1${path}` : path;
}
