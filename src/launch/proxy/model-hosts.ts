import { isModelSocket } from "../../engine/kinds/websocket.ts";
import { mayBeModelCall, providerOfHost } from "../../providers/index.ts";
import { hostAndPort, isLoopback } from "./addresses.ts";
import { parseBaseUrl } from "./base-urls.ts";

const ADDRESS_VARIABLE = /(^|_)(URL|BASE|ENDPOINT|HOST)(_|$)/i;
const MODEL_VARIABLE =
  /OPENAI|ANTHROPIC|CLAUDE|CODEX|GEMINI|VERTEX|BEDROCK|OLLAMA|OPENROUTER|GROQ|MISTRAL|DEEPSEEK|COHERE|TOGETHER|FIREWORKS|LLM|AZURE_(API|AI)_|(^|_)(AI|XAI|MODEL|INFERENCE)_/i;
const BASE_URL_NAME = /base[_-]?url|api[_-]?base/i;
const VERSIONED_PATH = /\/v\d+\w*\/?$/;
/** What a client may ask a model's server before its first call. */
const MODEL_API_PATH =
  /\/v\d+\w*\/(models(\/[^?]*)?|embeddings|completions)(\?|$)|^\/api\/(tags|show|generate|embed)$/;
const URL_IN_TEXT = /\bhttps?:\/\/[^\s"'`<>;&|()]+/g;

interface Sources {
  env: NodeJS.ProcessEnv;
  command?: readonly string[];
  /** Each is `host` or `host:port`. */
  modelHosts?: readonly string[];
}

/** The servers that may be a model's. All that a program asks of them is recorded. */
export class ModelHosts {
  readonly #hosts: Set<string>;
  #searchesLoopback: boolean;

  constructor({ env, command = [], modelHosts = [] }: Sources) {
    const named = [...inVariables(env), ...inCommand(command)];
    this.#hosts = new Set([...named.map(hostAndPort), ...modelHosts.map((host) => host.toLowerCase())]);
    this.#searchesLoopback = !named.some((server) => server.protocol === "https:" && isLoopback(server));
  }

  /**
   * Whether TLS to `server` is opened. A model on loopback may be named only in the program's code, so it is looked for
   * until the first model call. Tools come after that, and may have roots of their own.
   */
  opensTlsTo(server: URL): boolean {
    return this.has(server) || (this.#searchesLoopback && isLoopback(server));
  }

  /** Those that were named, or have been seen to be a model's. */
  list(): string[] {
    return [...this.#hosts];
  }

  has(server: URL): boolean {
    const isNamed = this.#hosts.has(hostAndPort(server)) || this.#hosts.has(server.hostname);
    return isNamed || providerOfHost(server.href) !== undefined;
  }

  /** Whether a request is recorded. One that is shaped like a model's makes its server a model's from then on. */
  admits(server: URL, method: string, path: string): boolean {
    if (isModelCall(server, method, path)) {
      this.#hosts.add(hostAndPort(server));
      this.#searchesLoopback = false;
    }
    return this.has(server) || MODEL_API_PATH.test(path);
  }
}

export function isModelCall(server: URL, method: string, path: string): boolean {
  const url = server.origin + path;
  return mayBeModelCall(method, url) || isModelSocket(url);
}

function inVariables(env: NodeJS.ProcessEnv): URL[] {
  return Object.entries(env).flatMap(([name, value = ""]) => {
    const url = parseBaseUrl(name, value);
    const isNamed = ADDRESS_VARIABLE.test(name) && MODEL_VARIABLE.test(name);
    return url && (isNamed || isModelAddress(url, name)) ? url : [];
  });
}

function inCommand(command: readonly string[]): URL[] {
  const line = command.join(" ");
  return [...line.matchAll(URL_IN_TEXT)].flatMap(({ 0: text, index }) => {
    const url = URL.parse(text);
    const wordBefore = /\S*\s?$/.exec(line.slice(Math.max(0, index - 64), index))?.[0] ?? "";
    return url && isModelAddress(url, wordBefore) ? url : [];
  });
}

/** `name` is that of the variable or the option that has the address. */
function isModelAddress(url: URL, name: string): boolean {
  return mayBeModelCall("POST", url.href) || (BASE_URL_NAME.test(name) && VERSIONED_PATH.test(url.pathname));
}
