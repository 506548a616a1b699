/** The domains of each provider's API. A subdomain belongs to its domain, and `*` matches within one label. */
const DOMAINS: Record<string, string[]> = {
  anthropic: ["api.anthropic.com"],
  aws: ["bedrock*.*.amazonaws.com", "bedrock*.*.api.aws"],
  azure: ["openai.azure.com", "cognitiveservices.azure.com", "ai.azure.com"],
  cerebras: ["api.cerebras.ai"],
  cohere: ["api.cohere.ai", "api.cohere.com"],
  deepseek: ["api.deepseek.com"],
  fireworks: ["api.fireworks.ai"],
  "github-copilot": ["githubcopilot.com"],
  google: ["generativelanguage.googleapis.com", "*aiplatform.googleapis.com", "cloudcode-pa.googleapis.com"],
  groq: ["api.groq.com"],
  huggingface: ["router.huggingface.co", "api-inference.huggingface.co"],
  minimax: ["api.minimax.io", "api.minimaxi.com"],
  mistral: ["mistral.ai"],
  moonshotai: ["api.moonshot.ai", "api.moonshot.cn"],
  ollama: ["ollama.com"],
  openai: ["api.openai.com", "chatgpt.com"],
  openrouter: ["openrouter.ai"],
  perplexity: ["api.perplexity.ai"],
  together: ["api.together.xyz", "api.together.ai"],
  vercel: ["ai-gateway.vercel.sh"],
  voyageai: ["api.voyageai.com"],
  "x-ai": ["api.x.ai"],
  zai: ["api.z.ai", "open.bigmodel.cn"],
};

/** The host is cut out as text, because a recorded URL may hold a placeholder that `URL` would refuse. */
const HOST = /^[a-z][a-z\d+.-]*:\/\/(?:[^/?#]*@)?([^/?#:]+)/i;

let patterns: { provider: string; pattern: RegExp }[] | undefined;

/** The provider that owns the URL's host. `undefined` for any other host, such as a proxy or loopback. */
export function providerOfHost(url: string): string | undefined {
  const host = HOST.exec(url)?.[1];
  if (host === undefined) return undefined;
  patterns ??= Object.entries(DOMAINS).map(([provider, domains]) => ({
    provider,
    pattern: patternOf(domains),
  }));
  return patterns.find(({ pattern }) => pattern.test(host))?.provider;
}

function patternOf(domains: string[]): RegExp {
  const choices = domains.join("|").replaceAll(".", "\\.").replaceAll("*", "[^.]*");
  return new RegExp(`(?:^|\\.)(?:${choices})\\.?$`, "i");
}

/** Matches Ollama's API or port. */
export function isOllamaUrl(url: string): boolean {
  return /\/api\/chat$|:11434\//.test(url);
}

/** True for an address of OpenAI, Vertex AI or Together that keeps inference inside one region. */
export function isRegionalUrl(url: string): boolean {
  return /^\w+:\/\/(?:\w+\.api\.openai\.com|[\w-]+-aiplatform\.googleapis\.com|aiplatform\.\w+\.rep\.|\w+-api\.together\.ai)/.test(
    url,
  );
}
