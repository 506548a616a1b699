import { createRequire } from "node:module";
import { join } from "node:path";
import { createAgent } from "../../../src/agent.ts";
import { serveModel } from "../../support/model.js";
import { ROOT } from "../../support/project.js";

export const sdk = createRequire(join(ROOT, "test/sdks/package.json"));

export const calling = (...calls) => ({
  toolCalls: calls.map(([name, args = {}], n) => ({ id: `c${n}`, name, args })),
});

/** A script that gives these replies in turn, and then "Done". */
export const replies =
  (...list) =>
  (_request, index) =>
    list[index] ?? "Done";

/** How the OpenAI provider sends an error result. */
export const asError = (error) => JSON.stringify({ error });

export function openAiAt(url, providerPackage = "@ai-sdk/openai") {
  return sdk(providerPackage).createOpenAI({ baseURL: `${url}/v1`, apiKey: "key" });
}

/** An agent on a real provider package and a scripted model. `fallbacks` are model names. */
export async function agentOn(script, { fallbacks = [], observers = [], retries, connect, ...options } = {}) {
  const server = await serveModel(script);
  const model = (name) => (connect ? connect(server.url, name) : openAiAt(server.url).chat(name));
  const events = [];
  const chain = fallbacks.map(model);
  const agent = createAgent({
    model: model("main"),
    fallbacks: chain,
    tools: { echo: { execute: (args) => args } },
    retries: { delayMs: 1, rateLimitDelayMs: 1, ...retries },
    observers: [...observers, { onEvent: (event) => events.push(event) }],
    ...options,
  });
  return {
    agent,
    chain,
    model,
    events,
    requests: server.requests,
    of: (type) => events.filter((event) => event.type === type),
    /** The events so far, without deltas, which are then forgotten. */
    order() {
      const labels = events.splice(0).map(({ type, phase }) => (phase ? `${type}(${phase})` : type));
      return labels.filter((label) => !label.endsWith("_delta")).join(" ");
    },
    failure: (input = "Go", runOptions = {}) =>
      agent.run(input, runOptions).then(
        () => Promise.reject(new Error("the run succeeded")),
        (error) => error,
      ),
    /** The tool results that the model was last sent. */
    results: () =>
      server.requests
        .at(-1)
        .json.messages.filter(({ role }) => role === "tool")
        .map(({ content }) => content),
  };
}
