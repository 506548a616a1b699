// The tool runner of `@anthropic-ai/sdk`. Tested on 1.25.

import { isRecord } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import type { ErrorClass } from "../../tape/values.ts";
import {
  collectClasses,
  overriding,
  type Patch,
  type PatchedModule,
  prototypeOf,
  wrapOnce,
} from "../patching/patch.ts";
import { Adapter, REASON } from "./adapter.ts";

interface ToolUse {
  type: string;
  id: string;
  name: string;
  input: unknown;
}

interface Tool {
  name: string;
  parse?(input: unknown): unknown;
  run(input: unknown, context?: { toolUse?: ToolUse }): unknown;
}

interface Toolset {
  run(context: unknown, toolUse: ToolUse): unknown;
}

interface Runner {
  params: { tools?: unknown[] };
  done(): Promise<{ stop_reason: string | null; content: ToolUse[] }>;
  [Symbol.asyncIterator](): unknown;
  addTools(...tools: unknown[]): unknown;
  setMessagesParams(params: unknown): unknown;
}

const sdk = new Adapter("anthropic");
const packages = ["@anthropic-ai/sdk"];

/** The runner sends the model a `ToolError`'s content blocks, and only the message of any other error. */
const errors: ErrorClass[] = [];
let isPatchedOnLoad = false;

function captureRun(tool: Tool, run: Tool["run"]): Tool["run"] {
  return (args, context) => {
    const call = { name: context?.toolUse?.name ?? tool.name, args, callId: context?.toolUse?.id, errors };
    return sdk.convertedTool(call, () => run.call(tool, args, context), { restore: asContent });
  };
}

/** The API takes text or a list of blocks. */
function asContent(value: unknown): unknown {
  const isBlocks = Array.isArray(value) && value.every((block) => isRecord(block) && "type" in block);
  return isBlocks || typeof value === "string" ? value : JSON.stringify(value);
}

function captureTools(module: PatchedModule): void {
  type RunTool = (tool: Tool, ...rest: unknown[]) => Promise<unknown>;
  module.replace<RunTool>("runRunnableTool", (runTool) => async (tool, ...rest) => {
    let wasParsed = false;
    const run: Tool["run"] = (args, context) => {
      wasParsed = true;
      return captureRun(tool, tool.run)(args, context);
    };
    const outcome = await runTool(overriding(tool, { run, parse: tool.parse?.bind(tool) }), ...rest);
    if (!wasParsed) sdk.account([tool.name], REASON.invalid);
    return outcome;
  });
  isPatchedOnLoad = true;
  sdk.ready();
}

/** Notes a runner's unanswered calls. If the SDK was loaded before Retake, also wraps its tools in place. */
function watchRunners(prototype: Runner): void {
  for (const method of [Symbol.asyncIterator, "addTools", "setMessagesParams"] as const) {
    wrapOnce(prototype, method, (original: (...args: unknown[]) => unknown) => {
      return function (this: Runner, ...args: unknown[]) {
        if (method === Symbol.asyncIterator) void accountForLastReply(this);
        const result = original.apply(this, args);
        if (isPatchedOnLoad || !activeRun()) return result;
        for (const tool of [...(this.params.tools ?? []), ...args].filter(isRunnable)) {
          wrapOnce(tool, "run", (run) => captureRun(tool, run));
        }
        sdk.ready();
        return result;
      };
    });
  }
}

function isRunnable(tool: unknown): tool is Tool {
  return isRecord(tool) && typeof tool.name === "string" && typeof tool.run === "function";
}

function captureToolsets(module: PatchedModule): void {
  type RunMember = (toolset: Toolset, ...rest: unknown[]) => unknown;
  module.replace<RunMember>("runToolsetMember", (runMember) => (toolset, ...rest) => {
    const run: Toolset["run"] = (context, toolUse) => {
      const call = { name: toolUse.name, args: toolUse.input, callId: toolUse.id, errors };
      return sdk.tool(call, () => toolset.run(context, toolUse));
    };
    return runMember(overriding(toolset, { run }), ...rest);
  });
}

/** The runner leaves the calls of its last reply unanswered if that reply was cut off or refused. */
async function accountForLastReply(runner: Runner): Promise<void> {
  const reply = await runner.done().catch(() => undefined);
  if (!reply || reply.stop_reason === "tool_use") return;
  const names = reply.content.filter((block) => block.type === "tool_use").map((block) => block.name);
  sdk.account(names, REASON.notRun);
}

export const anthropic: Patch[] = [
  collectClasses<ErrorClass>(
    { packages, file: /^lib\/tools\/ToolError\.m?js$/, names: ["ToolError"] },
    (_, found) => errors.push(found),
  ),
  {
    packages,
    file: /^lib\/tools\/BetaRunnableTool\.m?js$/,
    shape: [/async function runRunnableTool\(tool,/, /tool\.run\(input,\s*context\)/],
    names: ["runRunnableTool"],
    apply: captureTools,
  },
  {
    packages,
    file: /^lib\/internal\/toolsets\/run\.m?js$/,
    shape: [/async function runToolsetMember\(toolset,/, /toolset\.run\(ctx,\s*toolUse\)/],
    names: ["runToolsetMember"],
    apply: captureToolsets,
  },
  {
    packages,
    file: /^lib\/tools\/BetaToolRunner\.m?js$/,
    shape: [/function toolNotFoundResult\(toolUse\)/],
    names: ["BetaToolRunner", "toolNotFoundResult"],
    apply(module) {
      watchRunners(prototypeOf<Runner>(module, "BetaToolRunner"));
      module.replace<(toolUse: ToolUse) => unknown>("toolNotFoundResult", (answer) => (toolUse) => {
        sdk.account([toolUse.name], REASON.unknown);
        return answer(toolUse);
      });
    },
  },
];
