// The Vercel AI SDK. Tested on `ai` 5.0, 6.0 and 7.1.
import { activeRun } from "../../sdk/host.ts";
import { destructuring } from "../patching/landmarks.ts";
import { overriding, type Patch, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, REASON } from "./adapter.ts";
import { keepingWrites, watchWriter } from "./ai-sdk-writer.ts";

interface Tool {
  execute?(input: unknown, options?: { toolCallId?: string }): unknown;
}

type Tools = Record<string, Tool>;

interface Call {
  toolName: string;
  invalid?: boolean;
}

type WithTools = (options: { tools?: Tools; toolCall: Call }) => unknown;

const sdk = new Adapter("ai-sdk");
const IN_DIST = { packages: ["ai"], file: /^dist\/[^/]+\.m?js$/ };
const TOOL_SEARCH = Symbol.for("vercel.ai.toolSearch");
let isPatchedOnLoad = false;

function captureExecute(name: string, tool: Tool, execute: NonNullable<Tool["execute"]>): Tool["execute"] {
  // The SDK's own search only changes memory: it makes the tools that it finds available to the next call.
  const replay = TOOL_SEARCH in tool ? ({ replay: "run" } as const) : undefined;
  return (args, options) => {
    const callId = options?.toolCallId;
    return keepingWrites(
      callId,
      () => execute.call(tool, args, options),
      (run) => sdk.tool({ name, args, callId, ...replay }, run),
    );
  };
}

function captured(name: string, tool: Tool): Tool {
  return tool?.execute ? overriding(tool, { execute: captureExecute(name, tool, tool.execute) }) : tool;
}

/** Replaces functions that take the tool set as an option, so that they receive captured tools. */
function captureToolsOf(...names: string[]): Patch["apply"] {
  return (module) => {
    for (const name of names) {
      module.replace<WithTools>(name, (original) => (options) => {
        if (!options.tools) return original(options);
        const entries = Object.entries(options.tools).map(([key, tool]) => [key, captured(key, tool)]);
        return original({ ...options, tools: Object.fromEntries(entries) });
      });
    }
    isPatchedOnLoad = true;
    sdk.ready();
  };
}

/** A tool without `execute` gets no note, because the program may run it by itself. */
function accountFor(name: string, tools: Tools | undefined, reason: string): void {
  const tool = tools && Object.hasOwn(tools, name) ? tools[name] : undefined;
  if (!tool) sdk.account([name], REASON.unknown);
  else if (tool.execute) sdk.account([name], reason);
}

/**
 * For an SDK that was loaded before Retake. Versions 6 and 7 pass each call's tools to global telemetry
 * integrations before running them. A call that turns telemetry off, or brings its own integrations, is missed.
 */
export function captureThroughTelemetry(): void {
  const globals = globalThis as { AI_SDK_TELEMETRY_INTEGRATIONS?: object[] };
  function captureInPlace({ tools }: { tools?: Tools }): void {
    if (isPatchedOnLoad || !activeRun()) return;
    for (const [name, tool] of Object.entries(tools ?? {})) {
      if (tool?.execute) wrapOnce(tool, "execute", (execute) => captureExecute(name, tool, execute));
    }
    sdk.ready();
  }
  globals.AI_SDK_TELEMETRY_INTEGRATIONS ??= [];
  globals.AI_SDK_TELEMETRY_INTEGRATIONS.push({ onStart: captureInPlace, onStepStart: captureInPlace });
}

export const aiSdk: Patch[] = [
  {
    ...IN_DIST,
    shape: [/async function executeToolCall\(\{\s*toolCall,\s*tools,/],
    names: ["executeToolCall"],
    inBundle: {
      marker: "onPreliminaryToolResult",
      functions: {
        executeToolCall: {
          parameters: destructuring("toolCall", "tools", "(?:toolsContext|tracer)"),
          has: /onPreliminaryToolResult/,
        },
      },
    },
    apply: captureToolsOf("executeToolCall"),
  },
  // Version 5 runs tools in two places, one of them for streams.
  {
    ...IN_DIST,
    shape: [
      /^(?![\s\S]*async function executeToolCall\(\{)/,
      /async function executeTools\(\{\s*toolCalls,\s*tools,/,
      /function runToolsTransformation\(\{\s*tools,/,
    ],
    names: ["executeTools", "runToolsTransformation"],
    inBundle: {
      marker: "ai.toolCall",
      functions: {
        executeTools: {
          parameters: destructuring("toolCalls", "tools"),
          has: /\.execute\.bind\(/,
          keptWith: "ai.generateText.doGenerate",
        },
        runToolsTransformation: {
          parameters: destructuring("tools"),
          has: /\.execute\.bind\(/,
          keptWith: "ai.streamText.doStream",
        },
      },
    },
    apply: captureToolsOf("executeTools", "runToolsTransformation"),
  },
  {
    ...IN_DIST,
    shape: [/async function parseToolCall\(\{\s*toolCall,\s*tools,/],
    names: ["parseToolCall"],
    inBundle: {
      marker: "repairToolCall",
      functions: {
        parseToolCall: { parameters: destructuring("toolCall", "tools", "repairToolCall"), isAsync: true },
      },
    },
    apply(module) {
      module.replace<WithTools>("parseToolCall", (parse) => async (options) => {
        const parsed = (await parse(options)) as Call;
        const asked = options.toolCall.toolName;
        if (parsed.invalid || parsed.toolName !== asked) accountFor(asked, options.tools, REASON.invalid);
        return parsed;
      });
    },
  },
  {
    ...IN_DIST,
    shape: [/async function resolveToolApproval\(\{\s*tools,\s*toolCall,/],
    names: ["resolveToolApproval"],
    inBundle: {
      marker: "toolApproval",
      functions: {
        resolveToolApproval: {
          parameters: destructuring("tools", "toolCall", "toolApproval"),
          isAsync: true,
        },
      },
    },
    apply(module) {
      module.replace<WithTools>("resolveToolApproval", (resolve) => async (options) => {
        const status = (await resolve(options)) as { type: string };
        const isHeld = status.type === "user-approval" || status.type === "denied";
        if (isHeld) accountFor(options.toolCall.toolName, options.tools, REASON.approval);
        return status;
      });
    },
  },
  // Version 6 asks about approval here.
  {
    ...IN_DIST,
    shape: [/async function isApprovalNeeded\(\{\s*tool\b/],
    names: ["isApprovalNeeded"],
    inBundle: {
      marker: "needsApproval",
      functions: {
        isApprovalNeeded: {
          parameters: destructuring("tool", "toolCall"),
          has: /\.needsApproval\([\s\S]*experimental_context/,
          isAsync: true,
        },
      },
    },
    apply(module) {
      type IsNeeded = (options: { tool: Tool; toolCall: Call }) => Promise<boolean>;
      module.replace<IsNeeded>("isApprovalNeeded", (isNeeded) => async (options) => {
        const needed = await isNeeded(options);
        if (needed && options.tool.execute) sdk.account([options.toolCall.toolName], REASON.approval);
        return needed;
      });
    },
  },
  {
    ...IN_DIST,
    shape: [/function createUIMessageStream\(\{\s*execute,/],
    names: ["createUIMessageStream"],
    inBundle: {
      marker: "originalMessages",
      functions: {
        createUIMessageStream: {
          parameters: destructuring("execute"),
          has: /originalMessages.*new ReadableStream\(.*\bwriter:\s*\{\s*write ?\(/s,
        },
      },
    },
    apply: watchWriter,
  },
  // For models without structured output, this provider asks for an object through a tool named `json`.
  {
    packages: ["@ai-sdk/anthropic"],
    file: /^dist\/.+\.m?js$/,
    shape: [/usesJsonResponseTool/],
    names: ["AnthropicLanguageModel", "AnthropicMessagesLanguageModel"],
    inBundle: {
      marker: "usesJsonResponseTool",
      classes: { AnthropicLanguageModel: { method: "doGenerate", has: /usesJsonResponseTool/ } },
    },
    apply(module) {
      type Model = { getArgs(options: unknown): Promise<{ usesJsonResponseTool?: boolean }> };
      const className = this.names.find(module.has) ?? "";
      wrapOnce(prototypeOf<Model>(module, className), "getArgs", (getArgs) => {
        return async function (this: Model, options) {
          const prepared = await getArgs.call(this, options);
          if (prepared.usesJsonResponseTool) sdk.account(["json"], REASON.output);
          return prepared;
        };
      });
    },
  },
];
