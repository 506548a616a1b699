// The tool runner of `@anthropic-ai/sdk`. Tested on 1.25.

import { isRecord } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import type { ErrorClass } from "../../tape/values.ts";
import {
  collectClasses,
  overriding,
  type Patch,
  prototypeOf,
  type Scope,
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
let isGatedInside = false;

function gateRun(tool: Tool, run: Tool["run"]): Tool["run"] {
  return (args, context) => {
    const call = { name: context?.toolUse?.name ?? tool.name, args, callId: context?.toolUse?.id, errors };
    return sdk.restoringTool(call, () => run.call(tool, args, context), asContent);
  };
}

/** The API takes text or a list of blocks. */
function asContent(value: unknown): unknown {
  const isBlocks = Array.isArray(value) && value.every((block) => isRecord(block) && "type" in block);
  return isBlocks || typeof value === "string" ? value : JSON.stringify(value);
}

function gateTools(scope: Scope): void {
  type RunTool = (tool: Tool, ...rest: unknown[]) => Promise<unknown>;
  scope.replace<RunTool>("runRunnableTool", (runTool) => async (tool, ...rest) => {
    let wasParsed = false;
    const run: Tool["run"] = (args, context) => {
      wasParsed = true;
      return gateRun(tool, tool.run)(args, context);
    };
    const outcome = await runTool(overriding(tool, { run, parse: tool.parse?.bind(tool) }), ...rest);
    if (!wasParsed) sdk.account([tool.name], REASON.invalid);
    return outcome;
  });
  isGatedInside = true;
  sdk.ready();
}

/** Also the way in to an SDK that was loaded before Retake: the tools a runner is given are gated in place. */
function watchRunners(prototype: Runner): void {
  for (const method of [Symbol.asyncIterator, "addTools", "setMessagesParams"] as const) {
    wrapOnce(prototype, method, (original: (...args: unknown[]) => unknown) => {
      return function (this: Runner, ...args: unknown[]) {
        if (method === Symbol.asyncIterator) void accountForLastReply(this);
        const result = original.apply(this, args);
        if (isGatedInside || !activeRun()) return result;
        for (const tool of [...(this.params.tools ?? []), ...args].filter(isRunnable)) {
          wrapOnce(tool, "run", (run) => gateRun(tool, run));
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

function gateToolsets(scope: Scope): void {
  type RunMember = (toolset: Toolset, ...rest: unknown[]) => unknown;
  scope.replace<RunMember>("runToolsetMember", (runMember) => (toolset, ...rest) => {
    const run: Toolset["run"] = (context, toolUse) => {
      const call = { name: toolUse.name, args: toolUse.input, callId: toolUse.id, errors };
      return sdk.tool(call, () => toolset.run(context, toolUse));
    };
    return runMember(overriding(toolset, { run }), ...rest);
  });
}

/** The runner leaves the calls of its last reply unanswered where that reply was cut off or refused. */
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
    apply: gateTools,
  },
  {
    packages,
    file: /^lib\/internal\/toolsets\/run\.m?js$/,
    shape: [/async function runToolsetMember\(toolset,/, /toolset\.run\(ctx,\s*toolUse\)/],
    names: ["runToolsetMember"],
    apply: gateToolsets,
  },
  {
    packages,
    file: /^lib\/tools\/BetaToolRunner\.m?js$/,
    shape: [/function toolNotFoundResult\(toolUse\)/],
    names: ["BetaToolRunner", "toolNotFoundResult"],
    apply(scope) {
      watchRunners(prototypeOf<Runner>(scope, "BetaToolRunner"));
      scope.replace<(toolUse: ToolUse) => unknown>("toolNotFoundResult", (answer) => (toolUse) => {
        sdk.account([toolUse.name], REASON.unknown);
        return answer(toolUse);
      });
    },
  },
];
