import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";

export const REPEATS = Number(process.env.RETAKE_TEST_REPEATS ?? 1);

/** The SDKs that do not support every Node that Retake does, with the oldest that each supports. */
const MINIMUM_NODE = { pi: "22.19", strands: "22.0" };

/** Declares a test of one SDK. On a Node that is too old for the SDK, the test is skipped with a message. */
export function testSdk(agent, title, ...rest) {
  const minimum = MINIMUM_NODE[agent] ?? "0";
  const isSupported = process.versions.node.localeCompare(minimum, "en", { numeric: true }) >= 0;
  if (!isSupported) console.warn(`Left out, since ${agent} needs Node ${minimum}: ${title}`);
  test.runIf(isSupported)(`${agent}: ${title}`, ...rest);
}

const sdk = (name, agent, aliases = {}, extra = {}) => ({
  name,
  env: { AGENT: agent, ALIASES: JSON.stringify(aliases), ...extra },
  agent,
});

/** The agents of test/programs/frameworks/agents, on the newest version of their SDKs. */
export const FRAMEWORKS = [
  sdk("AI SDK", "ai-sdk"),
  sdk("openai", "openai"),
  sdk("Anthropic", "anthropic"),
  sdk("OpenAI Agents", "openai-agents"),
  sdk("LangGraph", "langgraph"),
  sdk("Mastra", "mastra"),
  sdk("Google GenAI", "google-genai"),
  sdk("MCP", "mcp"),
  sdk("Google ADK", "google-adk"),
  sdk("Strands", "strands"),
  sdk("pi", "pi"),
];

/** `createAgent` runs its tools through the same adapter as LangGraph, so only the slow tier includes it. */
export const LANGCHAIN = sdk("LangChain", "langchain");

export const OTHER_VERSIONS = [
  sdk("AI SDK 6", "ai-sdk", { ai: "ai-6", "@ai-sdk/openai": "ai-sdk-openai-3" }),
  sdk("AI SDK 5", "ai-sdk", { ai: "ai-5", "@ai-sdk/openai": "ai-sdk-openai-2" }),
  sdk("openai 6", "openai", { openai: "openai-6" }),
  sdk("Google GenAI 2", "google-genai", { "@google/genai": "google-genai-2" }, { STREAM: "no" }),
  sdk("MCP 2", "mcp", {
    "@modelcontextprotocol/sdk/client/index.js": "@modelcontextprotocol/client",
    "@modelcontextprotocol/sdk/client/stdio.js": "@modelcontextprotocol/client/stdio",
  }),
];

export const call = (name, item) => ({ name, args: { item } });

export function resultsIn(messages) {
  return messages.flatMap(({ parts }) => parts).filter((part) => part.type === "tool_result");
}

/** Quotes every tool result, so that a tool that ran again would change the output. */
export function quoteResults(messages) {
  const results = resultsIn(messages);
  return `Here is what I found: ${results.map(({ result }) => JSON.stringify(result)).join(" and ")}`;
}

/** A model that asks for each list of calls in turn, and then answers. */
export function asksFor(...turns) {
  return ({ messages, turn }) => (turn < turns.length ? { toolCalls: turns[turn] } : quoteResults(messages));
}

export function eventsOfOnlyRun({ store }) {
  const [tape] = readdirSync(store, { recursive: true }).filter((name) => name.endsWith(".retake"));
  const lines = gunzipSync(readFileSync(join(store, tape)))
    .toString()
    .trimEnd()
    .split("\n");
  return lines.map((line) => JSON.parse(line));
}

/** The programs of test/programs/frameworks in a project, with a scripted model to talk to. */
export async function openShop(script, env = {}) {
  const model = await serveModel(script);
  const project = createProject();
  project.copyProgram("frameworks", ".");
  const options = (extra) => ({ env: { ...model.env, ...env, ...extra } });

  const shop = {
    project,
    model,
    node: (args, extra) => project.node(args, options(extra)),
    retake: (args, extra) => project.retake(args, options(extra)),

    /** The side effects since the last call: the number of model requests, and the lines that tools logged. */
    effects() {
      const ran = project.takeEffects().sort();
      return { requests: model.requests.splice(0).length, ran };
    },

    events: () => eventsOfOnlyRun(project),

    async record(program, flags = []) {
      const command = [process.execPath, ...[program].flat()];
      const recorded = await shop.retake(["record", "--name", "shop", ...flags, "--", ...command]);
      expect(recorded.code, recorded.stderr).toBe(0);
      const steps = shop.events().filter(({ type }) => type === "step.start");
      return { ...recorded, ...shop.effects(), steps, tools: steps.filter(({ kind }) => kind === "tool") };
    },

    async expectReplay(recorded, run = "shop") {
      const replayed = await shop.retake(["replay", run]);
      expect(replayed.code, replayed.stderr).toBe(0);
      expect(replayed.stdout).toBe(recorded.stdout);
      expect(shop.effects()).toEqual({ requests: 0, ran: [] });
    },

    async expectRefusal(...command) {
      const replayed = await shop.retake(["replay", "shop", ...command], { RETAKE_SANDBOX: "off" });
      expect(replayed.code, replayed.stderr).toBe(4);
      expect(shop.effects()).toEqual({ requests: 0, ran: [] });
      return replayed;
    },
  };
  return shop;
}
