import { expect, test } from "vitest";
import { ModelHosts } from "../../../src/launch/proxy/model-hosts.ts";
import { userProxyFor } from "../../../src/launch/proxy/user-proxy.ts";

test.each([
  [true, "https://chatgpt.com", {}],
  [true, "https://europe-west4-aiplatform.googleapis.com", {}],
  [true, "https://bedrock-runtime.us-east-1.amazonaws.com", {}],
  [true, "https://team.openai.azure.com", {}],
  [true, "https://api.individual.githubcopilot.com", {}],
  [false, "https://registry.test", {}],
  [true, "https://a.test", { env: { LITELLM_PROXY_URL: "https://a.test" } }],
  [true, "https://a.test", { env: { BASE_URL: "https://a.test/v1" } }],
  [false, "https://a.test", { env: { BASE_URL: "https://a.test", GITHUB_API_URL: "https://a.test/api/v3" } }],
  [false, "https://a.test:8443", { env: { OPENAI_BASE_URL: "https://a.test/v1" } }],
  [true, "http://a.test:11434", { env: { OLLAMA_HOST: "a.test" } }],
  [true, "https://a.test", { command: ["sh", "-c", "curl 'https://a.test/v1/messages'"] }],
  [true, "https://a.test", { command: ["agent", "--api-base", "https://a.test/v1"] }],
  [false, "https://a.test", { command: ["git", "clone", "https://a.test/v1"] }],
  [true, "https://a.test:8443", { modelHosts: ["A.test"] }],
  [false, "https://a.test", { modelHosts: ["a.test:8443"] }],
])("it is %s that %s may be a model's, given %j", (expected, url, sources) => {
  expect(new ModelHosts({ env: {}, ...sources }).has(new URL(url))).toBe(expected);
});

test("a server is a model's from its first model call on", () => {
  const [hosts, server] = [new ModelHosts({ env: {} }), new URL("http://a.test")];
  const requests = ["GET /health", "GET /v1/models", "POST /v1/chat/completions", "GET /health"];
  expect(requests.map((line) => hosts.admits(server, ...line.split(" ")))).toEqual([false, true, true, true]);
});

test.each([
  ["*", "https://a.test", true],
  ["b.test, .A.test", "https://x.a.test", true],
  ["a.test", "https://data.test", false],
  ["a.test:443", "https://a.test", true],
  ["a.test:8443", "https://a.test", false],
  ["10.0.0.0/8", "https://10.1.2.3", true],
  ["10.0.0.0/8,bad/range", "https://a.test", false],
  ["::1", "https://[::1]:8443", true],
  ["", "https://a.test.", false],
])("NO_PROXY=%s leaves out %s: %s", (NO_PROXY, url, isLeftOut) => {
  const proxy = userProxyFor({ HTTPS_PROXY: "proxy.test:3128", NO_PROXY }, new URL(url));
  expect(proxy?.url.host).toBe(isLeftOut ? undefined : "proxy.test:3128");
});
